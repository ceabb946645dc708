//! What one runtime in one process has lost in the last seconds.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    analysis::{coverage::Coverage, lost_time::LostTime, memory::ProcessMemory},
    record::{ExitCause, Record, Span},
    tuning::Meanings,
};

pub const SECOND: u64 = 1_000_000_000;
/// The shares and the rate of pauses cover this many of the latest seconds.
pub const WINDOW: u64 = 10;
/// The seconds that a sparkline can show.
pub const HISTORY: u64 = 120;
/// Bounds memory. With this many stalled threads, their number is not given.
const MAX_THREADS: usize = 9999;

pub struct Activity {
    since: u64,
    pub has_exited: bool,
    /// When and how it died, if that was for want of memory.
    pub ran_out: Option<(u64, ExitCause)>,
    pub memory: ProcessMemory,
    pub lost: LostTime,
    /// Each recent second in which time was lost, in order.
    seconds: VecDeque<Second>,
    /// When each thread was last stalled.
    stalled_threads: BTreeMap<u32, u64>,
}

#[derive(Default)]
struct Second {
    number: u64,
    pauses: u64,
    paused: Coverage,
    /// In pauses, and in stalls of the whole process.
    stopped: Coverage,
    thread_stalled_ns: u64,
}

/// The figures of the window.
#[derive(Default)]
pub struct Recent {
    pub gc_share: f64,
    pub stopped_share: f64,
    pub pauses_per_second: f64,
    /// Summed over the threads, so it may exceed 1.
    pub stalled_share: f64,
    /// `None` if there are too many to count.
    pub stalled_threads: Option<usize>,
}

