//! The records, and the fields of those that are not spans, gaps or summaries.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::{As, DefaultOnError, DefaultOnNull, skip_serializing_none};

use super::{
    config::Config,
    gap::{Gap, GapCause},
    memory::{Exhaustion, ExitCause, Memory},
    span::{Class, Span},
    values::Text,
};

/// The version of the format. It is raised only for a change that an older ugc would misread.
pub const SCHEMA: u64 = 1;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Record {
    Start(Start),
    Clock(ClockStep),
    Process(TracedProcess),
    /// A later `process` record of the same program, whose [`Config`] has changed.
    #[serde(rename = "process")]
    Reconfigured(TracedProcess),
    Lost(Lost),
    Untraced(Untraced),
    Gap(Gap),
    Memory(Memory),
    Exhaustion(Exhaustion),
    Cpu(Cpu),
    Usage(Usage),
    Exit(Usage),
    Tick(Tick),
    /// Several spans that a history has added up. It is no row.
    #[serde(untagged)]
    Totals(Span),
    /// It writes its class as the `type`.
    #[serde(untagged)]
    Span(Span),
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub schema: u64,
    pub ugc_version: Option<String>,
    /// The moment from which all other times count.
    pub time: Option<Timestamp>,
    /// Whether the trace was of several processes, or could become so.
    pub wide: Option<bool>,
    /// True if options such as `-M` kept some collections out of the recording.
    pub filtered: Option<bool>,
}

/// The `clock` record: from `time_ns` on, the system's clock runs on from `time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockStep {
    pub time_ns: u64,
    pub time: Timestamp,
}

/// The `tick` record of a history: ugc was running, and has written all that came before.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tick {
    pub time_ns: u64,
}

/// One runtime in one process. A second record of it, with no `exit` between, says that the process
/// now runs another program, unless it is `reconfigured`.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TracedProcess {
    pub pid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub route: Option<Text>,
    pub version: Option<String>,
    pub container: Option<String>,
    pub ns_pid: Option<u32>,
    /// A replay fills this in if a recording lacks it.
    #[serde(default, deserialize_with = "As::<DefaultOnNull>::deserialize")]
    pub service: Arc<str>,
    pub ppid: Option<u32>,
    /// When the process started, in clock ticks since the boot. It tells a process from a later one
    /// with the same PID.
    pub start_ticks: Option<u64>,
    pub unit: Option<String>,
    pub pod: Option<String>,
    pub pod_namespace: Option<Arc<str>>,
    /// When ugc attached to the process, and the CPU time that the process had used by then.
    pub time_ns: Option<u64>,
    pub cpu_ns: Option<u64>,
    /// True if ugc has traced the runtime from its start, when its heap was empty.
    pub from_start: Option<bool>,
    /// The number of CPUs on which it may run.
    pub cpus: Option<u64>,
    pub reconfigured: Option<bool>,
    #[serde(flatten)]
    pub config: Config,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lost {
    pub count: u64,
}

/// The processes that have a runtime but are left out, because ugc traces only a sample of a large
/// or churning pool. It is recorded when it changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Untraced {
    pub time_ns: u64,
    /// How many are left out now.
    pub processes: u64,
    /// How many have been so far, including those.
    pub total: u64,
}

/// The CPU time that a process has used since its last such record, and the collector's part of it.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cpu {
    pub pid: u32,
    pub language: Arc<str>,
    pub time_ns: u64,
    pub cpu_ns: u64,
    /// `None` if some of the collector's work cannot be measured.
    pub collector_cpu_ns: Option<u64>,
}

/// The CPU time that a process had used at some moment, and its resident memory.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub pid: u32,
    pub time_ns: Option<u64>,
    pub cpu_ns: Option<u64>,
    pub rss_bytes: Option<u64>,
    /// These three are only in an `exit` record. A later ugc may know more causes.
    #[serde(default, deserialize_with = "As::<DefaultOnError>::deserialize")]
    pub cause: Option<ExitCause>,
    pub status: Option<i32>,
    pub signal: Option<i32>,
}

impl Start {
    pub fn new(time: Timestamp, is_wide: bool) -> Self {
        let ugc_version = Some(env!("CARGO_PKG_VERSION").into());
        Self { schema: SCHEMA, ugc_version, time: Some(time), wide: Some(is_wide), filtered: None }
    }

    /// A recording that does not say may hold several processes.
    pub fn is_wide(&self) -> bool {
        self.wide.unwrap_or(true)
    }

    pub fn is_filtered(&self) -> bool {
        self.filtered == Some(true)
    }

    /// What a filtered recording lacks.
    pub fn gap(&self) -> Option<Gap> {
        let text = "the recording was made with -M, -F, --where, --explicit or -S, so collections \
                    may be missing. Record without those";
        self.is_filtered().then(|| Gap::new(GapCause::Filtered, None, text.into()))
    }
}

