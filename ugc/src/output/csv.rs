//! CSV: a row for each collection, with the columns named as in JSON.

use std::borrow::Cow;

use super::{Encoder, Settings};
use crate::{
    analysis::units,
    record::{Fact, Record, Scalar, Shown, Span, WallClock},
    sys::text::printable,
};

/// Makes a cell from a collection and the description of one of its rows.
type Cell = fn(&Span, &str) -> String;

/// The columns that every collection fills. The facts follow them.
const FIRST_COLUMNS: [(&str, Cell); 9] = [
    ("start_ns", |c, _| c.start_ns.to_string()),
    ("duration_ns", |c, _| c.duration_ns.to_string()),
    ("pid", |c, _| c.pid.to_string()),
    ("tid", |c, _| c.tid.to_string()),
    ("comm", |c, _| text(&c.comm)),
    ("language", |c, _| text(&c.language)),
    ("pause", |c, _| c.pause.to_string()),
    ("name", |c, _| text(&c.name)),
    ("description", |_, description| text(description)),
];

fn fact_columns(settings: &Settings) -> Vec<Fact> {
    let has_column = |fact: &Fact| {
        fact.shown().has_column() || (settings.stacks && fact.shown() == Shown::WithStack)
    };
    Fact::ALL.iter().copied().filter(has_column).collect()
}

fn fact_cell(value: Option<Scalar>) -> String {
    match value {
        Some(Scalar::Text(words)) => text(words),
        Some(Scalar::Integer(number)) => number.to_string(),
        Some(Scalar::Fraction(number)) => number.to_string(),
        None => String::new(),
    }
}

/// Escapes text for a cell. A spreadsheet evaluates a cell that starts like a formula, unless an
/// apostrophe comes first.
fn text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(text))
}

pub struct Csv {
    facts: Vec<Fact>,
    needs_header: bool,
    timestamps: bool,
    clock: WallClock,
}

impl Csv {
    pub fn new(settings: &Settings) -> Self {
        Self {
            facts: fact_columns(settings),
            needs_header: !settings.quiet,
            timestamps: settings.timestamps,
            clock: WallClock::default(),
        }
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
        if self.timestamps {
            self.clock.note(record);
        }
    }

    fn span(&mut self, span: &Span, rows: &[Cow<str>], out: &mut Vec<u8>) {
        self.flush(out);
        let time = units::timestamp(&self.clock, span.start_ns).unwrap_or_default();
        for description in rows {
            let first = FIRST_COLUMNS.iter().map(|(_, cell)| cell(span, description));
            let facts = self.facts.iter().map(|fact| fact_cell(fact.of(&span.facts)));
            self.write(first.chain(facts).map(Cow::Owned), &time, out);
        }
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        if std::mem::take(&mut self.needs_header) {
            let first = FIRST_COLUMNS.iter().map(|&(name, _)| name);
            self.write(
                first.chain(self.facts.iter().map(|fact| fact.name())).map(Cow::Borrowed),
                "time",
                out,
            );
        }
    }
}
