//! Keeps each attachment's roster of threads up to date, away from the event loop.

use std::{
    io,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use bytemuck::Zeroable;
use nix::unistd::{SysconfVar, sysconf};
use ugc_common::Roster;

use super::{choice::Chooser, dedicated::DedicatedThreads};
use crate::{
    bpf::RosterTable,
    probe::Workers,
    process::Process,
    sys::{
        clock, diagnostics,
        threads::{self, lock},
    },
};

/// A roster is updated after a pause, and all the time if it has dedicated workers, but no sooner
/// than this after its last update...
const MIN_INTERVAL: Duration = Duration::from_millis(250);
/// ...and no sooner than this many times what that update took.
const INTERVAL_PER_COST: u32 = 1000;
/// After each update the thread rests this many times as long, however many processes there are.
const REST_PER_COST: u32 = 200;
/// A request that does not fit is made again at the process's next pause.
const QUEUE_LENGTH: usize = 64;
/// How often to repeat a listing that a thread's exit has cut short.
const RETRIES: usize = 2;

pub struct Rosters {
    table: Arc<RosterTable>,
    cpus: usize,
    requests: SyncSender<Weak<KeptRoster>>,
}

/// The roster of one attachment. Dropping this takes it out of the kernel.
pub struct KeptRoster {
    table: Arc<RosterTable>,
    attachment: u32,
    process: Arc<Process>,
    /// The time of the next update.
    due: AtomicU64,
    /// Whether threads that may be workers have been left out, as all are until the first choice.
    is_short: AtomicBool,
    workers: Workers,
    reading: Mutex<Option<Reading>>,
    state: Mutex<State>,
}

/// What the dedicated workers had used at the latest listing of the threads.
#[derive(Clone, Copy)]
pub struct Reading {
    pub time: u64,
    /// `None` if they cannot be told from the other threads.
    pub used_ns: Option<u64>,
}

struct State {
    chooser: Chooser,
    dedicated: DedicatedThreads,
    /// The roster's youngest thread, if only the birth of a younger one can call for a change.
    final_until: Option<u64>,
}

impl Rosters {
    pub fn start(table: Arc<RosterTable>) -> io::Result<Self> {
        let (requests, queue) = mpsc::sync_channel(QUEUE_LENGTH);
        threads::spawn("ugc-rosters", move || serve(queue))?;
        // A target is not bound by ugc's own affinity or quota.
        let cpus = sysconf(SysconfVar::_NPROCESSORS_ONLN)?.unwrap_or(1) as usize;
        Ok(Self { table, cpus, requests })
    }

    pub fn create(
        &self,
        attachment: u32,
        process: &Arc<Process>,
        workers: Workers,
    ) -> Option<Arc<KeptRoster>> {
        let (chooser, pid) = (Chooser::new(workers, self.cpus), process.pid());
        let roster = Arc::new(KeptRoster {
            table: self.table.clone(),
            attachment,
            process: process.clone(),
            due: 0.into(),
            is_short: true.into(),
            workers,
            reading: Mutex::default(),
            state: Mutex::new(State { chooser, dedicated: Default::default(), final_until: None }),
        });
        if let Err(error) = self.table.set(attachment, Roster::zeroed()) {
            diagnostics::warn_once(format!(
                "no CPU time for the pauses of process {pid}: cannot store its threads: {error:#}"
            ));
            return None;
        }
        roster.update();
        Some(roster)
    }

    /// Has `roster` updated soon, if that is due at `time`.
    pub fn request_update(&self, roster: &Arc<KeptRoster>, time: u64) {
        let due = roster.due.load(Relaxed);
        if time >= due {
            roster.due.store(u64::MAX, Relaxed);
            if self.requests.try_send(Arc::downgrade(roster)).is_err() {
                roster.due.store(due, Relaxed);
            }
        }
    }
}

fn serve(queue: Receiver<Weak<KeptRoster>>) {
    for request in queue {
        let cost = request.upgrade().map_or(Duration::ZERO, |roster| roster.update());
        thread::sleep(cost * REST_PER_COST);
    }
}

impl KeptRoster {
    pub fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    /// `None` unless the collector has dedicated workers.
    pub fn reading(&self) -> Option<Reading> {
        *lock(&self.reading)
    }

    /// Returns the CPU time that it took.
    pub fn update(&self) -> Duration {
        let before = clock::thread_cpu_time();
        let retry = |result: Result<()>, _| result.or_else(|_| self.choose_anew());
        if let Err(error) = (0..RETRIES).fold(self.choose_anew(), retry) {
            log::info!("cannot list the threads of process {}: {error:#}", self.process.pid());
        }
        let cost = clock::thread_cpu_time().saturating_sub(before);
        let interval = MIN_INTERVAL.max(cost * INTERVAL_PER_COST);
        self.due.store(clock::now() + interval.as_nanos() as u64, Relaxed);
        cost
    }

    fn choose_anew(&self) -> Result<()> {
        let (table, state) = (&self.table, &mut *lock(&self.state));
        let is_final = state.final_until == Some(table.get(self.attachment)?.youngest);
        if is_final && !self.workers.has_dedicated() {
            return Ok(());
        }
        let began = clock::now();
        let all = table.list_threads(&self.process.proc_file()?)?;
        if self.workers.has_dedicated() {
            let used_ns = state.dedicated.measure(&all, &self.workers);
            *lock(&self.reading) = Some(Reading { time: clock::now(), used_ns });
        }
        if is_final {
            return Ok(());
        }
        let choice = state.chooser.choose(&all, began);
        let old = table.get(self.attachment)?;
        let roster = choice.applied_to(&old, began..=clock::now());
        table.set(self.attachment, roster)?;
        state.final_until = (choice.is_final && roster.youngest < began).then_some(roster.youngest);
        self.is_short.store(choice.is_short, Relaxed);

        let (pid, count, total) = (self.process.pid(), roster.count, all.len());
        if choice.workers_left_out > 0 {
            diagnostics::warn_once(format!(
                "the CPU time of the pauses of process {pid} is too low: its collector has more \
                 threads than ugc can read"
            ));
        }
        if count != old.count {
            log::info!("samples of process {pid} read {count} of its {total} threads");
        }
        Ok(())
    }
}

impl Drop for KeptRoster {
    fn drop(&mut self) {
        self.table.remove(self.attachment);
    }
}