impl TracedProcess {
    /// What the process had used when this record was made.
    pub fn usage(&self) -> Usage {
        Usage { pid: self.pid, time_ns: self.time_ns, cpu_ns: self.cpu_ns, ..Usage::default() }
    }
}

impl Usage {
    /// Whether it is the exit of a process that died for want of memory.
    pub fn has_run_out(&self) -> bool {
        matches!(self.cause, Some(ExitCause::OomKilled | ExitCause::HeapExhausted))
    }
}

impl Untraced {
    /// How many were left out earlier, and have since exited or been traced.
    pub fn former(&self) -> u64 {
        self.total.saturating_sub(self.processes)
    }
}

impl From<Span> for Record {
    fn from(span: Span) -> Self {
        if span.totals.is_some() { Self::Totals(span) } else { Self::Span(span) }
    }
}

impl Record {
    /// Counts its times from another epoch, by adding `offset_ns` to each.
    pub fn shift(&mut self, offset_ns: i64) {
        let shift = |time: &mut u64| *time = time.saturating_add_signed(offset_ns);
        let start = match self {
            Self::Span(span) => Some(&mut span.start_ns),
            Self::Totals(span) => {
                span.totals.iter_mut().for_each(|totals| shift(&mut totals.end_ns));
                Some(&mut span.start_ns)
            }
            Self::Gap(gap) => {
                gap.end_ns.iter_mut().for_each(shift);
                gap.start_ns.as_mut()
            }
            Self::Process(process) | Self::Reconfigured(process) => process.time_ns.as_mut(),
            Self::Memory(Memory { time_ns, .. })
            | Self::Exhaustion(Exhaustion { time_ns, .. })
            | Self::Tick(Tick { time_ns })
            | Self::Untraced(Untraced { time_ns, .. }) => Some(time_ns),
            Self::Cpu(cpu) => Some(&mut cpu.time_ns),
            Self::Clock(step) => Some(&mut step.time_ns),
            Self::Usage(usage) | Self::Exit(usage) => usage.time_ns.as_mut(),
            Self::Start(_) | Self::Lost(_) => None,
        };
        if let Some(start) = start {
            shift(start);
        }
    }

    /// When the record became known. For a span, that is its end. A record that is made ahead of
    /// the collections that still wait in the ring buffer gives `None`: its time would move the
    /// trace past them.
    pub fn known_at(&self) -> Option<u64> {
        match self {
            Self::Span(span) | Self::Totals(span) => Some(span.end_ns()),
            Self::Tick(tick) => Some(tick.time_ns),
            Self::Process(process) => process.time_ns,
            Self::Cpu(Cpu { time_ns, .. }) | Self::Exhaustion(Exhaustion { time_ns, .. }) => {
                Some(*time_ns)
            }
            Self::Usage(usage) | Self::Exit(usage) => usage.time_ns,
            Self::Start(_) | Self::Lost(_) | Self::Gap(_) => None,
            Self::Clock(_) | Self::Untraced(_) | Self::Memory(_) | Self::Reconfigured(_) => None,
        }
    }

    /// The PID, name and language of the process, if the record is about one runtime in one.
    pub fn owner(&self) -> Option<(u32, &Arc<str>, &Arc<str>)> {
        match self {
            Self::Process(TracedProcess { pid, comm, language, .. })
            | Self::Reconfigured(TracedProcess { pid, comm, language, .. })
            | Self::Totals(Span { pid, comm, language, .. })
            | Self::Span(Span { pid, comm, language, .. }) => Some((*pid, comm, language)),
            _ => None,
        }
    }

    /// The language, if the record is about one runtime in one process.
    pub fn language(&self) -> Option<&Arc<str>> {
        match self {
            Self::Cpu(Cpu { language, .. }) | Self::Exhaustion(Exhaustion { language, .. }) => {
                Some(language)
            }
            _ => self.owner().map(|(_, _, language)| language),
        }
    }

    /// The span, if the record may have the heap's sizes.
    pub fn collection_or_cycle(&self) -> Option<&Span> {
        match self {
            Self::Span(span) if matches!(span.class, Class::Collection | Class::Cycle) => {
                Some(span)
            }
            _ => None,
        }
    }

    /// The span, if the record is a collection.
    pub fn collection(&self) -> Option<&Span> {
        match self {
            Self::Span(span) if span.is_collection() => Some(span),
            _ => None,
        }
    }

    /// The PID of the process that the record is about.
    pub fn pid(&self) -> Option<u32> {
        match self {
            Self::Gap(gap) => gap.pid,
            Self::Memory(Memory { pid, .. })
            | Self::Exhaustion(Exhaustion { pid, .. })
            | Self::Cpu(Cpu { pid, .. })
            | Self::Usage(Usage { pid, .. })
            | Self::Exit(Usage { pid, .. }) => Some(*pid),
            _ => self.owner().map(|(pid, ..)| pid),
        }
    }
}
