//! The loop of the thread that is the command's parent and its tracer.

mod signals;
mod spinner;

use std::{
    os::fd::AsFd,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    poll::{PollFd, PollFlags, ppoll},
    sys::signalfd::{SfdFlags, SignalFd},
};
use tokio::sync::mpsc::UnboundedSender;

use self::spinner::Spinner;
use super::{
    Event,
    bystander::Bystander,
    family::Family,
    hold::Hold,
    inherited::supervised_signals,
    job::{Job, JobStep},
    mailbox::{Inbox, Message},
    relay::Relay,
    spawn::{Child, Gate, Launch},
    sys::{self, WaitStatus},
};

/// How long the command's descendants get to exit after it, before they count as left behind.
const LINGER: Duration = Duration::from_millis(200);
/// How often the supervisor polls for changes that no file descriptor reports.
const RECHECK: Duration = Duration::from_millis(5);
/// After this many stops of tracees in a row, signals and deadlines get their turn.
const BATCH: usize = 64;

enum Life {
    Running,
    Lingering { status: u8, until: Instant },
    Finished,
}

pub struct Supervisor {
    command: Child,
    life: Life,
    hold: Hold,
    relay: Relay,
    job: Job,
    bystander: Option<Bystander>,
    family: Family,
    spinner: Spinner,
    signals: SignalFd,
    inbox: Inbox,
    events: UnboundedSender<Event>,
}

impl Supervisor {
    pub fn start(
        launch: &Launch,
        follow: bool,
        family: Family,
        inbox: Inbox,
        events: UnboundedSender<Event>,
    ) -> Result<(Self, Gate)> {
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let signals = SignalFd::with_flags(&supervised_signals(), flags)?;
        let (command, gate) = launch.fork()?;
        let hold = Hold::new(command.pid, follow, family.clone(), inbox.mailbox(), events.clone());
        // The bystander is started after the command. Otherwise it could get a signal to the group
        // that the command had missed, and ugc would not pass that on.
        let bystander = Bystander::start()
            .inspect_err(|error| {
                log::info!("a signal to ugc's group will reach the command twice: {error}")
            })
            .ok();
        let (life, relay, job) = (Life::Running, Relay::default(), Job::default());
        let mut supervisor = Self {
            command,
            life,
            hold,
            relay,
            job,
            bystander,
            family,
            spinner: Spinner::new(),
            signals,
            inbox,
            events,
        };
        supervisor.relay_early_signals();
        Ok((supervisor, gate))
    }

    /// This never returns. A command that has set `PR_SET_PDEATHSIG` would get that signal as soon
    /// as this thread ended.
    pub fn run(mut self) -> ! {
        loop {
            self.read_signals();
            let is_drained = self.serve_children();
            self.hold.enforce_deadlines(Instant::now());
            self.relay_signals();
            let action = self.follow_job_control();
            self.finish_if_due();
            self.wait(if is_drained { self.next_alarm(action) } else { Some(Instant::now()) });
        }
    }

    fn next_alarm(&self, action: JobStep) -> Option<Instant> {
        let must_recheck = matches!(self.life, Life::Lingering { .. })
            || action != JobStep::Hold
            || self.relay.next_due().is_some();
        let recheck = must_recheck.then(|| Instant::now() + RECHECK);
        recheck.into_iter().chain(self.hold.next_deadline()).min()
    }

    /// Sleeps until there is work. Then it serves the inbox, and notes which released members have
    /// exited.
    fn wait(&mut self, alarm: Option<Instant>) {
        let (released, pidfds): (Vec<_>, Vec<_>) = self.hold.released().unzip();
        let descriptors = [self.signals.as_fd(), self.inbox.as_fd()].into_iter().chain(pidfds);
        let mut polled: Vec<_> = descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let timeout = alarm.map(|at| at.saturating_duration_since(Instant::now()).into());
        let _ = ppoll(&mut polled, timeout, None);
        let ready: Vec<bool> = polled.iter().map(|fd| fd.any() == Some(true)).collect();

        for (pid, _) in released.into_iter().zip(&ready[2..]).filter(|(_, has_exited)| **has_exited)
        {
            self.hold.on_exit(pid);
        }
        for request in if ready[1] { self.inbox.take() } else { Vec::new() } {
            match request {
                Message::Resume(held, verdict) => self.hold.on_verdict(&held, verdict),
                Message::Inspected(held, inspection) => self.hold.on_inspection(&held, inspection),
                Message::StartChecked(held, is_over) => self.hold.on_start_check(&held, is_over),
                Message::ReleaseAll => self.hold.release_all(),
            }
        }
    }

    /// Handles the stops and exits of children and tracees. Returns false if more may be waiting.
    fn serve_children(&mut self) -> bool {
        for served in 0..BATCH {
            let next = if served == 0 { sys::peek() } else { self.spinner.wait_for(sys::peek) };
            let Some((pid, change)) = next else { return true };
            match self.bystander.as_ref().filter(|bystander| bystander.pid == pid) {
                Some(_) if matches!(change, WaitStatus::Exited(_)) => {
                    sys::acknowledge(pid, change);
                    self.bystander = None;
                }
                Some(bystander) => {
                    if let Some(signal) = bystander.restart(change) {
                        self.relay.note_sighting(signal, Instant::now());
                    }
                }
                None => {
                    self.hold.on_change(pid, change);
                    if pid == self.command.pid && matches!(self.life, Life::Running) {
                        self.on_command_change(change);
                    }
                }
            }
        }
        false
    }

    fn on_command_change(&mut self, change: WaitStatus) {
        match change {
            WaitStatus::Exited(status) => {
                self.life = Life::Lingering { status, until: Instant::now() + LINGER };
                // A stop signal that the command has outlived must not stop ugc now.
                self.job = Job::default();
            }
            WaitStatus::Trapped { event: libc::PTRACE_EVENT_STOP, signal } => {
                self.job.note_trap(signal)
            }
            _ => {}
        }
    }

    fn finish_if_due(&mut self) {
        let Life::Lingering { status, until } = self.life else { return };
        let left = self.family.survivors(self.bystander.as_ref().map(|bystander| bystander.pid));
        if !left.is_empty() && Instant::now() < until {
            return;
        }
        self.life = Life::Finished;
        // The bystander would otherwise outlive ugc, and stay a zombie where no init process reaps
        // orphans.
        if let Some(bystander) = self.bystander.take() {
            bystander.dismiss();
        }
        let failure = self.command.failure_to_start().inspect(|failure| log::error!("{failure}"));
        let left = left.into_iter().map(|pid| pid.as_raw() as u32).collect();
        let _ = self.events.send(Event::Finished { status, has_started: failure.is_none(), left });
    }
}
