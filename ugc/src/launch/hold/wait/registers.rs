//! Reads and changes the system call of a stopped thread. The CPUs differ in what a tracer sees: see
//! `arch_do_signal_or_restart` in the kernel's `signal.c` for each.

use libc::user_regs_struct;
use nix::{sys::ptrace, unistd::Pid};

pub use self::cpu::{replace_call, set_result};

/// The kernel's own result for a call that is to go on through `restart_syscall`.
pub const ERESTART_RESTARTBLOCK: i64 = 516;
const FAILED: u64 = -libc::EINTR as u64;

/// What becomes of an interrupted call if no handler runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It returns EINTR.
    Fails,
    /// It goes on through `restart_syscall`. On arm64 that is sure only once it does.
    Resumes,
}

#[derive(Clone, Copy)]
pub struct Interrupted {
    pub thread: Pid,
    pub number: i64,
    pub arguments: [u64; 6],
    pub fate: Fate,
    registers: user_regs_struct,
}

impl Interrupted {
    /// The call that a thread was in when it stopped for a signal. `shown` gives its id in `/proc`.
    pub fn at_stop(thread: Pid, shown: impl Fn() -> Option<u32>) -> Option<Self> {
        // A 32-bit program has other numbers and structures.
        ptrace::syscall_info(thread).ok().filter(|info| info.arch == cpu::AUDIT_ARCH)?;
        cpu::interrupted(thread, ptrace::getregs(thread).ok()?, shown)
    }

    /// Has the thread make the call again, in place of failing.
    pub fn rewind(&self) {
        if self.fate == Fate::Fails {
            let _ = ptrace::setregs(self.thread, cpu::rewound(self));
        }
    }

    /// Undoes [`Self::rewind`].
    pub fn restore(&self) {
        let _ = ptrace::setregs(self.thread, self.registers);
    }
}

fn edit(thread: Pid, change: impl FnOnce(&mut user_regs_struct)) {
    if let Ok(mut registers) = ptrace::getregs(thread) {
        change(&mut registers);
        let _ = ptrace::setregs(thread, registers);
    }
}

/// The tracer sees the call's number and result, and the kernel acts on those afterwards.
#[cfg(target_arch = "x86_64")]
mod cpu {
    use super::*;

    pub const AUDIT_ARCH: u32 = 0xc000_003e;
    const ERESTARTNOHAND: i64 = 514;

    pub fn interrupted(
        thread: Pid,
        registers: user_regs_struct,
        _: impl Fn() -> Option<u32>,
    ) -> Option<Interrupted> {
        let user_regs_struct { orig_rax, rax, rdi, rsi, rdx, r10, r8, r9, .. } = registers;
        let fate = match rax {
            FAILED => Fate::Fails,
            _ if rax as i64 == -ERESTART_RESTARTBLOCK => Fate::Resumes,
            _ => return None,
        };
        let (number, arguments) = (i64::try_from(orig_rax).ok()?, [rdi, rsi, rdx, r10, r8, r9]);
        Some(Interrupted { thread, number, arguments, fate, registers })
    }

    pub fn rewound(call: &Interrupted) -> user_regs_struct {
        user_regs_struct { rax: -ERESTARTNOHAND as u64, ..call.registers }
    }

    /// For a thread that is entering a call. A seccomp filter sees only the new number.
    pub fn replace_call(thread: Pid, number: i64) {
        edit(thread, |registers| registers.orig_rax = number as u64);
    }

    /// For a thread that is leaving a call.
    pub fn set_result(thread: Pid, result: i64) {
        edit(thread, |registers| registers.rax = result as u64);
    }
}

/// Before the tracer sees the thread, the kernel has forgotten the call, and has moved back to its
/// instruction if it is to go on.
#[cfg(target_arch = "aarch64")]
mod cpu {
    use std::{ffi::c_int, fs};

    use super::*;

    pub const AUDIT_ARCH: u32 = 0xc000_00b7;
    const SVC: u32 = 0xd400_0001;
    const NT_ARM_SYSTEM_CALL: usize = 0x404;
    const NO_SYSCALL: i64 = -1;

    pub fn interrupted(
        thread: Pid,
        registers: user_regs_struct,
        shown: impl Fn() -> Option<u32>,
    ) -> Option<Interrupted> {
        let is_call = |at: u64| ptrace::read(thread, at as _).is_ok_and(|word| word as u32 == SVC);
        let (number, mut arguments) = (registers.regs[8] as i64, *registers.regs.first_chunk()?);
        let fate = if arguments[0] == FAILED && is_call(registers.pc.wrapping_sub(4)) {
            arguments[0] = first_argument(thread, shown()?, number)?;
            Fate::Fails
        } else {
            is_call(registers.pc).then_some(Fate::Resumes)?
        };
        Some(Interrupted { thread, number, arguments, fate, registers })
    }

    /// The result has replaced it. The kernel has a copy, which `/proc` shows for a thread in a call.
    fn first_argument(thread: Pid, shown: u32, number: i64) -> Option<u64> {
        set_number(thread, number);
        let call = fs::read_to_string(format!("/proc/{shown}/syscall"));
        set_number(thread, NO_SYSCALL);
        u64::from_str_radix(call.ok()?.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()
    }

    fn set_number(thread: Pid, number: i64) {
        let mut number = number as c_int;
        let vector =
            libc::iovec { iov_base: (&raw mut number).cast(), iov_len: size_of::<c_int>() };
        // SAFETY: the kernel reads that one integer.
        unsafe {
            libc::ptrace(libc::PTRACE_SETREGSET, thread.as_raw(), NT_ARM_SYSTEM_CALL, &vector)
        };
    }

    pub fn rewound(call: &Interrupted) -> user_regs_struct {
        let mut registers = user_regs_struct { pc: call.registers.pc - 4, ..call.registers };
        registers.regs[0] = call.arguments[0];
        registers
    }

    /// For a thread that is entering a call. A seccomp filter sees only the new number.
    pub fn replace_call(thread: Pid, number: i64) {
        edit(thread, |registers| registers.regs[8] = number as u64);
        set_number(thread, number);
    }

    /// For a thread that is leaving a call.
    pub fn set_result(thread: Pid, result: i64) {
        edit(thread, |registers| registers.regs[0] = result as u64);
    }
}
