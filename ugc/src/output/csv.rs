//! CSV: a row for each collection or stall, with the columns named as in JSON.

use std::{borrow::Cow, mem};

use super::{encoder::Encoder, settings::Settings};
use crate::{
    analysis::units,
    record::{Fact, Record, Scalar, Shown, Span, WallClock},
    sys::text::printable,
};

#[derive(Clone, Copy)]
enum Column {
    /// One that every row fills, from its span and its description.
    Fixed(&'static str, fn(&Span, &str) -> String),
    Fact(Fact),
    /// A fact of `--why`, without that option.
    Empty(Fact),
    Time,
}

const FIXED_COLUMNS: [Column; 9] = [
    Column::Fixed("start_ns", |span, _| span.start_ns.to_string()),
    Column::Fixed("duration_ns", |span, _| span.duration_ns.to_string()),
    Column::Fixed("pid", |span, _| span.pid.to_string()),
    Column::Fixed("tid", |span, _| span.tid.to_string()),
    Column::Fixed("comm", |span, _| text(&span.comm)),
    Column::Fixed("language", |span, _| text(&span.language)),
    Column::Fixed("pause", |span, _| (span.is_pause() || span.stops_process()).to_string()),
    Column::Fixed("name", |span, _| text(&span.name)),
    Column::Fixed("description", |_, description| text(description)),
];

/// Every fact that is not a list has a column. Positions are stable under each set of options, so
/// the columns of `--stack` and `-T` come before those of all but the first facts.
fn columns(settings: &Settings) -> Vec<Column> {
    let comes_first = |fact: &Fact| {
        (Fact::Kind..=Fact::Bottleneck).contains(fact)
            || (settings.stacks && matches!(fact, Fact::At | Fact::Thread))
    };
    let facts = Fact::ALL.iter().copied().filter(|fact| fact.domain().is_some());
    let (first, rest): (Vec<_>, Vec<_>) = facts.partition(comes_first);
    let is_shown = |fact: Fact| {
        fact.shown() != Shown::Why || settings.why || (fact == Fact::Cpu && settings.summary)
    };
    let column = |fact| if is_shown(fact) { Column::Fact(fact) } else { Column::Empty(fact) };
    let mut columns = FIXED_COLUMNS.to_vec();
    columns.extend(first.into_iter().map(column));
    columns.extend(settings.timestamps.then_some(Column::Time));
    columns.extend(rest.into_iter().map(column));
    columns
}

impl Column {
    fn name(self) -> &'static str {
        match self {
            Self::Fixed(name, _) => name,
            Self::Fact(fact) | Self::Empty(fact) => fact.name(),
            Self::Time => "time",
        }
    }

    fn cell(self, span: &Span, description: &str, clock: &WallClock) -> String {
        match self {
            Self::Fixed(_, cell) => cell(span, description),
            Self::Fact(fact) => match fact.of(&span.facts) {
                Some(Scalar::Text(words)) => text(words),
                Some(Scalar::Integer(number)) => number.to_string(),
                Some(Scalar::Fraction(number)) => number.to_string(),
                Some(Scalar::Boolean(holds)) => holds.to_string(),
                None => String::new(),
            },
            Self::Empty(_) => String::new(),
            Self::Time => units::timestamp(clock, span.start_ns).unwrap_or_default(),
        }
    }
}

/// Escapes text for a cell. A spreadsheet evaluates a cell that starts like a formula, unless an
/// apostrophe comes first.
fn text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(text))
}

fn write_row(cells: impl Iterator<Item = impl AsRef<[u8]>>, out: &mut Vec<u8>) {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(out);
    writer.write_record(cells).expect("memory takes all that is written");
}

pub struct Csv {
    columns: Vec<Column>,
    needs_header: bool,
    clock: WallClock,
}

impl Csv {
    pub fn new(settings: &Settings) -> Self {
        Self {
            columns: columns(settings),
            needs_header: !settings.quiet,
            clock: WallClock::default(),
        }
    }
}

impl Encoder for Csv {
    fn note(&mut self, record: &Record, _: &mut Vec<u8>) {
        self.clock.note(record);
    }

    fn span(&mut self, span: &Span, rows: &[Cow<str>], out: &mut Vec<u8>) {
        self.flush(out);
        for description in rows {
            write_row(self.columns.iter().map(|it| it.cell(span, description, &self.clock)), out);
        }
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        if mem::take(&mut self.needs_header) {
            write_row(self.columns.iter().map(|column| column.name()), out);
        }
    }
}
