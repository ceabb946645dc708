//! Lets go of processes: for good, or for the time that ugc is stopped.

use std::{
    os::fd::{AsFd, BorrowedFd},
    time::{Duration, Instant},
};

use nix::{errno::Errno, sys::ptrace, unistd::Pid};

use super::{
    Hold,
    member::{Grip, Member},
    run::Run,
};
use crate::launch::sys;

/// How long [`Hold::pause`] waits for threads that do not stop, such as one in `vfork` or on a slow
/// disk.
const TIME_TO_DETACH: Duration = Duration::from_millis(500);

impl Hold {
    /// Only a stopped thread can be detached, so this asks each thread of `process` to stop.
    pub(super) fn let_go(&mut self, process: Pid, grip: Grip) {
        let Some(member) = self.members.get_mut(&process) else { return };
        member.grip = grip;
        member.run.lose_track();
        member.release_at.take_if(|_| grip == Grip::Released);
        member.pidfd = member.pidfd.take().or_else(|| crate::process::pidfd_open(process).ok());
        self.tracees.retain(|&thread, tracee| {
            tracee.process != process || ptrace::interrupt(thread) != Err(Errno::ESRCH)
        });
        if member.pidfd.is_none() {
            // Without a pidfd its exit would go unseen, and its PID might then be reused.
            self.members.remove(&process);
            self.family.remove(process);
        }
        self.publish(process);
    }

    /// The members that are not held, each with a descriptor that can be read once it has exited.
    pub fn released(&self) -> impl Iterator<Item = (Pid, BorrowedFd<'_>)> {
        self.members.iter().filter_map(|(&pid, member)| Some((pid, member.pidfd.as_ref()?.as_fd())))
    }

    fn members_with(&self, is_wanted: impl Fn(Grip) -> bool) -> Vec<Pid> {
        self.members
            .iter()
            .filter(|(_, member)| is_wanted(member.grip))
            .map(|(&pid, _)| pid)
            .collect()
    }

    pub fn release_all(&mut self) {
        for process in self.members_with(|grip| grip != Grip::Released) {
            self.let_go(process, Grip::Released);
        }
        for thread in Vec::from_iter(self.questions.keys().copied()) {
            self.close_question(thread);
        }
    }

    /// Lets go of everything until [`Self::unpause`]. Must be called until it returns true.
    pub fn pause(&mut self, now: Instant) -> bool {
        // The session is about to probe the processes that wait for an answer, which is safe only
        // while they stand still.
        if !self.questions.is_empty() {
            return false;
        }
        for process in self.members_with(|grip| grip == Grip::Held) {
            self.let_go(process, Grip::Paused);
        }
        let paused_at = *self.paused_at.get_or_insert(now);
        (self.tracees.is_empty() && self.unclaimed.is_empty()) || now >= paused_at + TIME_TO_DETACH
    }

    /// Seizes again what [`Self::pause`] let go of, and what that has started since.
    pub fn unpause(&mut self) {
        if self.paused_at.take().is_none() {
            return;
        }
        let mut queue = self.members_with(|grip| grip == Grip::Paused);
        while let Some(process) = queue.pop() {
            let Some(member) = self.members.get(&process) else { continue };
            let children_count = member.children_count(self.follow);
            if member.pidfd.as_ref().is_some_and(sys::is_reaped) {
                self.on_exit(process);
                continue;
            }
            // A child that is forked once its parent is seized becomes a member in the usual way.
            let mut children = self.family.children_of(process);
            self.seize_again(process);
            children.retain(|child| children_count && !self.members.contains_key(child));
            for child in children {
                self.members.insert(child, Member { run: Run::unseen(), ..Member::default() });
                self.let_go(child, Grip::Paused);
                queue.push(child);
            }
        }
    }

    fn seize_again(&mut self, process: Pid) {
        // A thread that is not seized yet may start another, so repeat until no new one is found.
        loop {
            let mut threads = self.family.threads_of(process);
            threads.retain(|&thread| self.seize(process, thread).is_ok());
            if threads.is_empty() {
                break;
            }
        }
        if !self.tracees.values().any(|tracee| tracee.process == process) {
            return self.let_go(process, Grip::Released);
        }
        if let Some(member) = self.members.get_mut(&process) {
            (member.grip, member.pidfd) = (Grip::Held, None);
            // It may have called `exec` meanwhile.
            (member.is_hidden, member.executable) = (false, None);
        }
        self.publish(process);
    }
}
