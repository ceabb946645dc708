//! Prometheus metrics, for each process or for each service. A series is removed when its last
//! process exits, except for those that [`lost`] keeps a while longer.

mod lost;
mod memory;
mod server;

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    net::SocketAddr,
    sync::atomic::AtomicU64,
};

use anyhow::Result;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Registry, Unit},
};

use self::{
    lost::{LostMetrics, LostSeries},
    memory::MemoryMetrics,
};
use super::Settings;
use crate::{
    analysis::{
        By,
        directory::{ByRuntime, runtimes_in},
        live::LiveMemory,
    },
    record::{Bottleneck, Record, Span, TracedProcess},
    sys::text::printable,
};

const BUCKETS: [f64; 19] = [
    1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 10.0,
];
/// The most values of the label `name` for one process or service, since a target chooses the names
/// of its collections. Further ones are counted as [`OTHER_NAMES`].
const MAX_NAMES: usize = 16;
const OTHER_NAMES: &str = "other";
/// A trend changes with time alone, so it is worked out this often even without a new reading.
const TREND_PERIOD_NS: u64 = 10_000_000_000;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    by: By,
    has_bottlenecks: bool,
    families: Families,
    lost_time: LostMetrics,
    labels: ByRuntime<Labels>,
    groups: HashMap<Labels, LabelGroup>,
}

struct Families {
    pauses: Family<Labels, Histogram, fn() -> Histogram>,
    collections: Family<Labels, Counter>,
    promoted: Family<Labels, Counter>,
    bottlenecks: Family<Labels, Counter<f64, AtomicU64>>,
    traced: Family<Labels, Gauge>,
    lost: Counter,
    untraced: Gauge<u64, AtomicU64>,
    memory: MemoryMetrics,
}

/// The processes that share one set of labels.
#[derive(Default)]
struct LabelGroup {
    members: BTreeMap<u32, Member>,
    /// The label sets in use for the names of its collections.
    names: HashMap<String, Labels>,
    has_new_sizes: bool,
    next_trend_ns: u64,
}

struct Member {
    lost_time: LostSeries,
    live: LiveMemory,
}

impl Families {
    fn registered_in(registry: &mut Registry) -> Self {
        let families = Self {
            pauses: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            collections: Family::default(),
            promoted: Family::default(),
            bottlenecks: Family::default(),
            traced: Family::default(),
            lost: Counter::default(),
            untraced: Gauge::default(),
            memory: MemoryMetrics::default(),
        };
        registry.register_with_unit(
            "gc_pause",
            "How long the collector paused the program",
            Unit::Seconds,
            families.pauses.clone(),
        );
        registry.register(
            "gc_collections",
            "Collections, or steps of one, that ended",
            families.collections.clone(),
        );
        registry.register_with_unit(
            "gc_promoted",
            "What young collections promoted",
            Unit::Bytes,
            families.promoted.clone(),
        );
        registry.register(
            "process_traced",
            "The processes that are traced",
            families.traced.clone(),
        );
        registry.register(
            "untraced_processes",
            "The processes that are left out, because ugc traces a sample of a large pool",
            families.untraced.clone(),
        );
        registry.register(
            "lost_hits",
            "Probe hits that were not read in time",
            families.lost.clone(),
        );
        registry.register_with_unit(
            "gc_bottleneck",
            "Time in pauses, by what most of each was spent on",
            Unit::Seconds,
            families.bottlenecks.clone(),
        );
        families.memory.register(registry);
        families
    }

    fn observe(&self, labels: &Labels, names: &mut HashMap<String, Labels>, c: &Span) {
        let has_room = names.len() < MAX_NAMES || names.contains_key(&*c.name);
        let name = if has_room { &c.name } else { OTHER_NAMES };
        let named = names.entry(name.into()).or_insert_with(|| with(labels, "name", name));
        self.collections.get_or_create(named).inc();
        if c.pause {
            self.pauses.get_or_create(named).observe(c.duration_ns as f64 / 1e9);
        }
        if let Some(bytes) = c.facts.promoted_bytes {
            self.promoted.get_or_create(labels).inc_by(bytes);
        }
        if let Some(bottleneck) = c.facts.bottleneck {
            let labels = with(labels, "bottleneck", bottleneck.name());
            self.bottlenecks.get_or_create(&labels).inc_by(c.stall_ns() as f64 / 1e9);
        }
    }

    fn remove(&self, labels: &Labels, group: LabelGroup) {
        self.traced.remove(labels);
        self.promoted.remove(labels);
        self.memory.show(labels, &[]);
        bottleneck_labels(labels).for_each(|labels| _ = self.bottlenecks.remove(&labels));
        for named in group.names.values() {
            self.pauses.remove(named);
            self.collections.remove(named);
        }
    }
}

impl Metrics {
    pub fn serve(address: SocketAddr, settings: &Settings) -> Result<Self> {
        let mut registry = Registry::with_prefix("ugc");
        let metrics = Self::registered_in(&mut registry, settings);
        server::start(address, registry)?;
        Ok(metrics)
    }

    fn registered_in(registry: &mut Registry, settings: &Settings) -> Self {
        let (families, lost_time) = (Families::registered_in(registry), LostMetrics::default());
        lost_time.register(registry);
        Self {
            by: settings.by,
            has_bottlenecks: settings.why,
            families,
            lost_time,
            labels: BTreeMap::new(),
            groups: HashMap::new(),
        }
    }