impl Activity {
    pub fn new(since: u64, meanings: &'static Meanings) -> Self {
        Self {
            since,
            has_exited: false,
            ran_out: None,
            memory: ProcessMemory::new(meanings),
            lost: LostTime::default(),
            seconds: VecDeque::new(),
            stalled_threads: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, record: &Record) {
        self.memory.add(record);
        match record {
            Record::Span(span) => self.add_span(span),
            Record::Totals(totals) => self.add_totals(totals),
            Record::Exit(usage) => {
                self.has_exited = true;
                self.ran_out = usage.time_ns.zip(usage.cause).filter(|_| usage.has_run_out());
            }
            _ => {}
        }
    }

    fn add_span(&mut self, span: &Span) {
        let stalled_before = self.lost.thread_stalled_ns();
        self.lost.add(span);
        if !span.blocks_program() {
            return;
        }
        let (start_ns, end_ns, is_pause) = (span.start_ns, span.end_ns(), span.is_pause());
        if is_pause {
            self.second(end_ns / SECOND).pauses += 1;
        }
        if span.stops_process() {
            self.spread(start_ns, end_ns, |second, start, end| {
                second.stopped.add(start, end, 0);
                if is_pause {
                    second.paused.add(start, end, 0);
                }
            });
        } else if self.stalled_threads.len() < MAX_THREADS {
            self.stalled_threads.insert(span.tid, end_ns);
        }
        let stalled = self.lost.thread_stalled_ns() - stalled_before;
        if stalled > 0 {
            self.spread(end_ns.saturating_sub(stalled), end_ns, |second, start, end| {
                second.thread_stalled_ns += end - start;
            });
        }
        self.seconds.drain(..self.seconds.len().saturating_sub(HISTORY as usize));
    }

    /// Totals do not say when each of their spans was, so each second gets an equal part.
    fn add_totals(&mut self, totals: &Span) {
        let lost = |it: &LostTime| [it.stopped_ns(), it.thread_stalled_ns()];
        let before = lost(&self.lost);
        self.lost.add(totals);
        let [stopped_ns, stalled_ns] = [0, 1].map(|n| lost(&self.lost)[n] - before[n]);
        let (first, last) = (totals.start_ns / SECOND, totals.end_ns() / SECOND);
        for number in first.max(last.saturating_sub(HISTORY))..=last {
            let seconds = last - first + 1;
            let part = |sum: u64| sum / seconds + u64::from(last - number < sum % seconds);
            let second = self.second(number);
            second.stopped.add_thinned(part(stopped_ns));
            second.thread_stalled_ns += part(stalled_ns);
            if totals.is_pause() {
                second.pauses += part(totals.count());
                second.paused.add_thinned(part(stopped_ns));
            }
        }
        self.seconds.drain(..self.seconds.len().saturating_sub(HISTORY as usize));
    }

    /// Hands each second its part of the time from `start` to `end`.
    fn spread(&mut self, start: u64, end: u64, add: impl Fn(&mut Second, u64, u64)) {
        let last = end / SECOND;
        for number in (start / SECOND).max(last.saturating_sub(HISTORY))..=last {
            let first_ns = number * SECOND;
            add(self.second(number), start.max(first_ns), end.min(first_ns.saturating_add(SECOND)));
        }
    }

    fn second(&mut self, number: u64) -> &mut Second {
        let position = self.seconds.partition_point(|second| second.number < number);
        if self.seconds.get(position).is_none_or(|second| second.number != number) {
            self.seconds.insert(position, Second { number, ..Second::default() });
        }
        &mut self.seconds[position]
    }

    /// Forgets the threads that have not stalled in the window.
    pub fn advance_to(&mut self, now: u64) {
        self.stalled_threads.retain(|_, stalled_at| *stalled_at >= window_start(now));
    }

    /// A process that has exited stays for as long as it counts in the window, or if it ran out of
    /// memory, for long enough to be noticed.
    pub fn is_over(&self, now: u64) -> bool {
        let is_news = self.ran_out.is_some_and(|(at, _)| now.saturating_sub(at) < HISTORY * SECOND);
        self.has_exited && !is_news && self.recent(now).is_nothing()
    }

    pub fn recent(&self, now: u64) -> Recent {
        let length = now.saturating_sub(window_start(now).max(self.since)).max(1) as f64;
        let share = |amount: fn(&Second) -> u64| {
            let recent = self.seconds.iter().filter(|s| s.number >= window_start(now) / SECOND);
            recent.map(amount).fold(0, u64::saturating_add) as f64 / length
        };
        Recent {
            gc_share: share(|second| second.paused.time()).min(1.0),
            stopped_share: share(|second| second.stopped.time()).min(1.0),
            pauses_per_second: share(|second| second.pauses) * SECOND as f64,
            stalled_share: share(|second| second.thread_stalled_ns),
            stalled_threads: Some(self.stalled_threads.len()).filter(|&count| count < MAX_THREADS),
        }
    }

    pub fn stopped_in(&self, number: u64) -> u64 {
        let position = self.seconds.binary_search_by_key(&number, |second| second.number);
        position.map_or(0, |position| self.seconds[position].stopped.time())
    }
}

impl Recent {
    /// The figures of several processes together. `gc_share` and `stopped_share` are averaged over
    /// those that still run, and the rest are summed.
    pub fn of(all: &[&Activity], now: u64) -> Self {
        let running = all.iter().filter(|activity| !activity.has_exited).count().max(1) as f64;
        let mut sum = Self { stalled_threads: Some(0), ..Self::default() };
        for recent in all.iter().map(|activity| activity.recent(now)) {
            sum.gc_share = (sum.gc_share + recent.gc_share / running).min(1.0);
            sum.stopped_share = (sum.stopped_share + recent.stopped_share / running).min(1.0);
            sum.pauses_per_second += recent.pauses_per_second;
            sum.stalled_share += recent.stalled_share;
            sum.stalled_threads =
                sum.stalled_threads.zip(recent.stalled_threads).map(|(a, b)| a + b);
        }
        sum
    }

    pub fn is_nothing(&self) -> bool {
        self.pauses_per_second + self.stopped_share + self.stalled_share == 0.0
    }
}

fn window_start(now: u64) -> u64 {
    (now / SECOND).saturating_sub(WINDOW) * SECOND
}
