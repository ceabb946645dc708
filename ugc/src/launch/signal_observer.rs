//! The observer: an idle process beside the command, which shows whether a signal was sent to ugc alone.
//!
//! A signal does not say whether it was sent to one process, to a process group or to a whole
//! cgroup. But if the observer got it too, then so did the command. ugc traces the observer, so
//! it sees each of its signals and delivers none. The observer runs `cat` on an empty pipe, so
//! that `pkill ugc` and `pidof ugc` pass it by, and so that it ends when ugc does.

use std::{
    ffi::c_int,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::{AsFd, FromRawFd},
    ptr,
};

use nix::{
    fcntl::{self, OFlag},
    sys::{
        prctl,
        ptrace::{self, Options},
        signal::{self, SigSet, Signal},
        stat::Mode,
        wait::{self, Id, WaitPidFlag},
    },
    unistd::{self, ForkResult, Pid},
};

use super::sys::{self, Restart, WaitStatus};

pub struct SignalObserver {
    pub pid: Pid,
    _input: PipeWriter,
}

impl SignalObserver {
    pub fn start() -> io::Result<Self> {
        let (reader, mut input) = io::pipe()?;
        // SAFETY: the child makes only system calls.
        let pid = match unsafe { unistd::fork() }? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => observe(reader),
        };
        if let Err(error) =
            ptrace::seize(pid, Options::PTRACE_O_EXITKILL | Options::PTRACE_O_TRACEEXEC)
        {
            let _ = signal::kill(pid, Signal::SIGKILL);
            return Err(error.into());
        }
        input.write_all(&[0])?;
        Ok(Self { pid, _input: input })
    }

    /// Restarts the observer after a ptrace stop. Returns the signal that it stopped for, if any.
    pub fn restart(&self, change: WaitStatus) -> Option<c_int> {
        sys::restart(self.pid, Restart::Run, 0);
        match change {
            WaitStatus::Trapped { signal, event: 0 } => Some(signal),
            _ => None,
        }
    }

    /// Kills the observer and reaps it.
    pub fn end(self) {
        if signal::kill(self.pid, Signal::SIGKILL).is_ok() {
            let _ = wait::waitid(Id::Pid(self.pid), WaitPidFlag::WEXITED);
        }
    }
}

/// The observer's side of the fork.
fn observe(input: PipeReader) -> ! {
    let _ = prctl::set_name(c"cat");
    let _ = sys::clear_inheritable_capabilities();
    // It must keep none of ugc's pipes or probes open.
    let null = fcntl::open(c"/dev/null", OFlag::O_WRONLY, Mode::empty());
    let output = null.as_ref().map_or(input.as_fd(), AsFd::as_fd);
    let _ = (unistd::dup2_stdin(&input), unistd::dup2_stdout(output), unistd::dup2_stderr(output));
    // SAFETY: from here on only descriptor 0 is used, and nothing is dropped.
    let mut input = unsafe {
        sys::close_descriptors_from(3);
        PipeReader::from_raw_fd(libc::STDIN_FILENO)
    };
    // Signals stay blocked until ugc sends one byte, which says that it now traces this process.
    if input.read_exact(&mut [0]).is_ok() {
        let _ = SigSet::empty().thread_set_mask();
        let (arguments, environment) = ([c"cat".as_ptr(), ptr::null()], [ptr::null()]);
        // SAFETY: both are arrays of C strings that end with null.
        unsafe { libc::execve(c"/bin/cat".as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
        // Where there is no `cat`, this copy of ugc does the waiting itself.
        let _ = input.read_exact(&mut [0]);
    }
    // SAFETY: it ends the child without running what belongs to the parent.
    unsafe { libc::_exit(0) }
}
