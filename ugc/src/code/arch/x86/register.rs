//! Registers, and the calling conventions that use them.

use crate::code::{arch::Abi, value::Register};

/// The names of each register's low 8, 4, 2 and 1 bytes, in the order of `struct pt_regs`.
const NAMES: [[&str; 4]; 20] = [
    ["r15", "r15d", "r15w", "r15b"],
    ["r14", "r14d", "r14w", "r14b"],
    ["r13", "r13d", "r13w", "r13b"],
    ["r12", "r12d", "r12w", "r12b"],
    ["rbp", "ebp", "bp", "bpl"],
    ["rbx", "ebx", "bx", "bl"],
    ["r11", "r11d", "r11w", "r11b"],
    ["r10", "r10d", "r10w", "r10b"],
    ["r9", "r9d", "r9w", "r9b"],
    ["r8", "r8d", "r8w", "r8b"],
    ["rax", "eax", "ax", "al"],
    ["rcx", "ecx", "cx", "cl"],
    ["rdx", "edx", "dx", "dl"],
    ["rsi", "esi", "si", "sil"],
    ["rdi", "edi", "di", "dil"],
    [""; 4],
    ["rip", "eip", "", ""],
    [""; 4],
    [""; 4],
    ["rsp", "esp", "sp", "spl"],
];

/// Their positions, in the order in which instructions number them: `%rax`, `%rcx` and so on.
const BY_ENCODING: [u8; 16] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];

pub static ABI_64: Abi = Abi {
    word_bytes: 8,
    instruction_pointer: whole("rip"),
    stack_pointer: whole("rsp"),
    frame_pointer: whole("rbp"),
    result: whole("rax"),
    link: None,
    arguments: &all(["rdi", "rsi", "rdx", "rcx", "r8", "r9"]),
    private_arguments: &[],
    go_argument: whole("rax"),
    kept_by_calls: &all(["rsp", "rbx", "rbp", "r12", "r13", "r14", "r15"]),
    by_dwarf_number: &all([
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12",
        "r13", "r14", "r15",
    ]),
    has_constant_addresses: true,
    keeps_got_loads: false,
    // `int3`
    breakpoint: &[0xcc],
};

/// The ABI of 32-bit programs. The kernel saves their registers in the same `struct pt_regs`.
pub static ABI_32: Abi = Abi {
    word_bytes: 4,
    instruction_pointer: whole("eip"),
    stack_pointer: whole("esp"),
    frame_pointer: whole("ebp"),
    result: whole("eax"),
    arguments: &[],
    // As GCC does for a `static` function.
    private_arguments: &all(["eax", "edx", "ecx"]),
    kept_by_calls: &all(["esp", "ebx", "ebp", "esi", "edi"]),
    by_dwarf_number: &all(["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"]),
    ..ABI_64
};

/// The register that is called `name` in a program of 64 bits, or in one of 32.
const fn whole(name: &'static str) -> Register {
    let mut position = 0;
    while !NAMES[position][0].eq_ignore_ascii_case(name)
        && !NAMES[position][1].eq_ignore_ascii_case(name)
    {
        position += 1;
    }
    Register::new(position as u8, name)
}

const fn all<const N: usize>(names: [&'static str; N]) -> [Register; N] {
    let (mut registers, mut n) = ([whole("rax"); N], 0);
    while n < N {
        registers[n] = whole(names[n]);
        n += 1;
    }
    registers
}

/// The register of `word_bytes` that `name` is part of, and how many bits lie below that part.
pub fn named(name: &str, word_bytes: u8) -> Option<(Register, u8)> {
    let high_byte = ["ah", "bh", "ch", "dh"].contains(&name);
    let name = if high_byte { &name.replace('h', "l") } else { name };
    let position = NAMES.iter().position(|names| !name.is_empty() && names.contains(&name))?;
    let whole = NAMES[position][usize::from(word_bytes == 4)];
    Some((Register::new(position as u8, whole), if high_byte { 8 } else { 0 }))
}

/// The position of the general register that `register` is, or is a part of.
pub fn position(register: iced_x86::Register) -> Option<u8> {
    register.is_gpr().then(|| BY_ENCODING[register.full_register().number()])
}
