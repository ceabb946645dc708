//! The system call at which a held thread has stopped.

use nix::{sys::ptrace, unistd::Pid};

use super::run::SystemCall;

const AUDIT_ARCH_I386: u32 = 0x4000_0003;

/// The system call that a stopped thread is entering. `None` if it is leaving one.
pub fn entered_call(process: Pid, thread: Pid) -> Option<SystemCall> {
    let info = ptrace::syscall_info(thread)
        .ok()
        .filter(|info| info.op == libc::PTRACE_SYSCALL_INFO_ENTRY)?;
    // SAFETY: `op` says which member of the union the kernel filled.
    let entry = unsafe { info.u.entry };
    let number = if info.arch == AUDIT_ARCH_I386 { widened(entry.nr) } else { entry.nr as i64 };
    Some(SystemCall {
        number,
        arguments: entry.args,
        address: info.instruction_pointer,
        is_from_main_thread: thread == process,
    })
}

/// Translates a 32-bit x86 system call number into the native one. Only the calls that show the
/// loading of a library are known.
fn widened(number: u64) -> i64 {
    match number {
        6 => libc::SYS_close,
        192 => libc::SYS_mmap,
        _ => -1,
    }
}
