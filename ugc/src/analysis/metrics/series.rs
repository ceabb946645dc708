//! The values of one set of labels, and the processes that add to them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    long_stops::{ByLength, LONG_STOPS},
    member::{Member, WINDOW_NS},
};
use crate::{
    analysis::{
        bound::Reached,
        memory::{Forecast, Growth, Outlook, Source},
        sums::{self, add},
    },
    record::{Bottleneck, ExitCause, Limit, Record, Span, Text, Usage},
    sys::text::printable,
};

/// The upper bounds of the histogram's buckets, in seconds.
pub const BUCKETS: [f64; 20] = [
    1e-5,
    2.5e-5,
    5e-5,
    1e-4,
    2.5e-4,
    5e-4,
    1e-3,
    2.5e-3,
    5e-3,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    f64::INFINITY,
];
/// A target chooses the names of its collections, so their number must be bounded. Further ones are
/// counted together.
const MAX_NAMES: usize = 16;
const OTHER_NAMES: &str = "other";
/// How long an alarm outlasts its window: Prometheus's default scrape interval.
const ALARM_NS: u64 = 2 * WINDOW_NS;

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub attach_time: Option<Timestamp>,
    pub stopped_ns: u64,
    pub thread_stalled_ns: u64,
    pub long_pauses: ByLength,
    pub long_thread_stalls: ByLength,
    pub oom_kills: u64,
    pub exhaustions: u64,
    /// Each finding that has been an alarm for one of its processes. If it still is, until when.
    pub alarms: BTreeMap<&'static str, Option<u64>>,
    /// `None` once the last process has exited.
    pub running: Option<Running>,
}

/// The values that end with the last process.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub processes: u64,
    /// The causes of the lasting gaps that any of them has had.
    pub gaps: BTreeSet<Text>,
    /// By name: the number of collections, and the lengths of those that were pauses.
    pub kinds: BTreeMap<String, (u64, Option<Histogram>)>,
    pub promoted_bytes: Option<u64>,
    pub cpu_ns: Option<u64>,
    pub collector_cpu_ns: Option<u64>,
    pub bottleneck_ns: BTreeMap<Bottleneck, u64>,
    pub current_pause_ns: u64,
    pub live_heap: Memory,
    pub outside: Memory,
    pub resident: Memory,
    /// That of the fullest process.
    pub fullness: Option<(Limit, f64)>,
    /// These two are of the process whose memory matters most. The second is 0 without a leak.
    pub forecast: Option<Forecast>,
    pub leak_bytes_per_second: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    pub total_ns: u64,
    pub counts: [u64; BUCKETS.len()],
}

/// The size of the largest process, and the growth of the fastest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    pub bytes: Option<u64>,
    pub bytes_per_second: Option<f64>,
}

/// The processes that share one set of labels.
#[derive(Default)]
pub struct LabelGroup {
    pub series: Series,
    members: BTreeMap<u32, Member>,
}

impl LabelGroup {
    pub fn new(attach_time: Option<Timestamp>) -> Self {
        Self { series: Series { attach_time, ..Series::default() }, ..Self::default() }
    }

    pub fn join(&mut self, pid: u32, member: Member) {
        self.members.insert(pid, member);
        let running = self.series.running.get_or_insert_default();
        running.processes = self.members.len() as u64;
        // These exist at 0, so that PromQL's `increase()` sees the first pause.
        for bottleneck in Bottleneck::OF_PAUSES {
            running.bottleneck_ns.entry(bottleneck).or_default();
        }
    }

    pub fn leave(&mut self, usage: &Usage) {
        if let Some(mut member) = self.members.remove(&usage.pid) {
            self.series.add_lost_time(&mut member);
            self.series.raise(member.judge_end(usage), usage.time_ns.unwrap_or(0));
        }
        match &mut self.series.running {
            Some(running) if !self.members.is_empty() => running.processes -= 1,
            running => *running = None,
        }
    }

