//! What to make of the records.

use std::{borrow::Cow, net::SocketAddr, path::PathBuf, time::Duration};

use clap::ValueEnum;

use super::condition::Condition;
use crate::{
    analysis::{By, summary},
    record::{Class, Record, Span, StallKind},
    sys::invoker::Invoker,
    tuning::MeaningsByLanguage,
};

/// The shortest stall that gets a row, unless `-M` says otherwise. Shorter ones surround every pause
/// of a JVM, and would bury the collections.
const MINIMUM_STALL: Duration = Duration::from_millis(10);

#[derive(Clone, Default)]
pub struct Settings {
    pub origin: Origin,
    /// The file or folder from which these records can be replayed, if there is one.
    pub recording: Option<PathBuf>,
    pub format: Format,
    /// `None` is stdout.
    pub file: Option<PathBuf>,
    /// The user with whose rights `file` is opened, if not ugc's own.
    pub owner: Option<Invoker>,
    pub milliseconds: bool,
    pub minimum: Option<Duration>,
    pub filter: Option<String>,
    pub conditions: Vec<Condition>,
    pub count: Option<u64>,
    pub quiet: bool,
    pub timestamps: bool,
    pub details: bool,
    pub why: bool,
    pub stacks: bool,
    pub explicit_only: bool,
    pub rows: Option<Rows>,
    pub concurrent: bool,
    /// Whether even short stalls get rows.
    pub stalls: bool,
    pub all_stops: bool,
    pub hide_rows: bool,
    pub summary: bool,
    /// Whether a summary as text leaves out its tables.
    pub brief: bool,
    pub by: By,
    pub histogram: bool,
    pub interval: Option<Duration>,
    pub top: bool,
    pub listen: Option<SocketAddr>,
    /// The folder of the history, and the most bytes that it may take.
    pub history: Option<(PathBuf, u64)>,
    pub meanings: MeaningsByLanguage,
}

/// Where the records come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Processes,
    /// A command that ugc has started, and that has the keyboard.
    Command,
    Recording,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Trace,
    Html,
    Folded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Rows {
    Pool,
    Pause,
}

impl Format {
    /// Whether the format has a line for each row. The others hold every record, or none.
    pub fn has_rows(self) -> bool {
        matches!(self, Self::Text | Self::Csv | Self::Folded)
    }
}

impl Settings {
    /// False for the spans that a recording may hold, but that count only with an option.
    pub fn asks_for(&self, record: &Record) -> bool {
        match record {
            Record::Span(span) | Record::Totals(span) => match span.stall_kind() {
                Some(StallKind::Stop) => self.all_stops,
                _ => self.concurrent || !span.is_concurrent_work(),
            },
            _ => true,
        }
    }

    /// `record` as the outputs take it. Concurrent work is a collection only with `--concurrent`.
    /// Without that it is a `cycle` if it has the heap's sizes, which verdicts need.
    pub fn view_of<'a>(&self, record: &'a Record) -> Option<Cow<'a, Record>> {
        let as_class = |class, span: &Span| Cow::Owned(Span { class, ..span.clone() }.into());
        match record {
            Record::Span(span) | Record::Totals(span) if span.is_concurrent_work() => {
                let class = if self.concurrent { Class::Collection } else { Class::Cycle };
                let is_wanted = self.concurrent || span.facts.heap_after_bytes.is_some();
                is_wanted.then(|| as_class(class, span))
            }
            _ => self.asks_for(record).then_some(Cow::Borrowed(record)),
        }
    }

    /// Whether verdicts are drawn from the records, now or in a replay, or by whoever scrapes them.
    pub fn needs_evidence(&self) -> bool {
        self.summary
            || self.format == Format::Json
            || self.listen.is_some()
            || self.history.is_some()
    }

    /// Whether `stall` gets a row, if it passes the filters. The width of a flame graph is the time in
    /// pauses, so that has stalls only on request.
    pub fn has_row_for(&self, stall: &Span) -> bool {
        let is_long =
            Duration::from_nanos(stall.longest_ns()) >= self.minimum.unwrap_or(MINIMUM_STALL);
        stall.is_stall()
            && (self.stalls || (is_long && matches!(self.format, Format::Text | Format::Csv)))
    }

    pub fn of_summaries(&self) -> summary::Settings {
        summary::Settings {
            by: self.by,
            interval_ns: self.interval.map(|interval| interval.as_nanos() as u64),
            has_histogram: self.histogram || self.format == Format::Html,
            explicit_only: self.explicit_only,
            is_dated: self.timestamps,
            is_replay: self.origin == Origin::Recording,
            // In JSON a process's summary comes with its exit.
            gathers: self.by == By::Service || self.format != Format::Json,
        }
    }

    /// Whether the rows or records leave some collections out.
    pub fn is_filtered(&self) -> bool {
        self.minimum.is_some_and(|minimum| !minimum.is_zero())
            || self.filter.is_some()
            || !self.conditions.is_empty()
            || self.explicit_only
            || self.hide_rows
    }

    /// Whether a JVM's pause gets one row, or one for each memory pool as in BCC's `ugc`. `is_wide`
    /// says whether rows may come from more than one process.
    pub fn rows(&self, is_wide: bool) -> Rows {
        let is_classic =
            self.format == Format::Text && !is_wide && !self.stacks && !self.explicit_only;
        self.rows.unwrap_or(if is_classic { Rows::Pool } else { Rows::Pause })
    }
}
