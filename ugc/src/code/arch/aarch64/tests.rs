//! What is found in arm64's instructions, and which of them may get a probe.

use std::ops::Range;

use proptest::prelude::*;

use super::{ARM64, NOP};
use crate::{
    code::{
        arch::{
            Addition, Branch, Code, Cpu, FlagBit, FlagChange, Parameter, Pattern, Statement, Use,
            evaluate,
        },
        value::{Value, argument},
    },
    testing::{Image, seeded},
};

const RETURN: u32 = 0xd65f_03c0;
const CALL: u32 = 0x9400_0040;
/// `cbz x1, .+8`
const SKIP_NEXT: u32 = 0xb400_0041;
/// `adrp x19, 0x1000`
const PAGE_IN_X19: u32 = 0xb000_0013;
/// `add x0, x19, #0x10`
const COMPLETE_X19: u32 = 0x9100_4260;
/// `mov x19, #0`
const CLEAR_X19: u32 = 0xd280_0013;

fn image(words: &[u32]) -> Image {
    Image(bytemuck::cast_slice(words).to_vec())
}

/// The function is the first `length` words of `file`.
fn ask_in<T>(file: &Image, length: usize, question: impl Fn(&Code) -> T) -> T {
    question(&Code::decode(&ARM64, &file.0[..4 * length], 0, file).unwrap())
}

fn ask<T>(words: &[u32], question: impl Fn(&Code) -> T) -> T {
    ask_in(&image(words), words.len(), question)
}

fn pointers(words: &[u32]) -> Vec<u64> {
    ask(words, |code| code.uses(Use::Pointer).into_iter().map(|(_, to)| to).collect())
}

#[test]
fn the_halves_of_an_address_may_lie_far_apart() {
    assert_eq!(pointers(&[PAGE_IN_X19, CALL, SKIP_NEXT, NOP, COMPLETE_X19]), [0x1010]);
    assert_eq!(pointers(&[PAGE_IN_X19, CLEAR_X19, COMPLETE_X19]), [] as [u64; 0]);
    // `str x19, [sp, #16]`, `ldr x2, [sp, #16]` and `add x0, x2, #0x10`.
    assert_eq!(
        pointers(&[PAGE_IN_X19, 0xf900_0bf3, CLEAR_X19, 0xf940_0be2, 0x9100_4040]),
        [0x1010]
    );
}

#[test]
fn a_call_that_never_returns_does_not_hide_an_address() {
    // `adrp x2, 0x1000` and `add x0, x2, #0x10`.
    assert_eq!(pointers(&[0xb000_0002, SKIP_NEXT, CALL, 0x9100_4040]), [0x1010]);
}

#[test]
fn a_global_may_be_reached_from_a_neighbour() {
    // `add x19, x19, #0x100`, and then `ldr`, `add` and `str` of `[x19, #8]`.
    let words = [PAGE_IN_X19, 0x9104_0273, 0xb940_0a61, 0x1100_0421, 0xb900_0a61];
    assert_eq!(
        ask(&words, |code| code.additions()),
        [(16, Addition::OneTo(Value::address(0x1108)))]
    );
}

#[test]
fn the_got_leads_to_a_files_own_global_and_hides_one_of_another() {
    // `adrp x0, GOT`, `ldr x0, [x0, #8]`, `ldr x0, [x0]` and `ldp x0, x1, [x0, #16]`.
    let words = [0x9000_0040, 0xf940_0400, 0xf940_0000, 0xa941_0400];
    let structures = |entry: u64| {
        let mut file = image(&words);
        file.0.resize(Image::GOT as usize + 8, 0);
        file.0.extend(entry.to_le_bytes());
        let loads = ask_in(&file, words.len(), |code| code.loads()).into_iter();
        Vec::from_iter(loads.map(|load| load.structure.unwrap().load(load.offset).to_string()))
    };
    assert_eq!(structures(0x4000), ["[[file+0x4000]+0x18]:u64", "[[file+0x4000]+0x10]:u64"]);
    assert_eq!(structures(0).last().unwrap(), "[[[file+0x8008]]+0x10]:u64");
}

