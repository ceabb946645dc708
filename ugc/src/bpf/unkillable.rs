//! Sets and removes probes where a `SIGKILL` for ugc cannot interrupt the kernel.
//!
//! The kernel cannot write to a target on behalf of a thread that has a `SIGKILL` pending. It then
//! gives up, and leaves the breakpoints that it has set for good. So ugc's own threads do neither:
//!
//! - A short-lived child process makes the call that sets probes.
//! - Another takes over the descriptors of probes, and exits. The kernel then closes them, and no
//!   signal is delivered to a process that is exiting.
//!
//! If ugc may start no more processes, its own threads do the work after all.

use std::{
    io::{self, IoSlice, IoSliceMut},
    os::{
        fd::{AsRawFd, OwnedFd, RawFd},
        unix::net::UnixDatagram,
    },
    sync::{Mutex, OnceLock, mpsc},
};

use nix::{
    errno::Errno,
    sched::{CloneFlags, clone},
    sys::{
        signal::{SigSet, SigmaskHow},
        socket::{ControlMessage, MsgFlags, recvmsg, sendmsg},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::{Pid, setpgid},
};

use crate::sys::threads::{self, lock};

/// The most descriptors that the kernel passes in one message.
const MAX_PASSED: usize = 253;
const HIGHEST_PRIORITY: libc::c_int = -20;
const STACK_BYTES: usize = 32 << 10;

static CLOSER: OnceLock<Mutex<Closer>> = OnceLock::new();

/// The way to the thread that starts the children which close descriptors. That thread has a table
/// of descriptors to itself, so that they inherit nothing whose closing could block.
struct Closer {
    socket: UnixDatagram,
    requests: mpsc::Sender<()>,
    children: mpsc::Receiver<Option<Pid>>,
}

/// Makes `system_call` in a child that shares ugc's memory and descriptors. It must take no lock,
/// since the thread that holds one may be killed.
pub(super) fn call(
    mut system_call: impl FnMut() -> io::Result<libc::c_long>,
) -> io::Result<libc::c_long> {
    let mut result = Err(io::ErrorKind::Interrupted.into());
    match run_child(CloneFlags::CLONE_FILES, || result = system_call()) {
        Ok(child) => reap(child),
        Err(_) => result = system_call(),
    }
    result
}

/// Prepares for [`close`]. This must come before ugc opens any file of a target.
pub fn start_closer() -> io::Result<()> {
    let (socket, other_end) = UnixDatagram::pair()?;
    let ((requests, requested), (started, children)) = (mpsc::channel(), mpsc::channel());
    let kept = other_end.as_raw_fd();
    threads::spawn("ugc-closer", move || {
        if keep_only(kept).is_ok() && started.send(None).is_ok() {
            for () in requested {
                let _ = started.send(pass_to_child(kept));
            }
        }
    })?;
    if children.recv().is_ok() {
        let _ = CLOSER.set(Mutex::new(Closer { socket, requests, children }));
    }
    Ok(())
}

/// Closes `descriptors`, and waits until the kernel has released what they held.
pub(super) fn close(mut descriptors: Vec<OwnedFd>) {
    let Some(closer) = CLOSER.get() else { return };
    while !descriptors.is_empty() {
        let some = descriptors.split_off(descriptors.len().saturating_sub(MAX_PASSED));
        let child = lock(closer).hand_over(some);
        if let Some(child) = child {
            reap(child);
        }
    }
}

impl Closer {
    /// Returns the child that is closing `descriptors`.
    fn hand_over(&self, descriptors: Vec<OwnedFd>) -> Option<Pid> {
        let raw = Vec::from_iter(descriptors.iter().map(AsRawFd::as_raw_fd));
        let (text, rights) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&raw)]);
        sendmsg::<()>(self.socket.as_raw_fd(), &text, &rights, MsgFlags::empty(), None).ok()?;
        // From here on only the message holds them.
        drop(descriptors);
        self.requests.send(()).ok()?;
        self.children.recv().ok()?
    }
}

/// Gives the calling thread a table of descriptors of its own, with only `kept` in it.
fn keep_only(kept: RawFd) -> nix::Result<()> {
    for (first, last) in [(kept + 1, RawFd::MAX), (0, kept - 1)] {
        // SAFETY: it closes them only in this thread's new table, where nothing uses them.
        let result =
            unsafe { libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) };
        Errno::result(result)?;
    }
    Ok(())
}

/// Has a child receive the message that waits at `socket`, and exit with its descriptors.
fn pass_to_child(socket: RawFd) -> Option<Pid> {
    let receive = |rights| {
        let mut byte = [0];
        recvmsg::<()>(socket, &mut [IoSliceMut::new(&mut byte)], rights, MsgFlags::MSG_DONTWAIT)
            .map(drop)
    };
    let mut rights = nix::cmsg_space!([RawFd; MAX_PASSED]);
    let mut rights = Some(&mut rights[..]);
    let child = run_child(CloneFlags::empty(), || _ = receive(rights.take()));
    // If no child has taken the message, this discards it, which closes the descriptors.
    let _ = receive(None);
    child.ok()
}

/// Runs `work` in a child process that shares ugc's memory. Returns once that child is exiting.
fn run_child(shared: CloneFlags, mut work: impl FnMut()) -> nix::Result<Pid> {
    let mut stack = vec![0; STACK_BYTES];
    let main = Box::new(|| {
        // A signal for ugc's process group must not reach it.
        let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
        // It takes a lock that every `fork` needs, so it should not lose its CPU meanwhile.
        // SAFETY: the call takes no address.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, HIGHEST_PRIORITY) };
        work();
        0
    });
    let flags = shared | CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    let own_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: the calling thread sleeps until the child exits, so the child can use all that the
    // thread could. `work` makes one system call, for which the stack is ample.
    let child = unsafe { clone(main, &mut stack, flags, None) };
    let _ = own_mask.thread_set_mask();
    child
}

/// Waits until `child` is gone.
fn reap(child: Pid) {
    while waitpid(child, Some(WaitPidFlag::__WCLONE)) == Err(Errno::EINTR) {}
}
