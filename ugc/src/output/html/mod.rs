//! The report as one page of HTML that needs no other file.
//!
//! The page is a fixed script, and one block of JSON that the script draws. Text from a target is
//! only ever in that block, and the script sets it only as text.

mod findings;
mod text;
mod timeline;
mod worst;

use std::{
    borrow::Cow,
    path::{self, Path},
};

use serde_json::{Value, json};

use self::text::{shown, shown_frame};
use super::{
    encoder::{Encoder, put},
    json,
    settings::{Origin, Settings},
    summary::OF_SEVERAL,
};
use crate::{
    analysis::{
        By,
        directory::Directory,
        group::Service,
        report::{Report, Timeline},
        units::time_range,
    },
    record::{
        Config, Finding, KindSummary, Limit, ReasonSummary, Record, Span, Summary, TriggerSummary,
        WallClock,
    },
    sys::text::is_unsafe,
};

/// With the scripts, this keeps the page under 5 MB.
const MAX_DATA_BYTES: usize = 4_500_000;
/// The page shows this many of the costliest kinds of each service.
const MAX_KINDS: usize = 12;
/// More than any runtime has.
const MAX_SETTINGS: usize = 64;

pub struct Page {
    clock: WallClock,
    report: Report,
    /// The `Source` of page.d.ts.
    source: Value,
    has_opened: bool,
}

impl Page {
    pub fn new(settings: &Settings) -> Self {
        // The page offers a command with this path, so it must survive being shown and copied.
        let history = settings.history.as_ref().and_then(|(it, _)| path::absolute(it).ok());
        let path = settings.recording.as_deref().or(history.as_deref()).and_then(Path::to_str);
        let source = json!({
            "path": path.filter(|path| !path.contains(is_unsafe)),
            "is_live": settings.origin != Origin::Recording,
            "is_by_process": settings.by == By::Process,
        });
        let report = Report::new(settings.by);
        Self { clock: WallClock::default(), report, source, has_opened: false }
    }

    /// The page's data as JSON. The charts are thinned until it fits in [`MAX_DATA_BYTES`].
    fn data(&mut self) -> Vec<u8> {
        loop {
            let services = self.report.sections().map(|(summary, timeline)| {
                let findings = findings::of_section(summary, self.report.summaries());
                section(summary, findings, timeline.unwrap_or(&Timeline::default()))
            });
            let steps =
                self.clock.steps().map(|it| (it.time_ns, it.time.as_microsecond() as f64 / 1e3));
            let data = json!({
                "clock": Vec::from_iter(steps),
                "version": env!("CARGO_PKG_VERSION"),
                "source": self.source,
                "findings": findings::leading(self.report.summaries()),
                "untraced": Vec::from_iter(self.report.untraced.iter().map(timeline::stretch)),
                "of_several": OF_SEVERAL,
                "omitted": self.report.omitted,
                "services": Vec::from_iter(services),
                "worst": worst::describe(&self.report),
            });
            let mut bytes = Vec::new();
            json::write(&data, &mut bytes);
            // Escape every `<`, so that no text in the data can close the `<script>` element.
            let bytes = Vec::from_iter(bytes.split(|&byte| byte == b'<')).join(&br"\u003c"[..]);
            if bytes.len() <= MAX_DATA_BYTES || !self.report.halve_points() {
                return bytes;
            }
        }
    }
}

fn section(s: &Summary, findings: Vec<Finding>, timeline: &Timeline) -> Value {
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
        service: shown(&Service::of(s).full_name()).into(),
        pod_namespace: None,
        findings,
        kinds: costliest(&s.kinds, |kind| if kind.pause { "" } else { " (no pause)" }),
        stalls: costliest(
            &s.stalls,
            |kind| if kind.pause { " stall" } else { " stall (one thread)" },
        ),
        triggers: Vec::from_iter(
            s.triggers.iter().map(|it| TriggerSummary { at: shown_frame(&it.at), ..it.clone() }),
        ),
        reasons: Vec::from_iter(s.reasons.iter().take(MAX_KINDS).map(|it| ReasonSummary {
            reason: shown(&it.reason),
            name: shown(&it.name),
            ..it.clone()
        })),
        config: Config::default(),
        transitions: Vec::new(),
        pools: Vec::new(),
        ..s.clone()
    };
    let settings = s.config.values().take(MAX_SETTINGS);
    let settings = settings.map(|(name, value)| [shown(&name), shown(&value.to_string())]);
    let of_heap = s.config.heap_limit_bytes.filter(|_| s.limit != Some(Limit::Heap));
    let limits = [s.limit.zip(s.limit_bytes), of_heap.map(|bytes| (Limit::Heap, bytes))];
    let time_left = s.seconds_to_limit_range.map(|range| time_range(range.map(|it| it as f64)));
    json!({
        "summary": summary,
        "has_alarm": s.has_alarm(),
        "limits": Vec::from_iter(limits.into_iter().flatten()),
        "time_left": time_left.map(|range| format!("reached in {range}")),
        "settings": Vec::from_iter(settings),
        "longest_ns": s.longest_stop_ns(),
        "timeline": timeline::describe(timeline),
    })
}

impl Encoder for Page {
    fn note(&mut self, record: &Record, _: &mut Vec<u8>) {
        self.clock.note(record);
    }

    fn observe(&mut self, record: &Record, directory: &Directory, _: &mut Vec<u8>) {
        self.report.record(record, directory);
    }

    fn span(&mut self, _: &Span, _: &[Cow<str>], _: &mut Vec<u8>) {}

    fn summaries(&mut self, batch: &[Summary], _: &mut Vec<u8>) -> bool {
        self.report.add_summaries(batch);
        true
    }

    /// As in every format, the first line tells a script that the probes are live.
    fn flush(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_opened, true) {
            out.extend(b"<!doctype html>\n");
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        for bound in self.report.reached() {
            log::warn!("{bound}");
        }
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
                    include_str!("period.js"),
                    include_str!("stops.js"),
                    include_str!("plot.js"),
                    include_str!("input.js"),
                    include_str!("charts.js"),
                    include_str!("heap.js"),
                    include_str!("tables.js"),
                    include_str!("service.js"),
                    include_str!("page.js")
                ),
            ),
        );
    }
}
