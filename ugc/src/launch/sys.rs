//! The system calls that the nix crate lacks, or that it offers only without real-time signals. ugc
//! must pass those on like any other signal.

use std::{
    ffi::{CString, c_int, c_uint},
    mem::{self, MaybeUninit},
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use nix::{errno::Errno, unistd::Pid};

/// What `waitid` says about a child or a tracee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitStatus {
    /// It is a zombie. The status is as a shell reports it.
    Exited(u8),
    /// A tracee is in a ptrace stop. The event is 0 for a signal or a system call.
    Trapped {
        signal: c_int,
        event: c_int,
    },
    /// A child has been stopped by this signal. Only [`peek_at`] reports this
    /// and the next.
    Stopped(c_int),
    Continued,
}

/// The signal of a stop at a system call, under `PTRACE_O_TRACESYSGOOD`.
pub const SYSCALL_TRAP: c_int = libc::SIGTRAP | 0x80;

/// The next exit or ptrace stop of any child or tracee. The event is not consumed until the tracee
/// is restarted or [`acknowledge`] is called. So a zombie's CPU time can still be read, and a
/// signal that a tracee has stopped for is still delivered if ugc dies.
pub fn peek() -> Option<(Pid, WaitStatus)> {
    wait(libc::P_ALL, 0, libc::WEXITED | libc::WNOWAIT)
}

/// Consumes a change that [`peek`] has reported. For an exit, that reaps the zombie.
pub fn acknowledge(pid: Pid, change: WaitStatus) {
    let kind = if matches!(change, WaitStatus::Exited(_)) { libc::WEXITED } else { libc::WSTOPPED };
    wait(libc::P_PID, pid.as_raw(), kind);
}

/// The state of one child, including what job control has done to it.
pub fn peek_at(child: Pid) -> Option<WaitStatus> {
    let flags = libc::WEXITED | libc::WSTOPPED | libc::WCONTINUED | libc::WNOWAIT;
    wait(libc::P_PID, child.as_raw(), flags).map(|(_, change)| change)
}

/// It sees every thread of a tracee, but not the children that set and remove probes, which send no
/// `SIGCHLD`.
fn wait(kind: libc::idtype_t, id: libc::pid_t, flags: c_int) -> Option<(Pid, WaitStatus)> {
    // SAFETY: the kernel fills `info` as for SIGCHLD, or leaves it zero.
    let (pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(kind, id as libc::id_t, &mut info, flags | libc::WNOHANG);
        (info.si_pid(), info.si_code, info.si_status())
    };
    let change = match code {
        libc::CLD_EXITED => WaitStatus::Exited(status as u8),
        libc::CLD_KILLED | libc::CLD_DUMPED => WaitStatus::Exited(128 + status as u8),
        libc::CLD_TRAPPED => WaitStatus::Trapped { signal: status & 0xff, event: status >> 8 },
        libc::CLD_STOPPED => WaitStatus::Stopped(status),
        libc::CLD_CONTINUED => WaitStatus::Continued,
        _ => return None,
    };
    Some((Pid::from_raw(pid), change))
}

/// How a tracee leaves a ptrace stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    Run,
    /// It runs until it enters or leaves a system call.
    Step,
    /// It stays in its group-stop, as it would if it were not traced.
    Listen,
    Detach,
}

/// Restarts a tracee, and delivers `signal` unless that is 0. This fails only if the tracee was
/// killed meanwhile, which is reported in its turn.
pub fn restart(thread: Pid, how: Restart, signal: c_int) {
    let request = match how {
        Restart::Run => libc::PTRACE_CONT,
        Restart::Step => libc::PTRACE_SYSCALL,
        Restart::Listen => libc::PTRACE_LISTEN,
        Restart::Detach => libc::PTRACE_DETACH,
    };
    // SAFETY: these requests take no address.
    unsafe { libc::ptrace(request, thread.as_raw(), 0usize, signal as usize) };
}

