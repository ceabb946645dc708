//! The holder's loop.
//!
//! `PTRACE_DETACH` needs a stopped thread, and stopping one that sleeps cuts its system call short.
//! But when a tracer's thread ends, the kernel detaches its tracees and wakes none. So the loop lets
//! go by moving to a new thread, which seizes again whatever is to stay held. That wakes none either.

use std::{
    os::fd::AsFd,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        signal::Signal,
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{self, Pid},
};

use super::{Hold, question::Finding};
use crate::{
    launch::{
        mailbox::{self, Inbox},
        protocol::{Link, Report, Request},
        stop::StopTable,
        sys,
        tree::ProcessTree,
    },
    sys::threads,
};

/// How often the holder checks whether ugc is stopped.
const STOP_CHECK: Duration = Duration::from_millis(100);
/// After this many stops of tracees in a row, requests and deadlines get their turn.
const BATCH: usize = 64;

struct Server {
    hold: Hold,
    findings: Inbox<Finding>,
    /// Readable after a `SIGCHLD`.
    changes: SignalFd,
    next_stop_check: Instant,
    /// Tells the first thread, by being dropped, that the loop has ended.
    _alive: mpsc::Sender<()>,
}

/// Returns once ugc has ended.
pub fn run(
    follow: bool,
    tree: ProcessTree,
    stops: StopTable,
    link: Link<Report, Request>,
) -> Result<()> {
    let (mailbox, findings) = mailbox::open()?;
    let (alive, ended) = mpsc::channel();
    let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
    let server = Server {
        hold: Hold::new(follow, tree, stops, link, mailbox),
        findings,
        changes: SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?,
        next_stop_check: Instant::now(),
        _alive: alive,
    };
    threads::spawn("tracer", || server.run())?;
    let _ = ended.recv();
    Ok(())
}

impl Server {
    fn run(mut self) {
        while !self.hold.link.is_closed() {
            let is_drained = self.serve_tracees();
            let now = Instant::now();
            self.hold.enforce_deadlines(now);
            if now >= self.next_stop_check {
                self.next_stop_check = now + STOP_CHECK;
                if self.hold.tree.is_ugc_stopped() {
                    self.hold.pause()
                } else {
                    self.hold.unpause()
                }
            }
            if is_drained && self.hold.is_due_for_handover() {
                return self.hand_over();
            }
            let stop_check = self.hold.holds_any().then_some(self.next_stop_check);
            let alarm = stop_check.into_iter().chain(self.hold.next_deadline()).min();
            self.wait(if is_drained { alarm } else { Some(now) });
        }
    }

    fn hand_over(mut self) {
        self.hold.begin_handover();
        let former = unistd::gettid();
        let _ = threads::spawn("tracer", move || {
            // Joining would return too early, before the kernel has detached the tracees.
            while sys::is_thread_of(Pid::this(), former) {
                thread::yield_now();
            }
            self.hold.end_handover();
            self.run();
        });
    }

    /// Handles the stops and exits of tracees. Returns false if more may be waiting.
    fn serve_tracees(&mut self) -> bool {
        let _ = self.changes.read_signal();
        for _ in 0..BATCH {
            let Some((thread, change)) = sys::peek() else { return true };
            self.hold.on_change(thread, change);
        }
        false
    }

    /// Sleeps until there is work. Then it serves all but the tracees.
    fn wait(&mut self, alarm: Option<Instant>) {
        self.hold.link.flush();
        let (released, pidfds): (Vec<_>, Vec<_>) = self.hold.released().unzip();
        let readable = [self.findings.as_fd(), self.changes.as_fd()].into_iter().chain(pidfds);
        let mut polled = vec![self.hold.link.readiness()];
        polled.extend(readable.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)));
        let timeout = alarm.map(|at| at.saturating_duration_since(Instant::now()).into());
        let _ = ppoll(&mut polled, timeout, None);
        let ready: Vec<bool> = polled.iter().map(|polled| polled.any() == Some(true)).collect();
        let [has_requests, has_findings, _, ref have_exited @ ..] = ready[..] else { return };

        for (pid, _) in released.into_iter().zip(have_exited).filter(|(_, has_exited)| **has_exited)
        {
            self.hold.on_exit(pid);
        }
        if has_findings {
            for finding in self.findings.take() {
                self.hold.on_finding(finding);
            }
        }
        if has_requests {
            for request in self.hold.link.receive() {
                self.on_request(request);
            }
        }
    }

    fn on_request(&mut self, request: Request) {
        match request {
            Request::Seize(command) => self.hold.seize_command(Pid::from_raw(command)),
            Request::Resume(id, verdict) => self.hold.on_verdict(id, verdict),
            Request::Continued => self.next_stop_check = Instant::now(),
            Request::ReleaseAll => self.hold.release_all(),
        }
    }
}
