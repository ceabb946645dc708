//! `--requests`: chooses the pauses and stalls that count, and writes the answer.

use std::ops::Range;

use super::{
    grid::{self, known, paragraph},
    json,
    row_filter::RowFilter,
    settings::{Format, Settings},
};
use crate::{
    analysis::{
        directory::Directory,
        requests::{self, Answer, Request, Standstills, TooCoarse},
        units::{count, percent, time},
    },
    record::Record,
    sys::text::word,
};

pub struct Requests {
    settings: Settings,
    directory: Directory,
    row_filter: RowFilter,
    standstills: Standstills,
}

impl Requests {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            directory: Directory::new(&settings.meanings),
            row_filter: RowFilter::new(settings),
            standstills: Standstills::default(),
        }
    }

    pub fn record(&mut self, record: &Record) {
        self.directory.note(record);
        self.row_filter.note(record);
        self.standstills.note(record);
        if let Record::Span(span) = record
            && span.blocks_program()
            && self.settings.asks_for(record)
            && self.row_filter.admits(record, &self.directory)
        {
            self.standstills.add(span, &self.directory);
        }
    }

    /// Encodes the result of [`requests::answer`].
    pub fn answer(
        self,
        requests: Vec<Request>,
        traced: Range<u64>,
        outside: u64,
    ) -> Result<Vec<u8>, TooCoarse> {
        self.row_filter.finish();
        let services = Vec::from_iter(self.standstills.services().iter().map(|name| word(name)));
        if services.len() > 1 {
            log::warn!(
                "the pauses of several services count, such as {}: choose the one that served the \
                 requests, with --match",
                services.join(", ")
            );
        }
        let answer =
            requests::answer(self.standstills, requests, traced, outside, self.settings.minimum)?;
        let mut out = Vec::new();
        match self.settings.format {
            Format::Json => json::line(&answer, &mut out),
            _ => out.extend(render(&answer, self.settings.minimum.is_some()).as_bytes()),
        }
        Ok(out)
    }
}

fn render(answer: &Answer, has_minimum: bool) -> String {
    let row = |name: &str, all: u64, in_pause: u64, share| {
        vec![name.into(), all.to_string(), in_pause.to_string(), known(share, percent)]
    };
    let rows = [
        row("slow", answer.slow, answer.slow_in_pause, answer.slow_in_pause_fraction),
        row(
            "fast",
            answer.count - answer.slow,
            answer.fast_in_pause,
            answer.fast_in_pause_fraction,
        ),
    ];
    let met = match answer.time_uncertainty_ns {
        0 => "IN A PAUSE OR STALL",
        _ => "NEAR A PAUSE OR STALL",
    };
    let table = grid::new(&["REQUESTS", "COUNT", met, "SHARE"], rows);
    let mut notes = match has_minimum {
        true => format!("Slow is at least {}.", time(answer.slow_from_ns)),
        false => format!("Slow is over {}, the 99th percentile.", time(answer.slow_from_ns - 1)),
    };
    if answer.outside > 0 {
        notes +=
            &format!(" Requests outside the replayed period, and ignored: {}.", answer.outside);
    }
    let (verdict, notes) = (paragraph("", &answer.text), paragraph("", &notes));
    let title = count(answer.count, "request");
    format!("Of {title}\n\n{verdict}\n{}\n{notes}", grid::aligned(&table, &[0]))
}
