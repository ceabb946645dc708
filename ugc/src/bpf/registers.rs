//! Where this machine's kernel keeps a thread's registers. A position is in `struct pt_regs`, which
//! starts as `user_regs_struct` does, and is counted in words.

#[cfg(target_arch = "x86_64")]
mod native {
    use std::mem::offset_of;

    pub const INSTRUCTION_POINTER: u8 = (offset_of!(libc::user_regs_struct, rip) / 8) as u8;
    pub const STACK_POINTER: u8 = (offset_of!(libc::user_regs_struct, rsp) / 8) as u8;
    /// How many positions a probe may name.
    pub const COUNT: u8 = STACK_POINTER + 1;
    /// The register that leads to thread-local data is kept apart from the others.
    pub const THREAD_POINTER: &str = "task_struct.thread.fsbase";
}

#[cfg(target_arch = "aarch64")]
mod native {
    use std::mem::offset_of;

    pub const INSTRUCTION_POINTER: u8 = (offset_of!(libc::user_regs_struct, pc) / 8) as u8;
    pub const STACK_POINTER: u8 = (offset_of!(libc::user_regs_struct, sp) / 8) as u8;
    pub const COUNT: u8 = INSTRUCTION_POINTER + 1;
    pub const THREAD_POINTER: &str = "task_struct.thread.uw.tp_value";
}

pub use native::*;
