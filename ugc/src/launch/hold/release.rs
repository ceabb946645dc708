//! Lets go of processes: for good, or for the time that ugc is stopped.
//!
//! No thread is interrupted for that. Each is detached at its next stop, and those that make none
//! are detached by a *handover* to a new tracer, which `serve` explains.

use std::os::fd::{AsFd, BorrowedFd};

use nix::unistd::Pid;

use super::{
    Hold,
    member::{HoldState, Member},
    run::Run,
};
use crate::launch::{protocol::Report, sys};

impl Hold {
    pub(super) fn let_go(&mut self, process: Pid, state: HoldState) {
        let Some(member) = self.members.get_mut(&process) else { return };
        member.state = state;
        member.run.lose_track();
        member.release_at.take_if(|_| state == HoldState::Released);
        member.pidfd = member.pidfd.take().or_else(|| crate::process::pidfd_open(process).ok());
        if member.pidfd.is_none() {
            // Without a pidfd its exit would go unseen, and its PID might then be reused.
            self.members.remove(&process);
            self.link.queue(&Report::Lost { pid: process.as_raw() });
        }
        self.publish(process);
    }

    /// The members that are not held, each with a descriptor that can be read once it has exited.
    pub(super) fn released(&self) -> impl Iterator<Item = (Pid, BorrowedFd<'_>)> {
        self.members.iter().filter_map(|(&pid, member)| Some((pid, member.pidfd.as_ref()?.as_fd())))
    }

    /// Whether any member is held, or will be again.
    pub(super) fn holds_any(&self) -> bool {
        self.members.values().any(|member| member.state != HoldState::Released)
    }

    fn members_with(&self, state: HoldState) -> Vec<Pid> {
        self.members
            .iter()
            .filter(|(_, member)| member.state == state)
            .map(|(&pid, _)| pid)
            .collect()
    }

    /// Lets go of the members whose state is `from`, even if they wait for an answer.
    fn let_all_go(&mut self, from: HoldState, to: HoldState) {
        for process in self.members_with(from) {
            self.let_go(process, to);
        }
        for thread in Vec::from_iter(self.questions.keys().copied()) {
            self.close_question(thread);
        }
    }

    pub(super) fn release_all(&mut self) {
        self.let_all_go(HoldState::Held, HoldState::Released);
        self.let_all_go(HoldState::Paused, HoldState::Released);
    }

    /// Lets go of everything until [`Self::unpause`], because ugc is stopped and cannot answer.
    pub(super) fn pause(&mut self) {
        let is_awake =
            |pid| self.tree.status_of(pid).is_some_and(|it| !it.state.starts_with(['t', 'T']));
        let may_start_more =
            |pid: Pid| self.members[&pid].children_count(self.follow) && is_awake(pid);
        if !self.questions.is_empty()
            || self.members_with(HoldState::Held).into_iter().any(may_start_more)
        {
            self.warn(
                "the command ran on while ugc was stopped: the collections of any process that it \
                 started meanwhile were missed"
                    .into(),
            );
        }
        self.is_paused = true;
        self.let_all_go(HoldState::Held, HoldState::Paused);
    }

    pub(super) fn unpause(&mut self) {
        if std::mem::take(&mut self.is_paused) {
            self.seize_paused();
        }
    }

    /// Whether a thread is still traced that should not be, and no other needs its tracer just now.
    pub(super) fn is_due_for_handover(&self) -> bool {
        let is_starting = |member: &Member| {
            member.state == HoldState::Held && (member.is_hidden || member.run.is_starting())
        };
        self.tracees.values().any(|tracee| !self.holds(tracee.process))
            && !self.tracees.values().any(|tracee| tracee.is_new || tracee.waiter.is_busy())
            && !self.members.values().any(is_starting)
            && self.questions.is_empty()
            && self.unclaimed.is_empty()
    }

    /// Must be called just before the tracer's thread ends.
    pub(super) fn begin_handover(&mut self) {
        let kept =
            |process| self.members.get(&process).is_some_and(|it| it.state != HoldState::Released);
        let tracees = self.tracees.drain().filter(|(_, tracee)| kept(tracee.process));
        self.former_tracees.extend(tracees);
        self.let_all_go(HoldState::Held, HoldState::Paused);
    }

    pub(super) fn end_handover(&mut self) {
        if !self.is_paused {
            self.seize_paused();
        }
    }

    /// Seizes again what is paused, and what that has started since.
    fn seize_paused(&mut self) {
        let mut queue = self.members_with(HoldState::Paused);
        while let Some(process) = queue.pop() {
            let Some(member) = self.members.get(&process) else { continue };
            let children_count = member.children_count(self.follow);
            if member.pidfd.as_ref().is_some_and(sys::is_reaped) {
                self.on_exit(process);
                continue;
            }
            // A child that is forked once its parent is seized is a tracee already, and becomes a
            // member in the usual way.
            self.seize_again(process);
            let mut children = self.tree.children_of(process);
            children.retain(|&child| {
                children_count && !self.members.contains_key(&child) && !self.tree.is_tracee(child)
            });
            for child in children {
                self.members.insert(child, Member { run: Run::unseen(), ..Member::default() });
                self.let_go(child, HoldState::Paused);
                queue.push(child);
            }
        }
        self.former_tracees.clear();
    }

    fn seize_again(&mut self, process: Pid) {
        // A thread that is not seized yet may start another, so repeat until no new one is found.
        loop {
            let mut threads = self.tree.threads_of(process);
            threads.retain(|&thread| self.seize(process, thread).is_ok());
            if threads.is_empty() {
                break;
            }
        }
        if !self.tracees.values().any(|tracee| tracee.process == process) {
            return self.let_go(process, HoldState::Released);
        }
        if let Some(member) = self.members.get_mut(&process) {
            (member.state, member.pidfd) = (HoldState::Held, None);
            // It may have called `exec` meanwhile.
            (member.is_hidden, member.executable) = (false, None);
        }
        self.publish(process);
    }
}
