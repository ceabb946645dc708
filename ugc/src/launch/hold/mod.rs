//! Keeps each of the command's processes stopped while ugc probes the code that it has loaded.
//!
//! This uses ptrace, because the kernel resumes a tracee whose tracer dies. Every thread is traced,
//! so that each `exec` and `fork` is seen. System calls are stepped only while a library may be
//! loaded, as `run` decides. Nothing here blocks, and a thread that waits for an answer from
//! another part of ugc has a deadline.

mod answers;
mod call;
mod inspect;
mod member;
mod programs;
mod question;
mod release;
mod run;
pub mod serve;
mod wait;

use std::{
    collections::HashMap,
    ffi::c_int,
    mem,
    time::{Duration, Instant},
};

use nix::{
    sys::ptrace::{self, Options},
    unistd::Pid,
};

use self::{
    call::Edge,
    inspect::FileInspector,
    member::{HoldState, Member, STORM_SIGNALS, SignalRate},
    programs::{Program, Programs},
    question::{Finding, Question},
    run::{Need, Pace, Run},
    wait::Waiter,
};
use super::{
    Cause,
    mailbox::Mailbox,
    protocol::{Link, Report, Request, StopId},
    stop::StopTable,
    sys::{self, Restart, WaitStatus},
    tree::ProcessTree,
};
use crate::process::CpuTime;

/// The longest that a thread is kept in one stop.
const DEADLINE: Duration = Duration::from_secs(3);

const OPTIONS: Options = Options::PTRACE_O_TRACESYSGOOD
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACECLONE);

struct Tracee {
    /// The process that this thread belongs to. If that is not a member, the thread is detached at
    /// its next stop.
    process: Pid,
    /// Whether it has yet to make its first stop.
    is_new: bool,
    /// Whether it is a new process, whose first stop the session must see.
    is_unreported_fork: bool,
    waiter: Waiter,
}

impl Tracee {
    fn new(process: Pid, thread: Pid) -> Self {
        Self {
            process,
            is_new: false,
            is_unreported_fork: false,
            waiter: Waiter::new(process, thread),
        }
    }
}

struct Hold {
    follow: bool,
    members: HashMap<Pid, Member>,
    tracees: HashMap<Pid, Tracee>,
    /// The threads that a handover has let go, and that will be seized again.
    former_tracees: HashMap<Pid, Tracee>,
    /// The threads that wait for an answer.
    questions: HashMap<Pid, Question>,
    /// New tracees that have stopped before their parents reported them, with their deadlines.
    unclaimed: HashMap<Pid, (WaitStatus, Instant)>,
    /// Whether ugc is stopped.
    is_paused: bool,
    programs: Programs,
    inspector: FileInspector,
    tree: ProcessTree,
    stops: StopTable,
    last_stop: StopId,
    link: Link<Report, Request>,
    mailbox: Mailbox<Finding>,
}

impl Hold {
    fn new(
        follow: bool,
        tree: ProcessTree,
        stops: StopTable,
        link: Link<Report, Request>,
        mailbox: Mailbox<Finding>,
    ) -> Self {
        Self {
            follow,
            members: HashMap::new(),
            tracees: HashMap::new(),
            former_tracees: HashMap::new(),
            questions: HashMap::new(),
            unclaimed: HashMap::new(),
            is_paused: false,
            programs: Programs::default(),
            inspector: FileInspector::new(),
            tree,
            stops,
            last_stop: 0,
            link,
            mailbox,
        }
    }

    /// The command must not have called `exec` yet.
    fn seize_command(&mut self, command: Pid) {
        self.members.insert(command, Member { is_hidden: true, ..Member::default() });
        if let Err(error) = self.seize(command, command) {
            self.warn(format!(
                "cannot pause the command while attaching (ptrace: {error}), so its first \
                 collections may be missed"
            ));
            self.let_go(command, HoldState::Released);
        }
        self.link.send(&Report::Ready);
    }

    fn seize(&mut self, process: Pid, thread: Pid) -> nix::Result<()> {
        ptrace::seize(thread, OPTIONS)?;
        let former = self.former_tracees.remove(&thread).filter(|it| it.process == process);
        self.tracees.insert(thread, former.unwrap_or_else(|| Tracee::new(process, thread)));
        Ok(())
    }

