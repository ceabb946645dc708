//! The report as one page of HTML that needs no other file.
//!
//! The page is a fixed script, and one block of JSON that the script draws. Text from a target is
//! only ever in that block, and the script sets it only as text.

mod timeline;
mod worst;

use std::{borrow::Cow, collections::HashMap};

use serde_json::{Value, json};

use self::{timeline::Timeline, worst::Worst};
use super::{
    By, Encoder, Settings,
    directory::{ByRuntime, Directory, Group, Service, full_name, runtimes_in},
    json, put, summary,
};
use crate::{
    record::{Collection, KindSummary, Record, Summary, TriggerSummary, WallClock},
    sys::text::printable,
};

/// With the scripts, this keeps the page under 5 MB.
const MAX_DATA_BYTES: usize = 4_500_000;
/// The page shows this many of the worst services, and the costliest kinds of each.
const MAX_SERVICES: usize = 100;
const MAX_KINDS: usize = 12;
const MAX_TEXT_CHARACTERS: usize = 200;
/// Bounds memory: beyond this many timelines, a new one replaces that of the service which has lost
/// the least time.
const MAX_TIMELINES: usize = 512;
/// The points of one series. The more timelines there are, the fewer each keeps.
const MAX_POINTS: usize = 8192;
const MIN_POINTS: usize = 128;
const POINTS_FOR_ALL: usize = 1 << 16;

pub struct Page {
    by: By,
    clock: WallClock,
    /// The group of each runtime in each process that has not exited.
    groups: ByRuntime<Group>,
    timelines: HashMap<Group, Timeline>,
    worst: Worst,
    /// Worst first.
    summaries: Vec<Summary>,
    omitted: usize,
    has_opened: bool,
}

/// Text from a target, as the page shows it.
fn shown(text: &str) -> String {
    printable(text).chars().take(MAX_TEXT_CHARACTERS).collect()
}

impl Page {
    pub fn new(settings: &Settings) -> Self {
        Self {
            by: settings.by,
            clock: WallClock::default(),
            groups: ByRuntime::new(),
            timelines: HashMap::new(),
            worst: Worst::default(),
            summaries: Vec::new(),
            omitted: 0,
            has_opened: false,
        }
    }

    fn add(timelines: &mut HashMap<Group, Timeline>, group: &Group, record: &Record) {
        let limit = (POINTS_FOR_ALL / timelines.len().max(1)).clamp(MIN_POINTS, MAX_POINTS);
        if let Some(timeline) = timelines.get_mut(group) {
            return timeline.add(record, limit);
        }
        if timelines.len() >= MAX_TIMELINES {
            let least = timelines.iter().min_by_key(|(_, timeline)| timeline.lost_ns());
            least.map(|(group, _)| group.clone()).map(|group| timelines.remove(&group));
        }
        timelines.entry(group.clone()).or_default().add(record, limit);
    }

    fn group_of(&self, summary: &Summary) -> Group {
        let service = || Service {
            name: summary.service_name().into(),
            pod_namespace: summary.pod_namespace.clone(),
        };
        Group::new(self.by, summary.pid.unwrap_or(0), service, &summary.language)
    }

    /// The page's data as JSON. The charts are thinned until it fits in [`MAX_DATA_BYTES`].
    fn data(&mut self) -> Vec<u8> {
        let mut limit = MAX_POINTS;
        loop {
            let services = self.summaries.iter().map(|summary| {
                let timeline = self.timelines.get(&self.group_of(summary));
                section(summary, timeline.unwrap_or(&Timeline::default()))
            });
            let steps =
                self.clock.steps().map(|it| (it.time_ns, it.time.as_microsecond() as f64 / 1e3));
            let data = json!({
                "clock": Vec::from_iter(steps),
                "version": env!("CARGO_PKG_VERSION"),
                "omitted": self.omitted,
                "services": Vec::from_iter(services),
                "worst": self.worst.describe(|group| {
                    self.summaries.iter().position(|summary| self.group_of(summary) == *group)
                }),
            });
            let mut bytes = Vec::new();
            json::write(&data, &mut bytes);
            // Escape every `<`, so that no text in the data can close the `<script>` element.
            let bytes = Vec::from_iter(bytes.split(|&byte| byte == b'<')).join(&br"\u003c"[..]);
            if bytes.len() <= MAX_DATA_BYTES || limit == 2 {
                return bytes;
            }
            limit /= 2;
            self.timelines.values_mut().for_each(|timeline| timeline.thin_to(limit));
        }
    }
}

