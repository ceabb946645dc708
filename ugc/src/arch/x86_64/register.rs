//! Registers, and the calling conventions that use them.

use crate::value::{Base, Register, Value};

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
    ["rip", "", "", ""],
    [""; 4],
    [""; 4],
    ["rsp", "esp", "sp", "spl"],
];

const RBP: Register = at(4);
const RBX: Register = at(5);
const R9: Register = at(8);
const R8: Register = at(9);
const RAX: Register = at(10);
const RCX: Register = at(11);
const RDX: Register = at(12);
const RSI: Register = at(13);
const RDI: Register = at(14);

pub const INSTRUCTION_POINTER: Register = at(16);
pub const STACK_POINTER: Register = at(19);
pub const RETURN_REGISTER: Register = RAX;
pub const FRAME_POINTER: Register = RBP;
/// How many words of `struct pt_regs` hold all of these.
pub const SAVED_REGISTERS: usize = NAMES.len();

/// Where the kernel keeps a thread's pointer to its own data, which is not in `struct pt_regs`.
pub const THREAD_POINTER_FIELD: &str = "task_struct.thread.fsbase";
/// From that pointer: glibc's vector of each module's thread-local variables, and its first key.
pub const GLIBC_MODULE_VECTOR: u32 = 8;
pub const GLIBC_FIRST_KEY: u32 = 0x310;

/// Where a frame of HotSpot has what, in words from its frame pointer.
#[derive(Clone, Copy)]
pub struct HotSpotSlots {
    pub callers_sp: i32,
    pub method: i32,
    /// In Java 8 this is one higher.
    pub bytecode: i32,
    /// In an entry frame. The others are in an interpreted one.
    pub call_wrapper: i32,
}

pub const HOTSPOT_SLOTS: HotSpotSlots =
    HotSpotSlots { callers_sp: -1, method: -3, bytecode: -8, call_wrapper: -6 };

/// The register at `position` in `struct pt_regs`.
const fn at(position: usize) -> Register {
    Register::new(position as u8, NAMES[position][0])
}

/// The register that `name` is part of, and how many bits lie below that part.
pub(super) fn named(name: &str) -> Option<(Register, u8)> {
    let high_byte = [("ah", RAX), ("bh", RBX), ("ch", RCX), ("dh", RDX)];
    if let Some((_, register)) = high_byte.into_iter().find(|(high, _)| *high == name) {
        return Some((register, 8));
    }
    let position = NAMES.iter().position(|names| !name.is_empty() && names.contains(&name))?;
    Some((at(position), 0))
}

/// Argument `n` of a C function, at its entry.
pub fn argument(n: usize) -> Value {
    const IN_REGISTERS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
    match IN_REGISTERS.get(n) {
        Some(&register) => Value::of(Base::Register(register)),
        // Further arguments are on the stack, above the return address.
        None => Value::of(Base::Register(STACK_POINTER)).load(8 * (n as i32 - 5)),
    }
}

/// Where a function's return address is, at its entry.
pub fn return_slot_at_entry() -> Value {
    Value::of(Base::Register(STACK_POINTER))
}

/// The same in the terms of an unwind table: a register's number, and an offset from it.
pub const UNWIND_RULE_AT_ENTRY: (u16, i64) = (gimli::X86_64::RSP.0, 0);

/// The register that an unwind table calls `number`.
pub fn dwarf_register(number: u16) -> Option<Value> {
    let (register, _) = named(gimli::X86_64::register_name(gimli::Register(number))?)?;
    Some(Value::of(Base::Register(register)))
}

/// The first argument of a Go function, at its call. Go has had this convention since 1.17.
pub fn first_go_argument() -> Value {
    Value::of(Base::Register(RAX))
}

/// A return address, in code that keeps frame pointers. At a call, frame 0 is that of the function
/// which makes it.
pub fn return_address(frame: usize) -> Value {
    (0..frame).fold(Value::of(Base::Register(RBP)), |inner, _| inner.load(0)).load(8)
}