#[test]
fn a_flag_is_changed_in_a_register_that_holds_two_bytes() {
    let (load, store) = (0x7940_2280, 0x7900_2280);
    let (or_bit_5, clear_bit_5, or_bit_13) = (0x321b_0000, 0x121a_7800, 0x3213_0000);
    let words = [load, or_bit_5, store, load, clear_bit_5, store, load, or_bit_13, store];
    let changes = |offset| ask(&words, |code| code.flag_changes(FlagBit { offset, mask: 0x20 }));
    assert_eq!(changes(16), [(8, FlagChange::Raise), (20, FlagChange::Lower)]);
    assert_eq!(changes(17), [(32, FlagChange::Raise)]);
    let (pattern, file) = (Pattern::Raise(FlagBit { offset: 16, mask: 0x20 }), image(&words));
    assert_eq!(ARM64.prefilter(pattern, &file.0, 0, &file), [4, 28]);
    // `ubfx w0, w0, #5, #1`
    assert_eq!(ask(&[load, 0x5305_1400], |code| code.extracted_bit()), Some(0x20));
}

#[test]
fn an_atomic_add_is_to_the_field_whose_address_was_taken() {
    // `add x1, x0, #0xc8` and `ldaddal x2, x3, [x1]`.
    let found = ask(&[0x9103_2001, 0xf8e2_0023], |code| code.statements());
    assert_eq!(found, [(4, Statement::AtomicAddToField { offset: 0xc8 })]);
}

#[test]
fn a_parameter_is_known_by_the_part_of_its_register_that_is_read() {
    // `mov x19, x0`, `and w20, w1, #0xff` and `mov w2, #0`.
    let words = [0xaa00_03f3, 0x1200_1c34, 0x5280_0002];
    let parameters = ask(&words, |code| [0, 1, 2].map(|n| code.parameter(n)));
    assert_eq!(parameters, [Some(Parameter::Word), Some(Parameter::Int), None]);
    let passed = ask(&[0xaa00_03f3, 0x5280_0002, CALL], |code| code.arguments_of_calls(0x108, 2));
    assert_eq!(passed, [Some(Value::constant(0))]);
    let loads = ask(&[0xaa00_03f3, CALL, 0xb940_0a61], |code| code.loads());
    assert_eq!((&loads[0].structure, loads[0].offset), (&Some(argument(0)), 8));
}

#[test]
fn a_switch_is_followed_and_is_no_tail_call() {
    let words = [
        0x7100_041f, // cmp w0, #1
        0x5400_0128, // b.hi to the last ret
        0x1000_0121, // adr x1, table
        0x3860_4821, // ldrb w1, [x1, w0, uxtw]
        0x1000_0060, // adr x0, first case
        0x8b21_8801, // add x1, x0, w1, sxtb #2
        0xd61f_0020, // br x1
        0x5280_00e0, // mov w0, #7
        RETURN,
        0x5280_0120, // mov w0, #9
        RETURN,
        0x7f7f_0002,
    ];
    let file = image(&words);
    assert_eq!([0, 1, 5].map(|n| evaluate(&ARM64, &file, 0, n)), [Some(9), Some(7), Some(5)]);
    assert_eq!(ask_in(&file, 11, |code| code.switches())[0].cases, [36, 28]);
    assert!(ask_in(&file, 11, |code| code.branches()).iter().all(|(at, _)| *at != 24));
    // `br x16`
    assert_eq!(ask(&[0xd61f_0200], |code| code.branches()), [(0, Branch::IndirectTailCall)]);
}

#[test]
fn data_in_a_function_is_no_exit() {
    let (load_literal, like_a_jump, junk, of_sve) =
        (0x1800_0042, 0x17ff_ffc0, u32::MAX, 0x2518_e3e0);
    assert_eq!(
        ask(&[load_literal, RETURN, like_a_jump], |code| code.branches()),
        [(4, Branch::Return)]
    );
    assert_eq!(ask(&[RETURN, like_a_jump, junk, 0], |code| code.branches()), [(0, Branch::Return)]);
    assert_eq!(ask(&[RETURN, of_sve, RETURN], |code| code.branches()).len(), 2);
}

