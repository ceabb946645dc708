//! A process that ugc watches: what is known of it, and which of its files have probes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    PoolId,
    config::Reading,
    fate::Fate,
    look::{Attachment, Identity, Seen},
    pools::{Member, Slot},
    prober::Probes,
    retry::Retry,
};
use crate::{
    collect::Footprint,
    launch::Stop,
    process::{CpuTime, Process},
    record::{Config, Gap, GapCause, Record, TracedProcess, Usage},
    sys::{clock, diagnostics, threads::SLOW},
};

/// How long a traced process goes without a look, while there are few.
const ROUTINE_WAIT: Duration = Duration::from_millis(250);
/// A launcher soon calls `exec`, so among many processes the younger get their looks sooner. From
/// this age on, all are alike.
const OLD_AGE: Duration = Duration::from_secs(60);

pub struct Target {
    pub process: Arc<Process>,
    pub comm: Arc<str>,
    pub attachments: Vec<(Attachment, Box<dyn Probes>)>,
    /// The latest `process` record of each runtime that has had one.
    announced: Vec<TracedProcess>,
    pub cpu_time: CpuTime,
    pub footprint: Footprint,
    pub fate: Fate,
    /// `None` while a look is running, which has taken it. A process gets one look at a time.
    pub seen: Option<Seen>,
    /// The hold's stops of this process, which are resumed when the present look is over.
    pub stops: Vec<Stop>,
    /// `Some` if another look must follow the present one. It holds the stops that wait for that
    /// look.
    pub next_stops: Option<Vec<Stop>>,
    /// Since when the process has had a runtime that is still starting, and cannot be probed
    /// safely.
    pub starting_since: Option<Instant>,
    /// Whether its probes have stopped firing, and nothing has taken their place yet.
    pub has_lost_probes: bool,
    /// Whether the user has named it, and it has yet to load the runtime that its files name.
    pub is_awaited: bool,
    /// The pool of its runtime, if that can be traced.
    pub pool: Option<PoolId>,
    /// Whether it waits for a slot in that pool.
    pub is_left_out: bool,
    pub was_ever_left_out: bool,
    /// The slot for its next look.
    pub slot: Option<Slot>,
    load: Load,
    found_at: Instant,
    pub looked_at: Instant,
}

/// How busy a process is.
#[derive(Clone, Copy, Default)]
struct Load {
    /// Its CPU time at the last measurement.
    latest: Option<(Instant, u64)>,
    /// Each measurement makes up half of this.
    ns_per_second: u64,
}

impl Target {
    pub fn new(process: &Arc<Process>) -> Self {
        Self {
            process: process.clone(),
            comm: Arc::default(),
            attachments: Vec::new(),
            announced: Vec::new(),
            cpu_time: CpuTime::default(),
            footprint: Footprint::default(),
            fate: Fate::default(),
            seen: Some(Seen::default()),
            stops: Vec::new(),
            next_stops: None,
            starting_since: None,
            has_lost_probes: false,
            is_awaited: false,
            pool: None,
            is_left_out: false,
            was_ever_left_out: false,
            slot: None,
            load: Load::default(),
            found_at: Instant::now(),
            looked_at: Instant::now(),
        }
    }

    /// The same process, as if it had never been traced.
    pub fn successor(&self) -> Self {
        let Self { pool, was_ever_left_out, load, .. } = *self;
        let cpu_time = self.cpu_time.clone();
        Self { pool, was_ever_left_out, load, cpu_time, ..Self::new(&self.process) }
    }

    pub fn member(&self) -> Option<Member> {
        Some(Member { pid: self.process.pid(), pool: self.pool?, load: self.load.ns_per_second })
    }

    pub fn measure_load(&mut self, now: Instant) {
        let Some(cpu_ns) = self.cpu_time.read_unchecked() else { return };
        if let Some((then, earlier_ns)) = self.load.latest.replace((now, cpu_ns)) {
            let rate = cpu_ns.saturating_sub(earlier_ns) as f64 / (now - then).as_secs_f64();
            self.load.ns_per_second = self.load.ns_per_second.midpoint(rate as u64);
        }
    }

    /// How urgent a routine look is, if it is time to see whether its breakpoints and its program
    /// are still the same.
    pub fn overdue(&self, now: Instant) -> Option<f64> {
        let (waited, age) = (now - self.looked_at, OLD_AGE.min(now - self.found_at));
        let is_due = waited >= ROUTINE_WAIT.min(age / 4);
        (is_due && self.seen.is_some() && !self.attachments.is_empty())
            .then(|| waited.div_duration_f64(age))
    }

    pub fn was_traced(&self) -> bool {
        !self.announced.is_empty()
    }

    /// Whether rows may come from it, as far as is known.
    pub fn is_traced(&self) -> bool {
        !self.attachments.is_empty() || self.has_lost_probes
    }

    /// Whether it is not yet known if it can be traced.
    pub fn is_undecided(&self) -> bool {
        self.seen.is_none()
            || self.starting_since.is_some()
            || self.shortage().is_some_and(|shortage| shortage.is_recent())
    }

    pub fn shortage(&self) -> Option<Retry> {
        self.seen.as_ref()?.shortage
    }

