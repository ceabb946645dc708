//! Registers, and the calling convention that uses them.

use crate::code::{arch::Abi, value::Register};

/// In the order of `struct pt_regs`, which is also that of an unwind table.
const NAMES: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
    "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27",
    "x28", "x29", "x30", "sp", "pc",
];

pub static ABI: Abi = Abi {
    word_bytes: 8,
    instruction_pointer: at(32),
    stack_pointer: at(31),
    frame_pointer: at(29),
    result: at(0),
    link: Some(at(30)),
    arguments: &from::<8>(0),
    private_arguments: &[],
    go_argument: at(0),
    // A call overwrites x30 too, but no code reads that afterwards.
    kept_by_calls: &from::<13>(19),
    by_dwarf_number: &from::<32>(0),
    has_constant_addresses: false,
    keeps_got_loads: true,
    // `brk #5`
    breakpoint: &0xd420_00a0_u32.to_le_bytes(),
};

const fn at(position: usize) -> Register {
    Register::new(position as u8, NAMES[position])
}

const fn from<const N: usize>(first: usize) -> [Register; N] {
    let (mut registers, mut n) = ([at(0); N], 0);
    while n < N {
        registers[n] = at(first + n);
        n += 1;
    }
    registers
}

/// The register that is called `name` in assembly code. `pc` is left out.
pub fn named(name: &str) -> Option<Register> {
    ABI.by_dwarf_number.iter().copied().find(|register| register.name() == name)
}