/// Sends a signal to a process, or with a negative PID to a group. `value` is that of `sigqueue`.
pub fn send_signal(pid: Pid, signal: c_int, value: Option<u64>) {
    // SAFETY: the kernel passes the value on, and never follows it.
    unsafe {
        match value.map(|value| libc::sigval { sival_ptr: value as *mut _ }) {
            Some(value) => libc::sigqueue(pid.as_raw(), signal, value),
            None => libc::kill(pid.as_raw(), signal),
        };
    }
}

pub fn is_thread_of(process: Pid, thread: Pid) -> bool {
    // SAFETY: it takes no address, and signal 0 is not sent.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, process.as_raw(), thread.as_raw(), 0) };
    Errno::result(result) != Err(Errno::ESRCH)
}

/// Whether the process has been reaped, so that its PID may be another's.
pub fn is_reaped(pidfd: &OwnedFd) -> bool {
    signal_through(pidfd, 0) == Err(Errno::ESRCH)
}

pub fn signal_through(pidfd: &OwnedFd, signal: c_int) -> nix::Result<()> {
    // SAFETY: the only address is null.
    let result =
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), signal, 0usize, 0) };
    Errno::result(result).map(drop)
}

/// An option of the socket that another process has as `descriptor`. `T` must be the option's type.
pub fn socket_option<T: Copy>(process: Pid, descriptor: c_int, option: c_int) -> Option<T> {
    let pidfd = crate::process::pidfd_open(process).ok()?;
    let (mut value, mut length) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the new descriptor is ours alone, and the kernel writes at most `length` bytes.
    unsafe {
        let copy = libc::syscall(libc::SYS_pidfd_getfd, pidfd.as_raw_fd(), descriptor, 0);
        let socket = OwnedFd::from_raw_fd(Errno::result(copy).ok()? as c_int);
        let place = value.as_mut_ptr().cast();
        let result =
            libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, option, place, &mut length);
        (result == 0).then(|| value.assume_init())
    }
}

/// What the kernel has cached about a file. Unlike `stat`, this asks no file server.
pub fn cached_status(path: String) -> Option<libc::statx> {
    let path = CString::new(path).ok()?;
    let wanted = libc::STATX_INO | libc::STATX_CTIME | libc::STATX_MNT_ID;
    // SAFETY: the path is a C string, and the kernel fills `status`.
    unsafe {
        let mut status: libc::statx = mem::zeroed();
        let flags = libc::AT_STATX_DONT_SYNC;
        (libc::statx(libc::AT_FDCWD, path.as_ptr(), flags, wanted, &mut status) == 0)
            .then_some(status)
    }
}

/// Empties the inheritable capabilities, so that the next program gets none of ugc's. That also
/// empties the ambient ones, which the kernel keeps a subset of the inheritable ones. This is
/// async-signal-safe.
pub fn clear_inheritable_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    #[repr(C)]
    #[derive(Clone, Copy, Default)]
    struct Sets {
        effective: u32,
        permitted: u32,
        inheritable: u32,
    }
    let mut header = [VERSION_3, 0];
    let mut halves = [Sets::default(); 2];
    // SAFETY: both calls take a version and a PID, and for this version two of these structures.
    unsafe {
        Errno::result(libc::syscall(libc::SYS_capget, &raw mut header, &raw mut halves))?;
        if halves.iter().any(|half| half.inheritable != 0) {
            halves = halves.map(|half| Sets { inheritable: 0, ..half });
            Errno::result(libc::syscall(libc::SYS_capset, &raw mut header, &raw const halves))?;
        }
    }
    Ok(())
}

/// # Safety
/// Nothing may use or drop those descriptors afterwards.
pub unsafe fn close_descriptors_from(first: c_uint) {
    // SAFETY: it takes no address.
    unsafe { libc::syscall(libc::SYS_close_range, first, c_uint::MAX, 0) };
}