    pub fn add(&mut self, record: &Record, reached: &mut Reached) {
        let Some(member) = record.pid().and_then(|pid| self.members.get_mut(&pid)) else { return };
        member.add(record);
        reached.extend(member.tally.memory.reached);
        match record {
            Record::Exhaustion(_) => self.series.exhaustions += 1,
            Record::Exit(it) if it.cause == Some(ExitCause::OomKilled) => {
                self.series.oom_kills += 1
            }
            _ => {}
        }
        if let (Record::Cpu(cpu), Some(running)) = (record, &mut self.series.running) {
            running.cpu_ns = sums::of_known(running.cpu_ns, Some(cpu.cpu_ns));
            running.collector_cpu_ns =
                sums::of_known(running.collector_cpu_ns, cpu.collector_cpu_ns);
        }
        if let (Record::Gap(gap), Some(running)) = (record, &mut self.series.running) {
            running.gaps.extend(gap.lasts().then(|| gap.cause.clone()));
        }
        let Record::Span(span) = record else { return };
        let Series { long_pauses, long_thread_stalls, running, .. } = &mut self.series;
        if span.stops_process() {
            member.long_stops.count(span, long_pauses);
        } else if span.blocks_program() && span.has_ended() {
            for ((_, length_ns), count) in LONG_STOPS.into_iter().zip(long_thread_stalls) {
                *count += u64::from(span.duration_ns > length_ns);
            }
        }
        if span.is_collection()
            && let Some(running) = running
        {
            running.add_collection(span);
        }
    }

    pub fn refresh(&mut self, now_ns: u64) {
        for member in self.members.values_mut() {
            self.series.add_lost_time(member);
            self.series.raise(member.judge(now_ns), now_ns);
            member.refresh_outlook(now_ns);
        }
        for until_ns in self.series.alarms.values_mut() {
            until_ns.take_if(|until_ns| *until_ns < now_ns);
        }
        let Some(running) = &mut self.series.running else { return };
        let members = self.members.values();
        let pauses = members.clone().filter_map(|it| it.tally.lost_time.current_pause_ns(now_ns));
        running.current_pause_ns = pauses.max().unwrap_or(0);
        running.fullness =
            members.clone().filter_map(Member::fullness).max_by(|a, b| a.1.total_cmp(&b.1));
        running.describe_memory(members.map(|member| &member.outlook));
    }
}

impl Series {
    fn add_lost_time(&mut self, member: &mut Member) {
        let [stopped_ns, thread_stalled_ns] = member.take_lost_ns();
        add(&mut self.stopped_ns, stopped_ns);
        add(&mut self.thread_stalled_ns, thread_stalled_ns);
    }

    fn raise(&mut self, alarms: Vec<&'static str>, now_ns: u64) {
        self.alarms.extend(alarms.into_iter().map(|name| (name, Some(now_ns + ALARM_NS))));
    }

    /// Whether it has counted something that a scrape must not miss.
    pub fn has_incident(&self) -> bool {
        let long_stops = self.long_pauses.iter().chain(&self.long_thread_stalls);
        long_stops.chain([&self.oom_kills, &self.exhaustions]).any(|&count| count > 0)
            || self.alarms.values().any(Option::is_some)
    }
}

impl Running {
    fn describe_memory<'a>(&mut self, all: impl Iterator<Item = &'a Outlook> + Clone) {
        self.live_heap = Memory::of(all.clone().filter_map(Outlook::live_heap));
        [self.outside, self.resident] = [Source::Outside, Source::Resident]
            .map(|source| Memory::of(all.clone().filter_map(move |it| it.part(source))));
        let Some(gravest) = all.max_by_key(|it| it.gravity()) else { return };
        self.leak_bytes_per_second =
            gravest.leaks().map(|_| gravest.leak_bytes_per_second().unwrap_or(0.0));
        self.forecast =
            gravest.forecast.map(|it| Forecast { seconds: gravest.seconds_left(), ..it });
    }

    fn add_collection(&mut self, collection: &Span) {
        let name = printable(&collection.name);
        let has_room = self.kinds.len() < MAX_NAMES || self.kinds.contains_key(&*name);
        let name = if has_room { name.into_owned() } else { OTHER_NAMES.into() };
        let (count, pauses) = self.kinds.entry(name).or_default();
        *count += 1;
        if collection.pause {
            let Histogram { total_ns, counts } = pauses.get_or_insert_default();
            let seconds = collection.duration_ns as f64 / 1e9;
            counts[BUCKETS.partition_point(|&bound| bound < seconds)] += 1;
            add(total_ns, collection.duration_ns);
        }
        self.promoted_bytes = sums::of_known(self.promoted_bytes, collection.facts.promoted_bytes);
        if let Some(bottleneck) = collection.facts.bottleneck {
            add(self.bottleneck_ns.entry(bottleneck).or_default(), collection.stall_ns());
        }
    }
}

impl Memory {
    fn of(all: impl Iterator<Item = Growth> + Clone) -> Self {
        Self {
            bytes: all.clone().map(|growth| growth.last.bytes).max(),
            bytes_per_second: all.filter_map(|it| it.bytes_per_second).reduce(f64::max),
        }
    }
}