    pub fn is_slow_to_start(&self) -> bool {
        self.starting_since.is_some_and(|since| since.elapsed() >= SLOW)
    }

    /// Whether the program that the process runs now has probes. Those in a program that it ran
    /// before an `exec` do not count.
    pub fn runs_probed_code(&self) -> bool {
        let is_mapped = |file| self.seen.as_ref().is_some_and(|seen| seen.files.contains(file));
        self.attachments.iter().any(|(attachment, _)| is_mapped(&attachment.file))
    }

    /// Whether the process needs a look even if its mappings seem unchanged.
    pub fn needs_look(&self) -> bool {
        let Some(seen) = &self.seen else { return false };
        if let Some(shortage) = seen.shortage {
            return shortage.is_due();
        }
        let has_reason = self.starting_since.is_some()
            || self.attachments.iter().any(|(_, probes)| !probes.are_live())
            || seen.retry.is_some_and(|retry| retry.is_due())
            || seen.has_refusal_to_retry(&self.process);
        has_reason && self.process.code_fingerprint().is_some()
    }

    /// Whether `language` was traced in it, and has no probes now.
    pub fn has_gap_in(&self, language: &'static str) -> bool {
        self.announced.iter().any(|record| *record.language == *language)
            && !self.attachments.iter().any(|(old, _)| old.runtime.language() == language)
    }

    /// Adds a `process` record for each runtime that has had none, or one with another service.
    pub fn announce(
        &mut self,
        identity: &Identity,
        configs: &[Reading],
        time: u64,
        records: &mut Vec<Record>,
    ) {
        let Identity { container, ppid, service } = identity;
        let main_files = self.attachments.iter().filter(|(it, _)| !it.plan.serves_main_file);
        for (Attachment { runtime, plan, ids, .. }, _) in main_files {
            let language = runtime.language();
            let is_same = |record: &TracedProcess| *record.language == *language;
            let earlier = self.announced.iter().find(|record| is_same(record));
            if earlier.is_some_and(|earlier| earlier.service == service.name) {
                continue;
            }
            let reading = Reading::of(configs, language);
            let record = TracedProcess {
                pid: self.process.pid(),
                comm: self.comm.clone(),
                language: language.into(),
                route: Some(plan.route.name().into()),
                version: plan.version.clone(),
                container: container.clone(),
                ns_pid: (ids.depth > 0).then_some(ids.inner),
                service: service.name.clone(),
                ppid: *ppid,
                start_ticks: Some(self.process.start_ticks()),
                unit: service.unit.clone(),
                pod: service.pod.as_ref().map(|pod| pod.name.clone()),
                pod_namespace: service.pod.as_ref().map(|pod| pod.namespace.as_str().into()),
                time_ns: Some(time),
                from_start: None,
                cpus: ids.allowed_cpus(),
                cpu_ns: self.cpu_time.read(&self.process),
                reconfigured: None,
                config: reading.map(|it| it.config(&Config::default())).unwrap_or_default(),
            };
            self.announced.retain(|record| !is_same(record));
            self.announced.push(record.clone());
            records.push(Record::Process(record));
            if !plan.notes.blind_spots.is_empty() {
                let text = format!("in this build, {}", plan.notes.blind_spots.join("; and "));
                let pid = Some(self.process.pid());
                records.push(Record::Gap(Gap::new(GapCause::BlindSpot, pid, text)));
            }
        }
    }

    /// Adds a `process` record for each runtime whose settings or limits have changed.
    pub fn note_configs(&mut self, configs: &[Reading], records: &mut Vec<Record>) {
        if let Some(reading) = configs.first() {
            self.footprint.heap_bytes = configs.iter().find_map(|it| it.heap_bytes);
            self.footprint.shared = reading.limits.nearest();
        }
        for known in &mut self.announced {
            let reading = Reading::of(configs, &known.language);
            let config = reading.map(|reading| reading.config(&known.config));
            if let Some(config) = config.filter(|config| *config != known.config) {
                known.config = config;
                records.push(Record::Reconfigured(TracedProcess {
                    time_ns: Some(clock::now()),
                    cpu_ns: None,
                    reconfigured: Some(true),
                    ..known.clone()
                }));
            }
        }
    }

    pub fn usage(&mut self, time: u64) -> Usage {
        let cpu_ns = self.cpu_time.read(&self.process);
        let rss_bytes = self.footprint.rss_bytes(&self.process);
        Usage {
            pid: self.process.pid(),
            time_ns: Some(time),
            cpu_ns,
            rss_bytes,
            ..Usage::default()
        }
    }

    /// A debugger saves the byte that its breakpoint replaces, and writes it back later. If that
    /// byte was a uprobe's breakpoint, and ugc has removed the uprobe since, the process gets a
    /// `SIGTRAP`.
    pub fn warn_of_debugger(&self) {
        if let Some(debugger) = self.process.debugger() {
            diagnostics::warn_once(format!(
                "a debugger (PID {debugger}) is attached to process {}: delete its breakpoints in \
                 the collector before ugc ends, or the process may die of SIGTRAP",
                self.process.pid()
            ));
        }
    }
}
