//! CSV: a row for each collection, with the columns named as in JSON.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{Encoder, Settings, units};
use crate::{
    record::{Collection, Record},
    text::printable,
};

type Cell = fn(&Collection) -> Option<String>;

fn number(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

/// A spreadsheet runs a cell that starts like a formula.
fn text(text: &str) -> Option<String> {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    Some(format!("{}{}", if is_formula { "'" } else { "" }, printable(text)))
}

/// Scripts count on the order, so new columns go last.
const COLUMNS: [(&str, Cell); 29] = [
    ("start_ns", |c| number(Some(c.start_ns))),
    ("duration_ns", |c| number(Some(c.duration_ns))),
    ("pid", |c| number(Some(c.pid))),
    ("tid", |c| number(Some(c.tid))),
    ("comm", |c| text(&c.comm)),
    ("language", |c| text(&c.language)),
    ("pause", |c| number(Some(c.pause))),
    ("name", |c| text(&c.name)),
    ("description", |_| None),
    ("kind", |c| Some(c.kind?.name().into())),
    ("generation", |c| number(c.generation)),
    ("reason", |c| text(c.reason.as_ref()?)),
    ("cycle", |c| number(c.cycle)),
    ("collected_objects", |c| number(c.collected_objects)),
    ("heap_before_bytes", |c| number(c.heap_before_bytes)),
    ("heap_after_bytes", |c| number(c.heap_after_bytes)),
    ("total_bytes", |c| number(c.total_bytes)),
    ("total_after_bytes", |c| number(c.total_after_bytes)),
    ("nursery_bytes", |c| number(c.nursery_bytes)),
    ("nursery_used_bytes", |c| number(c.nursery_used_bytes)),
    ("promoted_bytes", |c| number(c.promoted_bytes)),
    ("promotion_rate", |c| number(c.promotion_rate)),
    ("cpu_ns", |c| number(c.cpu_ns)),
    ("runqueue_ns", |c| number(c.runqueue_ns)),
    ("throttled_ns", |c| number(c.throttled_ns)),
    ("blocked_ns", |c| number(c.blocked_ns)),
    ("major_faults", |c| number(c.major_faults)),
    ("safepoint_ns", |c| number(c.safepoint_ns)),
    ("bottleneck", |c| Some(c.bottleneck?.name().into())),
];

pub struct Csv {
    needs_header: bool,
    timestamps: bool,
    epoch: Option<Timestamp>,
}

impl Csv {
    pub fn new(settings: &Settings) -> Self {
        Self { needs_header: !settings.quiet, timestamps: settings.timestamps, epoch: None }
    }

    fn write<'a>(&self, cells: impl Iterator<Item = Cow<'a, str>>, time: &str, out: &mut Vec<u8>) {
        let cells: Vec<Cow<str>> = cells.collect();
        let cells = cells.iter().map(|cell| &**cell).chain(self.timestamps.then_some(time));
        let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(out);
        writer.write_record(cells).expect("memory takes all that is written");
    }
}

impl Encoder for Csv {
    fn note(&mut self, record: &Record, _: &mut Vec<u8>) {
        if let Record::Start(start) = record {
            self.epoch = start.time;
        }
    }

    fn collection(&mut self, collection: &Collection, rows: &[Cow<str>], out: &mut Vec<u8>) {
        self.flush(out);
        let time = units::wall_clock(self.epoch.filter(|_| self.timestamps), collection.start_ns)
            .unwrap_or_default();
        for description in rows {
            let cell = |(name, cell): &(&str, Cell)| {
                if *name == "description" { text(description) } else { cell(collection) }
            };
            self.write(
                COLUMNS.iter().map(|column| cell(column).unwrap_or_default().into()),
                &time,
                out,
            );
        }
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        if std::mem::take(&mut self.needs_header) {
            self.write(COLUMNS.iter().map(|&(name, _)| name.into()), "time", out);
        }
    }
}