    /// Deals with a change that [`sys::peek`] has reported, so that it is not reported again.
    fn on_change(&mut self, thread: Pid, change: WaitStatus) {
        let WaitStatus::Trapped { signal, event } = change else {
            if matches!(change, WaitStatus::Exited(_)) {
                self.on_exit(thread);
            }
            return sys::acknowledge(thread, change);
        };
        if event != 0 {
            sys::acknowledge(thread, change);
        }
        if event == libc::PTRACE_EVENT_EXEC {
            return self.on_exec(thread);
        }
        let Some(tracee) = self.tracees.get_mut(&thread) else {
            sys::acknowledge(thread, change);
            self.unclaimed.insert(thread, (change, Instant::now() + DEADLINE));
            return;
        };
        let process = tracee.process;
        let is_first_stop = mem::take(&mut tracee.is_new);
        match event {
            0 if signal == sys::SYSCALL_TRAP => self.on_system_call(process, thread),
            0 => {
                tracee.waiter.on_interruption(signal, &self.tree);
                self.on_signal(process, thread, signal);
            }
            // This is a group-stop: job control has stopped the process, and it must stay stopped.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                tracee.waiter.on_interruption(libc::SIGSTOP, &self.tree);
                if self.holds(process) {
                    sys::restart(thread, Restart::Listen, 0)
                } else {
                    self.restart(thread, 0)
                }
            }
            // This is a new tracee's first stop, or the one that each thread makes for a SIGCONT.
            libc::PTRACE_EVENT_STOP => {
                if !is_first_stop {
                    tracee.waiter.on_interruption(0, &self.tree);
                }
                if mem::take(&mut tracee.is_unreported_fork) {
                    self.ask(thread, thread, Cause::Fork)
                } else {
                    self.restart(thread, 0)
                }
            }
            _ => self.on_birth(process, thread, event),
        }
    }

    fn holds(&self, process: Pid) -> bool {
        self.members.get(&process).is_some_and(|member| member.state == HoldState::Held)
    }

    fn on_exec(&mut self, process: Pid) {
        // Whichever thread called `exec` now has the process's id, and the others are gone.
        if let Ok(former) = ptrace::getevent(process) {
            self.forget_thread(Pid::from_raw(former as i32));
        }
        self.forget_thread(process);
        self.tracees.insert(process, Tracee::new(process, process));
        let Some(member) = self.members.get_mut(&process) else { return self.restart(process, 0) };

        let program = self.tree.shown_pid(process).and_then(Program::of);
        let is_plain = program.as_ref().is_some_and(|program| self.programs.is_plain(program));
        // A program that is known to have no runtime is not reported, unless the session may have
        // probes in the old program and so must hear that it is gone.
        let is_news = !is_plain || (member.was_reported && member.run.may_have_runtime());
        member.executable = program.as_ref().map(|program| program.executable);
        member.run = if is_news { Run::after_exec(program) } else { Run::default() };
        (member.is_hidden, member.release_at, member.overdue_stop) = (false, None, None);
        member.signals = Default::default();
        if is_news { self.ask(process, process, Cause::Exec) } else { self.restart(process, 0) }
    }

    /// `thread` has started a thread or a process, which the kernel has made a tracee.
    fn on_birth(&mut self, process: Pid, thread: Pid, event: c_int) {
        if let Ok(child) = ptrace::getevent(thread).map(|child| Pid::from_raw(child as i32)) {
            let tracee = if event == libc::PTRACE_EVENT_CLONE && sys::is_thread_of(process, child) {
                Tracee::new(process, child)
            } else {
                let is_unreported_fork =
                    self.admit(process, child, event == libc::PTRACE_EVENT_VFORK);
                Tracee { is_unreported_fork, ..Tracee::new(child, child) }
            };
            self.tracees.insert(child, Tracee { is_new: true, ..tracee });
            if let Some((change, _)) = self.unclaimed.remove(&child) {
                self.on_change(child, change);
            }
        }
        self.restart(thread, 0);
    }

    /// Makes `child` a member if it counts as the command. Returns whether the session must see it.
    fn admit(&mut self, parent: Pid, child: Pid, shares_memory: bool) -> bool {
        let Some(parent) =
            self.members.get(&parent).filter(|parent| parent.children_count(self.follow))
        else {
            return false;
        };
        let (state, is_hidden) = (parent.state, shares_memory || parent.is_hidden);
        let run = if is_hidden { Run::default() } else { parent.run.clone() };
        let must_report = run.may_have_runtime();
        let executable = parent.executable;
        self.members.insert(child, Member { run, executable, is_hidden, ..Member::default() });
        if state != HoldState::Held {
            self.let_go(child, state);
        }
        must_report
    }

    fn on_system_call(&mut self, process: Pid, thread: Pid) {
        let edge = Edge::at_stop(process, thread);
        if let Some((tracee, edge)) = self.tracees.get_mut(&thread).zip(edge.as_ref()) {
            tracee.waiter.on_system_call(edge);
        }
        let need = match (self.members.get_mut(&process), edge) {
            (Some(member), Some(Edge::Entry(call))) => member.run.need_before(&call),
            _ => None,
        };
        let Some(need) = need else { return self.restart(thread, 0) };
        sys::acknowledge(thread, WaitStatus::Trapped { signal: sys::SYSCALL_TRAP, event: 0 });
        match need {
            Need::StartCheck => self.check_start(process),
            Need::Report => self.ask(process, thread, Cause::Load),
        }
    }

    fn on_signal(&mut self, process: Pid, thread: Pid, signal: c_int) {
        if let Some(member) =
            self.members.get_mut(&process).filter(|member| member.state == HoldState::Held)
        {
            match member.signals.add(signal, Instant::now()) {
                SignalRate::Steady | SignalRate::Storm if member.release_at.is_some() => {
                    self.let_go(process, HoldState::Released);
                }
                SignalRate::Storm => {
                    self.warn(format!(
                        "process {} gets over {STORM_SIGNALS} signals a second, which ptrace \
                         would slow, so ugc no longer pauses it to attach: the first collections \
                         of what it starts from now on may be missed",
                        self.shown(process)
                    ));
                    self.let_go(process, HoldState::Released);
                }
                SignalRate::Light | SignalRate::Steady => {}
            }
        }
        self.restart(thread, signal);
    }

    /// Forgets a thread or a process that has exited. One that is held is still a zombie
    /// here, so its CPU time can be read.
    fn on_exit(&mut self, pid: Pid) {
        self.forget_thread(pid);
        let Some(member) = self.members.remove(&pid) else { return };
        if !member.was_reported {
            return self.link.queue(&Report::Exited { pid: pid.as_raw(), cpu_ns: None });
        }
        let cpu_ns =
            CpuTime::read_once(pid).filter(|_| !member.pidfd.as_ref().is_some_and(sys::is_reaped));
        // This must be on its way before the parent can see the exit, and exit itself.
        self.link.send(&Report::Exited { pid: pid.as_raw(), cpu_ns });
    }

    fn forget_thread(&mut self, thread: Pid) {
        self.tracees.remove(&thread);
        self.unclaimed.remove(&thread);
        self.questions.remove(&thread);
    }

    /// Lets a stopped thread go on, with `signal` unless that is 0.
    fn restart(&mut self, thread: Pid, signal: c_int) {
        let process = self.tracees.get(&thread).map_or(thread, |tracee| tracee.process);
        let member =
            self.members.get_mut(&process).filter(|member| member.state == HoldState::Held);
        let mut how = match member.map(|member| member.run.pace(&mut self.programs)) {
            Some(Pace::Step) => Restart::Step,
            Some(Pace::Run) => Restart::Run,
            Some(Pace::LetGo) => {
                self.let_go(process, HoldState::Released);
                Restart::Detach
            }
            None => Restart::Detach,
        };
        if self.tracees.get(&thread).is_some_and(|tracee| tracee.waiter.is_busy()) {
            how = Restart::Step;
        }
        if how == Restart::Detach {
            self.tracees.remove(&thread);
        }
        self.publish(process);
        sys::restart(thread, how, signal);
    }

    /// Tells ugc of any change in a member's status.
    fn publish(&mut self, process: Pid) {
        let Some(member) = self.members.get_mut(&process) else { return };
        let status = member.status(self.follow);
        if member.published.replace(status) != Some(status) {
            self.link.queue(&Report::Member { pid: process.as_raw(), status });
        }
    }

    /// ugc writes the warning, because it knows what else is on the terminal.
    fn warn(&mut self, warning: String) {
        self.link.send(&Report::Warning(warning));
    }

    /// The PID to show in a message, which is the one in `/proc`.
    fn shown(&self, process: Pid) -> u32 {
        self.tree.shown_pid(process).unwrap_or(process.as_raw() as u32)
    }
}
