//! The loop of the thread that is the command's parent.

mod reports;
mod signals;

use std::{
    collections::HashSet,
    os::fd::AsFd,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    poll::{PollFd, PollFlags, ppoll},
    sys::signalfd::{SfdFlags, SignalFd},
    unistd::Pid,
};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    Event,
    family::Family,
    inherited::supervised_signals,
    job::Job,
    mailbox::Inbox,
    protocol::{Link, Report, Request},
    relay::Relay,
    signal_observer::SignalObserver,
    spawn::{Child, Gate, Launch},
    stop::StopTable,
    sys::{self, WaitStatus},
};
use crate::process::CpuTime;

/// How long the command's descendants get to exit after it, before they count as left behind.
const LINGER: Duration = Duration::from_millis(200);
/// How often the supervisor polls for changes that no file descriptor reports.
const RECHECK: Duration = Duration::from_millis(5);
/// After this many changes of children in a row, signals get their turn.
const BATCH: usize = 64;

enum Life {
    Running,
    Lingering { status: u8, until: Instant },
    Finished,
}

pub struct Supervisor {
    command: Child,
    life: Life,
    link: Link<Request, Report>,
    stops: StopTable,
    is_seized: bool,
    /// Whether the session has ended the hold.
    is_released: bool,
    /// The processes for which the session got a stop, and so must be told of their exits.
    reported: HashSet<Pid>,
    relay: Relay,
    job: Job,
    observer: Option<SignalObserver>,
    family: Family,
    signals: SignalFd,
    inbox: Inbox<Request>,
    events: UnboundedSender<Event>,
}

impl Supervisor {
    pub fn start(
        launch: &Launch,
        link: Link<Request, Report>,
        stops: StopTable,
        family: Family,
        inbox: Inbox<Request>,
        events: UnboundedSender<Event>,
    ) -> Result<(Self, Gate)> {
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let signals = SignalFd::with_flags(&supervised_signals(), flags)?;
        let (command, gate) = launch.fork()?;
        // The observer is started after the command. Otherwise it could get a signal to the group
        // that the command had missed, and ugc would not pass that on.
        let observer = SignalObserver::start()
            .inspect_err(|error| {
                log::info!("a signal to ugc's group will reach the command twice: {error}")
            })
            .ok();
        let (life, relay, job) = (Life::Running, Relay::default(), Job::default());
        let mut supervisor = Self {
            command,
            life,
            link,
            stops,
            is_seized: false,
            is_released: false,
            reported: HashSet::new(),
            relay,
            job,
            observer,
            family,
            signals,
            inbox,
            events,
        };
        supervisor.have_command_seized();
        supervisor.relay_early_signals();
        Ok((supervisor, gate))
    }

    /// This never returns. A command that has set `PR_SET_PDEATHSIG` would get that signal as soon
    /// as this thread ended.
    pub fn run(mut self) -> ! {
        loop {
            self.read_signals();
            let is_drained = self.serve_children();
            self.read_reports();
            self.relay_signals();
            self.follow_job_control();
            self.finish_if_due();
            let must_recheck =
                matches!(self.life, Life::Lingering { .. }) || self.relay.next_due().is_some();
            self.wait(if is_drained {
                must_recheck.then_some(RECHECK)
            } else {
                Some(Duration::ZERO)
            });
        }
    }

    /// Sleeps until there is work. Then it passes the session's requests on to the holder.
    fn wait(&mut self, timeout: Option<Duration>) {
        let readable = [self.signals.as_fd(), self.inbox.as_fd()];
        let mut polled = Vec::from(readable.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        polled.extend((!self.link.is_closed()).then(|| self.link.readiness()));
        let _ = ppoll(&mut polled, timeout.map(Into::into), None);
        for request in self.inbox.take() {
            self.is_released |= matches!(request, Request::ReleaseAll);
            self.link.queue(&request);
        }
        self.link.flush();
    }

    /// Handles the exits of children, and the observer's stops. Returns false if more may be waiting.
    fn serve_children(&mut self) -> bool {
        for _ in 0..BATCH {
            let Some((pid, change)) = sys::peek() else { return true };
            if let WaitStatus::Exited(status) = change {
                self.reap(pid, status);
            } else if let Some(observer) = self.observer.as_ref().filter(|it| it.pid == pid) {
                if let Some(signal) = observer.restart(change) {
                    self.relay.note_observed(signal, Instant::now());
                }
            } else {
                // A child has made its parent its tracer, as `PTRACE_TRACEME` does.
                sys::acknowledge(pid, change);
                sys::restart(pid, sys::Restart::Detach, 0);
            }
        }
        false
    }

    fn reap(&mut self, pid: Pid, status: u8) {
        // What the holder has said of it comes first. Only a zombie's CPU time can still be read.
        self.read_reports();
        self.on_exit(pid, CpuTime::read_once(pid));
        sys::acknowledge(pid, WaitStatus::Exited(status));
        self.observer.take_if(|observer| observer.pid == pid);
        if pid == self.command.pid && matches!(self.life, Life::Running) {
            self.life = Life::Lingering { status, until: Instant::now() + LINGER };
            // A stop signal that the command has outlived must not stop ugc now.
            self.job = Job::default();
        }
    }

    fn finish_if_due(&mut self) {
        let Life::Lingering { status, until } = self.life else { return };
        let left = self.family.survivors(self.observer.as_ref().map(|observer| observer.pid));
        if !left.is_empty() && Instant::now() < until {
            return;
        }
        self.life = Life::Finished;
        // The observer would otherwise outlive ugc, and stay a zombie where no init process reaps
        // orphans.
        if let Some(observer) = self.observer.take() {
            observer.end();
        }
        let failure = self.command.failure_to_start().inspect(|failure| log::error!("{failure}"));
        let left = left.into_iter().map(|pid| pid.as_raw() as u32).collect();
        let _ = self.events.send(Event::Finished { status, has_started: failure.is_none(), left });
    }
}
