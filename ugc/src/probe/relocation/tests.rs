//! Plans for functions in this very program. They are written in assembly, and never run.

use std::{arch::global_asm, fs::File, hint::black_box};

use anyhow::Result;

use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::{
        Field, Hit, OpenSpans, Pairing, Planner, Probe, Route, Site, Value, Wants, Word, argument,
    },
};

/// Defines each function, with a symbol that has its size.
macro_rules! functions {
    ($($name:literal => $body:literal,)*) => {
        global_asm!($(concat!(
            ".globl ", $name, "; .hidden ", $name, "; .type ", $name, ", @function\n",
            $name, ": ", $body, "\n.size ", $name, ", . - ", $name
        ),)*);
    };
}

functions! {
    "late_push" => "endbr64; sub rsp, 24; mov edi, 1; push rbx; ud2",
    "late_store" => "mov [rsi], eax; push rbx; ud2",
    "late_call" => "mov eax, 1; call late_push; ud2",
    "waiting" => "syscall; push rbx; ud2",
    "filling" => "rep stosb; push rbx; ud2",
    "looping" => "xor eax, eax; 2: inc eax; jne 2b; ud2",
    "reentered" => "xor eax, eax; 3: inc eax; jne reentered.cold; ud2",
    "reentered.cold" => "jmp 3b",
    "anywhere" => "xor eax, eax; jne 2f; 2: jmp rax",
    "guarded" => "push rbx; sub rdx, fs:[0x28]; jne 2f; mov ecx, 1; pop rbx; ret; 2: ud2",
    "late_result" => "push rbx; sub rdx, fs:[0x28]; jne 2f; mov eax, 1; pop rbx; ret; 2: ud2",
    "unguarded" => "push rbx; cmp eax, 1; jne 2f; pop rbx; ret; 2: ud2",
    "guard_skipped" => "je 3f; sub rdx, fs:[0x28]; jne 2f; 3: ret; 2: ud2",
    "guard_only" => "sub rdx, fs:[0x28]; jne 2f; ret; 2: ud2",
    "called" => "push rbx; pop rbx; ret",
    "joined" => "push rbx; pop rbx; ret",
    "jumped_to" => "push rbx; pop rbx; ret",
    "empty" => "ret",
    "maybe_called" => "ret",
    "maybe_caller" => "jne maybe_called; ret",
    "caller" => "call called; add rsp, 8; je 2f; call joined; 2: nop; call empty; jmp jumped_to",
    "user" => "call late_store; call late_call; call waiting; call filling; call looping; \
               call reentered; call anywhere; call guarded; call late_result; call unguarded; \
               call guard_skipped; call guard_only; ret",
    "inlined" => "push rbx; 2: jne 2b; jmp inlined",
}

unsafe extern "C" {
    fn caller();
}

const READ: Field<Word> = Field::new("read");

#[derive(Clone)]
struct Unpaired;

impl Pairing for Unpaired {
    type Role = ();

    fn hit(&mut self, (): (), _: &Hit, _: &mut OpenSpans) {}
}

/// Each site that `add` plans for `function`: the symbol and the offset of its instruction, its
/// shift of the stack pointer, and what it reads.
fn sites(function: &str, add: impl Fn(&mut Planner<()>, &Found) -> Result<()>) -> Vec<String> {
    // The linker keeps the functions only if one of them is used.
    black_box(caller as unsafe extern "C" fn());
    let path = std::env::current_exe().unwrap();
    let binary = Binary::open(File::open(&path).unwrap(), &path, None).unwrap();
    let mut planner = Planner::new(&binary, Wants::default());
    add(&mut planner, &locate::symbol(&binary, function).unwrap()).unwrap();
    let describe = |site: &Site| {
        let around = binary.symbol_around(site.address).unwrap();
        let (offset, shift) = (site.address - around.address, site.recipe().stack_shift);
        format!("{}+{offset} {shift}{}", around.name, site.reads)
    };
    planner.finish(Route::Symbols, None, Unpaired).sites.iter().map(describe).collect()
}

fn reading(value: impl Into<Option<Value>>) -> Probe<()> {
    Probe::new(()).read(READ, value)
}

fn entry(function: &str, value: impl Into<Option<Value>>) -> String {
    let probe = reading(value);
    sites(function, |planner, it| planner.entry(it, probe.clone())).concat()
}

fn exit(function: &str) -> String {
    sites(function, |planner, it| planner.own_exits(it, reading(Value::RETURNED))).concat()
}

#[test]
fn an_entry_moves_on_while_what_it_reads_stays_the_same() {
    assert_eq!(entry("late_push", argument(1)), "late_push+13 24, reads rsi:u64");
    assert_eq!(entry("late_push", argument(6)), "late_push+13 24, reads [rsp+0x18+0x8]:u64");
    assert_eq!(entry("late_push", argument(0)), "late_push+0 0, reads rdi:u64");
    assert_eq!(entry("late_store", argument(0)), "late_store+2 0, reads rdi:u64");
    assert_eq!(entry("late_store", argument(0).load(0)), "late_store+0 0, reads [rdi]:u64");
}

#[test]
fn no_probe_moves_to_a_call_or_to_where_other_paths_lead() {
    for function in ["late_call", "looping", "reentered", "anywhere"] {
        assert_eq!(entry(function, None), format!("{function}+0 0"));
    }
}

#[test]
fn no_probe_moves_across_an_instruction_that_may_take_long() {
    assert_eq!(["waiting", "filling"].map(|it| entry(it, None)), ["waiting+0 0", "filling+0 0"]);
}

#[test]
fn a_return_moves_back_only_to_a_stack_protector_that_it_must_pass() {
    assert_eq!(exit("guarded"), "guarded+10 8, reads result:u64");
    for (function, ret) in [("late_result", 18), ("unguarded", 7), ("guard_skipped", 13)] {
        assert_eq!(exit(function), format!("{function}+{ret} 0, reads result:u64"));
    }
}

#[test]
fn an_entry_and_its_exit_never_share_an_instruction() {
    let both =
        sites("guard_only", |planner, it| planner.own_call(it, reading(None), reading(None)));
    assert_eq!(both, ["guard_only+9 0", "guard_only+11 0"]);
}

#[test]
fn a_caller_stands_in_only_where_nothing_but_the_return_leads() {
    let call =
        |name| sites(name, |planner, it| planner.direct_call(it, reading(None), reading(None)));
    assert_eq!(call("called"), ["called+0 0", "caller+9 -16"]);
    assert_eq!(call("joined"), ["joined+0 0", "joined+2 0"]);
    assert_eq!(call("jumped_to"), ["jumped_to+0 0", "jumped_to+2 0"]);
}

#[test]
fn a_call_stands_in_for_an_entry_unless_it_has_a_condition() {
    let entry = |name| sites(name, |planner, it| planner.direct_entries([it], [reading(None)]));
    assert_eq!(entry("empty"), ["caller+17 0"]);
    assert_eq!(entry("maybe_called"), ["maybe_called+0 0"]);
}

#[test]
#[should_panic = "nothing calls inlined"]
fn a_function_that_only_itself_leads_to_gets_no_probe() {
    sites("inlined", |planner, it| planner.entry(it, Probe::new(())));
}