#[test]
fn an_instruction_that_the_linker_has_moved_away_is_no_tail_call() {
    let mut words = vec![PAGE_IN_X19, 0x1400_0040, RETURN];
    words.resize(0x41, NOP);
    words.extend([COMPLETE_X19, 0x17ff_ffc0]);
    assert_eq!(ask_in(&image(&words), 3, |code| code.branches()), [(8, Branch::Return)]);
    assert_eq!(ask_in(&image(&words), 3, |code| code.uses(Use::Pointer)), [(4, 0x1010)]);
}

fn refusal(words: &[u32], position: u64) -> Option<String> {
    ARM64.check_probe(4 * position, &image(words)).err().map(|error| error.to_string())
}

#[test]
fn only_what_every_kernel_can_step_or_simulate_gets_a_probe() {
    // Among them are `paciasp`, `bti c`, `mrs`, `ldaddal` and `stp`.
    for word in [RETURN, CALL, NOP, 0xd503_233f, 0xd503_245f, 0xd53b_d040, 0xf8e2_0023, 0xa9bf_7bfd]
    {
        assert_eq!(refusal(&[word], 0), None, "{word:#x}");
    }
    for (word, cause) in [
        (0xd65f_0bff, "authenticates"),
        (0xd503_23bf, "authenticates"),
        (0x1800_0042, "literal"),
        (0xd400_0001, "system instruction"),
        (0xd51b_d040, "system instruction"),
        (0xd503_203f, "system instruction"),
        (0, "no instruction"),
        (u32::MAX, "no instruction"),
    ] {
        assert!(refusal(&[word], 0).is_some_and(|it| it.contains(cause)), "{word:#x}");
    }
    assert!(ARM64.check_probe(2, &image(&[NOP, NOP])).is_err());
}

#[test]
fn nothing_from_an_exclusive_load_to_its_store_gets_a_probe() {
    let (load, store) = (0xc85f_7c01, 0xc802_7c01);
    let refused = |words: &[u32]| {
        Vec::from_iter((0..words.len() as u64).filter(|&n| refusal(words, n).is_some()))
    };
    assert_eq!(refused(&[NOP, load, SKIP_NEXT, NOP, store, NOP]), [1, 2, 3, 4]);
    // The store may lie in a block of its own.
    assert_eq!(refused(&[load, SKIP_NEXT, RETURN, NOP, store, RETURN]), [0, 1, 2, 3, 4]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_words_are_analysed_without_panic(words in prop::collection::vec(any::<u32>(), 1..40)) {
        let (file, flag) = (image(&words), FlagBit { offset: -1, mask: 1 });
        ask(&words, |code| {
            let _ = (code.branches(), code.statements(), code.additions(), code.switches());
            let _ = (code.loads(), code.stores(), code.fields(), code.flag_changes(flag));
        });
        let _ = (evaluate(&ARM64, &file, 0, 3), ARM64.check_probe(0, &file));
    }

    #[test]
    fn the_search_misses_no_branch_that_decoding_finds(
        opcode in prop::sample::select(&[0x14u32, 0x97, 0x54, 0x34, 0xb5, 0x36, 0xb7][..]),
        rest in 0..1u32 << 24,
    ) {
        let (word, address) = (opcode << 24 | rest & !0x10, 1 << 32);
        let target = first_use(Use::Branch, &[word], address);
        let found = |to: u64| prefilter(Use::Branch, to..to + 1, &[word], address);
        prop_assert_eq!((found(target), found(target + 4)), (vec![address], vec![]));
    }

    #[test]
    fn nor_a_pointer(pages in any::<u32>(), position in 1u64 << 31..1 << 32, width in 0..1024u64) {
        let (words, address) = ([PAGE_IN_X19 ^ pages & 0x60ff_ffe0, COMPLETE_X19], 4 * position);
        let to = first_use(Use::Pointer, &words, address);
        for targets in [to - width..to + 1, to..to + 1 + width] {
            prop_assert_eq!(prefilter(Use::Pointer, targets, &words, address), [address]);
        }
    }
}

fn first_use(kind: Use, words: &[u32], address: u64) -> u64 {
    let file = image(words);
    Code::decode(&ARM64, &file.0, address, &file).unwrap().uses(kind)[0].1
}

fn prefilter(kind: Use, targets: Range<u64>, words: &[u32], address: u64) -> Vec<u64> {
    let file = image(words);
    ARM64.prefilter(Pattern::Use(kind, &targets), &file.0, address, &file)
}
