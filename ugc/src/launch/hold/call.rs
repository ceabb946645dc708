//! The system call at which a held thread has stopped.

use nix::{sys::ptrace, unistd::Pid};

use super::run::SystemCall;

const AUDIT_ARCH_I386: u32 = 0x4000_0003;

/// The system call that a stopped thread is entering. `None` if it is leaving one.
pub fn entered_call(thread: Pid) -> Option<SystemCall> {
    let info = ptrace::syscall_info(thread)
        .ok()
        .filter(|info| info.op == libc::PTRACE_SYSCALL_INFO_ENTRY)?;
    // SAFETY: `op` says which member of the union the kernel filled.
    let entry = unsafe { info.u.entry };
    let number = if info.arch == AUDIT_ARCH_I386 { widened(entry.nr) } else { entry.nr as i64 };
    Some(SystemCall { number, arguments: entry.args, address: info.instruction_pointer })
}

/// Translates a 32-bit x86 system call number into the native one. Only the calls that a dynamic
/// loader makes are known.
fn widened(number: u64) -> i64 {
    match number {
        6 => libc::SYS_close,
        125 => libc::SYS_mprotect,
        192 => libc::SYS_mmap,
        295 => libc::SYS_openat,
        // `fstatat64` and `statx`
        300 | 383 => libc::SYS_newfstatat,
        _ => -1,
    }
}
