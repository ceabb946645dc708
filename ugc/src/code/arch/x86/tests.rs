//! What is found in x86's instructions.

use super::{I386, X86_64};
use crate::{
    code::{
        arch::{
            Addition, Branch, Code, Cpu, FlagBit, FlagChange, Statement, Switch, Use, evaluate,
        },
        value::{Value, argument},
    },
    testing::Image,
};

/// `lea 0x100(%rip), %rbx`, which at address 0 takes the address 0x107.
const TAKE_ADDRESS: &[u8] = &[0x48, 0x8d, 0x1d, 0, 1, 0, 0];
const CLEAR_RBX: &[u8] = &[0x31, 0xdb];

fn ask_of<T>(cpu: &dyn Cpu, instructions: &[&[u8]], question: impl Fn(&Code) -> T) -> T {
    let file = Image(instructions.concat());
    question(&Code::decode(cpu, &file.0, 0, &file).unwrap())
}

fn ask<T>(instructions: &[&[u8]], question: impl Fn(&Code) -> T) -> T {
    ask_of(&X86_64, instructions, question)
}

fn additions(instructions: &[&[u8]]) -> Vec<Addition> {
    ask(instructions, |code| code.additions().into_iter().map(|(_, it)| it).collect())
}

#[test]
fn a_register_counts_only_if_it_holds_the_address_on_every_path() {
    // `addl $1, 8(%rbx)`
    let increment = &[0x83, 0x43, 8, 1][..];
    let (call, skip_next) = (&[0xe8, 0, 9, 0, 0][..], &[0x74, 2][..]);
    assert_eq!(
        additions(&[TAKE_ADDRESS, call, increment]),
        [Addition::OneTo(Value::address(0x10f))]
    );
    let [Addition::OneTo(field)] = &additions(&[TAKE_ADDRESS, skip_next, CLEAR_RBX, increment])[..]
    else {
        panic!("not one increment")
    };
    assert_eq!(field.to_string(), "rbx+0x8:u64");
}

#[test]
fn a_counter_may_be_raised_in_a_register() {
    let (load, inc) = (&[0x8b, 0x43, 8][..], &[0xff, 0xc0][..]);
    let (store, store_elsewhere) = (&[0x89, 0x43, 8][..], &[0x89, 0x43, 12][..]);
    assert_eq!(
        additions(&[TAKE_ADDRESS, load, inc, store]),
        [Addition::OneTo(Value::address(0x10f))]
    );
    assert_eq!(additions(&[TAKE_ADDRESS, load, store, inc, store_elsewhere]), []);
}

#[test]
fn a_flag_is_raised_in_memory_or_through_a_register() {
    let instructions: [&[u8]; 7] = [
        &[0x80, 0x4b, 0x10, 0x20], // or byte [rbx+0x10], 0x20
        &[0x80, 0x63, 0x10, 0xdf], // and byte [rbx+0x10], 0xdf
        &[0x83, 0xc8, 0x20],       // or eax, 0x20
        &[0x48, 0x89, 0xdf],       // mov rdi, rbx
        &[0x88, 0x43, 0x10],       // mov [rbx+0x10], al
        &[0x83, 0xc8, 0x20],       // or eax, 0x20
        &[0x88, 0x53, 0x10],       // mov [rbx+0x10], dl
    ];
    let flag = FlagBit { offset: 0x10, mask: 0x20 };
    let expected = [(0, FlagChange::Raise), (4, FlagChange::Lower), (14, FlagChange::Raise)];
    assert_eq!(ask(&instructions, |code| code.flag_changes(flag)), expected);
    let (pattern, file) = (crate::code::arch::Pattern::Raise(flag), Image(instructions.concat()));
    assert_eq!(X86_64.prefilter(pattern, &file.0, 0, &file), [3, 10, 19]);
}

/// `lock xadd %rcx, 8(%rbx)`
const ATOMIC_ADD: &[u8] = &[0xf0, 0x48, 0x0f, 0xc1, 0x4b, 8];

fn after_taking_an_address(instructions: &[&[u8]]) -> Vec<Statement> {
    let all = [TAKE_ADDRESS, &instructions.concat()];
    let statements = ask(&all, |code| Vec::from_iter(code.statements_from(0)));
    assert_eq!(statements[0], Statement::Address { of: 0x107 });
    statements[1..].to_vec()
}

#[test]
fn an_atomic_add_is_to_a_global_only_while_a_register_holds_its_address() {
    assert_eq!(after_taking_an_address(&[ATOMIC_ADD]), [Statement::AtomicAdd { total: 0x10f }]);
    let copy_rdi = &[0x48, 0x89, 0xfb][..];
    let to_field = Statement::AtomicAddToField { offset: 8 };
    assert_eq!(after_taking_an_address(&[copy_rdi, ATOMIC_ADD]), [to_field]);
}

#[test]
fn a_narrow_or_unlocked_add_and_a_stored_address_are_no_statements() {
    let (narrow, unlocked) = (&[0xf0, 0x0f, 0xc1, 0x4b, 8][..], &ATOMIC_ADD[1..]);
    let store_rbx = &[0x48, 0x89, 0x1d, 0, 2, 0, 0][..];
    assert_eq!(after_taking_an_address(&[narrow, unlocked, store_rbx]), []);
}

/// Those of `movzbl 0x41(%rbx), %eax`, `cmp $1, %al`, `movzbl %al, %eax`, `jump` and two `ret`s,
/// with `table` at 0x40.
fn switches(jump: &[u8], table: &[u8]) -> Vec<Switch> {
    let code = [&[0x0f, 0xb6, 0x43, 0x41, 0x3c, 1, 0x0f, 0xb6, 0xc0], jump, &[0xc3, 0xc3]].concat();
    let file = Image([&code, &vec![0; 0x40 - code.len()], table].concat());
    Code::decode(&X86_64, &code, 0, &file).unwrap().switches()
}

