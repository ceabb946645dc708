//! The system call at which a held thread has stopped.

use nix::{sys::ptrace, unistd::Pid};

use super::run::SystemCall;

const AUDIT_ARCH_I386: u32 = 0x4000_0003;

pub enum Edge {
    Entry(SystemCall),
    /// With the call's result.
    Exit(i64),
}

impl Edge {
    pub fn at_stop(process: Pid, thread: Pid) -> Option<Self> {
        let info = ptrace::syscall_info(thread).ok()?;
        match info.op {
            libc::PTRACE_SYSCALL_INFO_ENTRY => {
                // SAFETY: `op` says which member of the union the kernel filled.
                let entry = unsafe { info.u.entry };
                Some(Self::Entry(SystemCall {
                    number: if info.arch == AUDIT_ARCH_I386 {
                        widened(entry.nr)
                    } else {
                        entry.nr as i64
                    },
                    arguments: entry.args,
                    address: info.instruction_pointer,
                    is_from_main_thread: thread == process,
                }))
            }
            // SAFETY: as above.
            libc::PTRACE_SYSCALL_INFO_EXIT => Some(Self::Exit(unsafe { info.u.exit.sval })),
            _ => None,
        }
    }
}

/// Translates a 32-bit x86 system call number into the native one. Only the calls that show the
/// loading of a library are known.
fn widened(number: u64) -> i64 {
    match number {
        6 => libc::SYS_close,
        125 => libc::SYS_mprotect,
        192 => libc::SYS_mmap,
        _ => -1,
    }
}