    pub fn refresh(&mut self, now_ns: u64) {
        for (labels, group) in &mut self.groups {
            let lost = group.members.values_mut().map(|member| &mut member.lost_time);
            LostSeries::refresh_together(lost, now_ns);
            if mem::take(&mut group.has_new_sizes) || now_ns >= group.next_trend_ns {
                group.next_trend_ns = now_ns + TREND_PERIOD_NS;
                let all = group.members.values().filter_map(|member| member.live.growth(now_ns));
                self.families.memory.show(labels, &Vec::from_iter(all));
            }
        }
        self.lost_time.expire(now_ns);
    }

    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Process(process) => self.add_process(process),
            Record::Lost(lost) => drop(self.families.lost.inc_by(lost.count)),
            Record::Untraced(untraced) => drop(self.families.untraced.set(untraced.processes)),
            Record::Exit(usage) => self.remove_process(usage.pid, usage.time_ns.unwrap_or(0)),
            _ => self.count(record),
        }
    }

    fn add_process(&mut self, process: &TracedProcess) {
        let labels = labels_of(process, self.by);
        // A process that has gone on to run another program leaves the series of the first.
        match self.labels.insert((process.pid, process.language.clone()), labels.clone()) {
            Some(earlier) if earlier == labels => return,
            Some(earlier) => self.leave(earlier, process.pid, process.time_ns.unwrap_or(0)),
            None => {}
        }
        if self.by == By::Process {
            // An earlier process may have had the same PID and name.
            self.lost_time.forget(&labels);
        }
        let member =
            Member { lost_time: self.lost_time.open(&labels), live: LiveMemory::default() };
        let members = &mut self.groups.entry(labels.clone()).or_default().members;
        members.insert(process.pid, member);
        self.families.traced.get_or_create(&labels).set(members.len() as i64);
        // Create these counters at 0 now, so that PromQL's `increase()` sees the first pause.
        for labels in bottleneck_labels(&labels).filter(|_| self.has_bottlenecks) {
            drop(self.families.bottlenecks.get_or_create(&labels));
        }
    }

    fn count(&mut self, record: &Record) {
        let Some(pid) = record.pid() else { return };
        // A `memory` record names no runtime, so it counts for each runtime in its process.
        let (own, all) = match record.owner() {
            Some((.., language)) => (self.labels.get_mut(&(pid, language.clone())), None),
            None => (None, Some(runtimes_in(&mut self.labels, pid))),
        };
        for labels in own.into_iter().chain(all.into_iter().flatten()) {
            let Some(group) = self.groups.get_mut(labels) else { continue };
            let Some(member) = group.members.get_mut(&pid) else { continue };
            member.lost_time.add(record);
            group.has_new_sizes |= member.live.add(record);
            if let Some(collection) = record.collection() {
                self.families.observe(labels, &mut group.names, collection);
            }
        }
    }

    fn remove_process(&mut self, pid: u32, now_ns: u64) {
        for (_, labels) in Vec::from_iter(self.labels.extract_if(.., |(other, _), _| *other == pid))
        {
            self.leave(labels, pid, now_ns);
        }
    }

    /// Takes process `pid` out of the group with these labels, which ends with its last member.
    fn leave(&mut self, labels: Labels, pid: u32, now_ns: u64) {
        let Some(mut group) = self.groups.remove(&labels) else { return };
        let Some(mut member) = group.members.remove(&pid) else { return };
        if group.members.is_empty() {
            self.families.remove(&labels, group);
            self.lost_time.close(labels, member.lost_time, now_ns);
        } else {
            LostSeries::refresh_together([&mut member.lost_time], now_ns);
            self.families.traced.get_or_create(&labels).set(group.members.len() as i64);
            self.groups.insert(labels, LabelGroup { has_new_sizes: true, ..group });
        }
    }
}

fn labels_of(p: &TracedProcess, by: By) -> Labels {
    let pid = p.pid.to_string();
    let of_process = |value| Option::filter(value, |_| by == By::Process);
    let all: [(_, Option<&str>); 7] = [
        ("pid", of_process(Some(&*pid))),
        ("language", Some(&p.language)),
        ("comm", of_process(Some(&*p.comm))),
        ("container", of_process(p.container.as_deref())),
        ("service", Some(&p.service)),
        ("pod", of_process(p.pod.as_deref())),
        ("pod_namespace", p.pod_namespace.as_deref()),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, printable(value?).into()))).collect()
}

fn bottleneck_labels(labels: &Labels) -> impl Iterator<Item = Labels> {
    Bottleneck::OF_PAUSES.iter().map(|bottleneck| with(labels, "bottleneck", bottleneck.name()))
}

fn with(labels: &Labels, name: &'static str, value: &str) -> Labels {
    [&labels[..], &[(name, printable(value).into())]].concat()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::Untraced;

    /// The series after `records` whose text has `part`.
    fn series(by: By, records: &[Record], part: &str) -> Vec<String> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        let mut metrics =
            Metrics::registered_in(&mut registry, &Settings { by, ..Settings::default() });
        records.iter().for_each(|record| metrics.record(record));
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text.lines()
            .filter(|line| !line.starts_with('#') && line.contains(part))
            .map(String::from)
            .collect()
    }

    #[test]
    fn a_process_that_runs_another_program_leaves_the_series_of_the_first() {
        let records = ["launcher", "shop", "shop"].map(|service| {
            let process = json!({"pid": 1, "comm": "a", "language": "b", "service": service});
            Record::Process(serde_json::from_value(process).unwrap())
        });
        for by in [By::Process, By::Service] {
            assert_eq!(series(by, &records, "launcher"), [""; 0]);
            let [traced] = &series(by, &records, "process_traced")[..] else { panic!("{by:?}") };
            assert!(traced.ends_with(r#"service="shop"} 1"#), "{traced}");
        }
    }

    #[test]
    fn the_gauge_has_the_processes_that_are_left_out_now() {
        let record = Record::Untraced(Untraced { time_ns: 0, processes: 3, total: 7 });
        assert_eq!(series(By::Service, &[record], "untraced"), ["untraced_processes 3"]);
    }
}