#[test]
fn a_table_of_addresses_ends_at_the_first_entry_that_is_no_instruction() {
    let jump = [0xff, 0x24, 0xc5, 0x40, 0, 0, 0];
    let found = switches(&jump, bytemuck::cast_slice(&[17u64, 16, 10, 16]));
    assert_eq!(found, [Switch { jump: 9, cases: vec![17, 16], field: Some(0x41) }]);
}

#[test]
fn position_independent_code_has_a_table_of_distances() {
    // `lea 0x40(%rip), %rcx`, `movslq (%rcx,%rax,4), %rax`, `add %rcx, %rax` and `jmp *%rax`.
    let jump = [0x48, 0x8d, 0x0d, 0x30, 0, 0, 0, 0x48, 0x63, 4, 0x81, 0x48, 1, 0xc8, 0xff, 0xe0];
    let found = switches(&jump, bytemuck::cast_slice(&[26 - 0x40, 25 - 0x40]));
    assert_eq!(found, [Switch { jump: 23, cases: vec![26, 25], field: Some(0x41) }]);
    assert_eq!(ask(&[&jump], |code| code.branches()), []);
}

#[test]
fn a_jump_through_a_pointer_is_a_tail_call_and_no_switch() {
    for jump in [&[0xff, 0x60, 0x40][..], &[0xff, 0xe0]] {
        assert_eq!(switches(jump, &12u64.to_le_bytes()), []);
        assert_eq!(ask(&[jump], |code| code.branches()), [(0, Branch::IndirectTailCall)]);
    }
}

/// `mov %rsi, %rbx`, `mov $16, %esi`, and a call of the next instruction, which is at 13.
const CALL: &[u8] = &[0x48, 0x89, 0xf3, 0xbe, 16, 0, 0, 0, 0xe8, 0, 0, 0, 0];

#[test]
fn a_call_keeps_only_the_registers_that_it_must() {
    let (from_rbx, from_rdi) = (&[0x48, 0x8b, 0x43, 8][..], &[0x48, 0x8b, 0x4f, 24][..]);
    let loads = ask(&[CALL, from_rbx, from_rdi], |code| code.loads());
    let loads: Vec<_> = loads.into_iter().map(|load| (load.structure, load.offset)).collect();
    assert_eq!(loads, [(Some(argument(1)), 8), (None, 24)]);
}

#[test]
fn an_argument_is_unknown_if_a_jump_may_skip_its_setting() {
    let argument = |code: &[&[u8]]| ask(code, |code| code.arguments_of_calls(13, 1));
    assert_eq!(argument(&[CALL]), [Some(Value::constant(16))]);
    let jump_to_call = &[0xeb, 0xf9][..];
    assert_eq!(argument(&[CALL, jump_to_call]), [None]);
}

#[test]
fn a_function_that_only_chooses_a_constant_is_evaluated() {
    // `cmp $3, %edi`, `ja` to the last `ret`, `lea 7(%rdi), %eax`, `ret` and `ret`.
    let file = Image(vec![0x83, 0xff, 3, 0x77, 4, 0x8d, 0x47, 7, 0xc3, 0xc3]);
    assert_eq!([2, 4].map(|n| evaluate(&X86_64, &file, 0, n)), [Some(9), None]);
    // `mov $1, %eax`, `mov %eax, (%rdi)` and `ret`.
    assert_eq!(evaluate(&X86_64, &Image(vec![0xb8, 1, 0, 0, 0, 0x89, 7, 0xc3]), 0, 0), None);
}

#[test]
fn code_of_32_bits_reaches_its_data_from_its_own_address() {
    // `add $0x7ffb, %ebx`, which leads to the GOT, and `lea -0x100(%ebx), %eax`.
    let rest = &[0x81, 0xc3, 0xfb, 0x7f, 0, 0, 0x8d, 0x83, 0, 0xff, 0xff, 0xff, 0xc3][..];
    let by_thunk = [&[0xe8, 13, 0, 0, 0][..], rest, &[0x8b, 0x1c, 0x24, 0xc3]];
    let by_pop = [&[0xe8, 0, 0, 0, 0][..], &[0x5b], rest];
    for code in [by_thunk, by_pop] {
        let pointers = ask_of(&I386, &code, |code| code.uses(Use::Pointer));
        assert_eq!(pointers.last().unwrap().1, Image::GOT - 0x100);
    }
}

#[test]
fn a_private_function_of_32_bits_must_show_where_its_arguments_are() {
    let place = |code: &[&[u8]], n| {
        let place = ask_of(&I386, code, |code| code.private_argument(n));
        place.map(|it| I386.abi().resolve(it).to_string().replace(":u64", ""))
    };
    let (push_eax, copy_eax, copy_ecx) = (&[0x50][..], &[0x89, 0xc3][..], &[0x89, 0xcb][..]);
    let load_argument = &[0x8b, 0x5c, 0x24, 8][..];
    assert_eq!([1, 3].map(|n| place(&[copy_eax], n).unwrap()), ["edx", "[esp+0x4]"]);
    assert_eq!(place(&[push_eax, load_argument], 0).unwrap(), "[esp+0x4]");
    assert_eq!(place(&[push_eax], 0).unwrap(), "eax");
    for of_clang in [&[push_eax, copy_ecx][..], &[push_eax, copy_ecx, load_argument]] {
        assert_eq!(place(of_clang, 0), None);
    }
}