/// A frame ends with what matters most, its file and line. So a long one loses its middle.
fn shown_frame(frame: &str) -> String {
    const KEPT_AT_EACH_END: usize = 100;
    let all = Vec::from_iter(printable(frame).chars());
    match all.len().checked_sub(KEPT_AT_EACH_END).filter(|&rest| rest > KEPT_AT_EACH_END) {
        Some(rest) => all[..KEPT_AT_EACH_END].iter().chain(&['…']).chain(&all[rest..]).collect(),
        None => all.into_iter().collect(),
    }
}

fn section(s: &Summary, timeline: &Timeline) -> Value {
    let costliest = |kinds: &[KindSummary], note: fn(&KindSummary) -> &'static str| {
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_by_key(|kind| std::cmp::Reverse(kind.total_ns));
        let renamed = |&kind: &&KindSummary| KindSummary {
            name: shown(&kind.name) + note(kind),
            ..kind.clone()
        };
        Vec::from_iter(kinds.iter().take(MAX_KINDS).map(renamed))
    };
    let summary = Summary {
        comm: shown(&s.comm).into(),
        language: shown(&s.language).into(),
        service: Some(shown(&full_name(s.service_name(), s.pod_namespace.as_deref())).into()),
        pod_namespace: None,
        kinds: costliest(&s.kinds, |kind| if kind.pause { "" } else { " (no pause)" }),
        stalls: costliest(
            &s.stalls,
            |kind| if kind.pause { " stall" } else { " stall (one thread)" },
        ),
        triggers: Vec::from_iter(
            s.triggers.iter().map(|it| TriggerSummary { at: shown_frame(&it.at), ..it.clone() }),
        ),
        transitions: Vec::new(),
        pools: Vec::new(),
        ..s.clone()
    };
    json!({"summary": summary, "longest_ns": s.longest_stop_ns(), "timeline": timeline.describe()})
}

impl Encoder for Page {
    fn note(&mut self, record: &Record, _: &mut Vec<u8>) {
        self.clock.note(record);
    }

    fn observe(&mut self, record: &Record, directory: &Directory, _: &mut Vec<u8>) {
        let Some(pid) = record.pid() else { return };
        if let Some((_, comm, language)) = record.owner() {
            let service = || directory.service(pid, comm);
            let key = (pid, language.clone());
            // The process may have gone on to run another service.
            if let Record::Process(_) = record {
                self.groups.remove(&key);
            }
            let group = self.groups.entry(key);
            let group = group.or_insert_with(|| Group::new(self.by, pid, service, language));
            self.worst.add(record, group, service);
            return Self::add(&mut self.timelines, group, record);
        }
        for group in runtimes_in(&mut self.groups, pid) {
            Self::add(&mut self.timelines, group, record);
        }
        if let Record::Exit(_) = record {
            self.groups.retain(|(other, _), _| *other != pid);
        }
    }

    fn collection(&mut self, _: &Collection, _: &[Cow<str>], _: &mut Vec<u8>) {}

    fn summaries(&mut self, batch: &[Summary], _: &mut Vec<u8>) -> bool {
        self.summaries.extend_from_slice(batch);
        summary::rank(&mut self.summaries);
        self.omitted += self.summaries.drain(MAX_SERVICES.min(self.summaries.len())..).count();
        true
    }

    /// As in every format, the first line tells a script that the probes are live.
    fn flush(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_opened, true) {
            out.extend(b"<!doctype html>\n");
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        self.flush(out);
        put(
            out,
            format_args!(
                include_str!("page.html"),
                licence = include_str!("vendor/LICENSE"),
                styles = concat!(include_str!("vendor/uPlot.min.css"), include_str!("page.css")),
                data = String::from_utf8_lossy(&self.data()),
                library = include_str!("vendor/uPlot.iife.min.js"),
                script = concat!(
                    include_str!("format.js"),
                    include_str!("charts.js"),
                    include_str!("page.js")
                ),
            ),
        );
    }
}
