//! The formats and the sinks. They show records, and the values that `analysis` makes of those.
//!
//! There are three sinks: the stream of rows, the metrics, and the full-screen view. Giving one a
//! record only changes memory. Each has a thread of its own for its reader, so none delays another.

mod chrome;
pub mod compare;
mod condition;
mod csv;
mod destination;
mod encoder;
mod folded;
mod grid;
mod html;
pub mod json;
mod metrics;
mod out_of_memory;
mod outlet;
pub mod requests;
mod row_filter;
mod rows;
mod settings;
mod stream;
mod summary;
mod table;
mod top;
mod unended;

use std::{mem, sync::Arc, time::Duration};

use anyhow::Result;

pub use self::{
    condition::Condition,
    destination::Destination,
    outlet::Outlet,
    settings::{Format, Origin, Rows, Settings},
};
use self::{
    encoder::Encoder, metrics::Metrics, row_filter::RowFilter, rows::Selector, stream::RowStream,
    top::Top, unended::UnendedWarnings,
};
use crate::{
    analysis::{
        By,
        directory::Directory,
        summary::{Batch, Summaries},
    },
    record::{Class, Gap, Record, Span, Start, units},
    sys::diagnostics,
};

/// Hands each record to the outputs that the user has asked for.
pub struct Report {
    settings: Settings,
    directory: Directory,
    selector: Selector,
    row_filter: RowFilter,
    stream: RowStream,
    unended: UnendedWarnings,
    summaries: Option<Summaries>,
    metrics: Option<Metrics>,
    top: Option<Top>,
    shown: u64,
    lost: u64,
    /// The longest span that might have been shown, had it not been thinned.
    longest_without_row: Option<u64>,
    has_summarised: bool,
}

impl Report {
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut settings = settings.clone();
        if settings.top && settings.file.is_none() {
            (settings.format, settings.hide_rows, settings.interval) = (Format::Text, true, None);
            settings.quiet = true;
        }
        let encoder: Box<dyn Encoder> = match settings.format {
            Format::Text => Box::new(table::Table::new(&settings)),
            Format::Json => Box::new(json::JsonLines),
            Format::Csv => Box::new(csv::Csv::new(&settings)),
            Format::Trace => Box::new(chrome::TraceEvents::default()),
            Format::Html => Box::new(html::Page::new(&settings)),
            Format::Folded => Box::new(folded::Folded::default()),
        };
        Ok(Self {
            directory: Directory::new(&settings.meanings),
            selector: Selector::new(&settings),
            row_filter: RowFilter::new(&settings),
            stream: RowStream::new(encoder, settings.origin != Origin::Recording),
            unended: UnendedWarnings::new(&settings),
            summaries: settings.summary.then(|| Summaries::new(settings.of_summaries())),
            metrics: settings
                .listen
                .map(|address| Metrics::serve(address, &settings))
                .transpose()?,
            top: settings.top.then(|| Top::new(settings.origin != Origin::Command, settings.by)),
            shown: 0,
            lost: 0,
            longest_without_row: None,
            has_summarised: false,
            settings,
        })
    }

    pub fn record(&mut self, record: &Record) {
        let is_too_many = matches!(record, Record::Span(_)) && self.has_shown_enough();
        let Some(record) = self.settings.view_of(record).filter(|_| !is_too_many) else { return };
        let record = &*record;
        out_of_memory::warn_of_death(record, &self.directory);
        self.directory.note(record);
        let mut summaries = match &mut self.summaries {
            Some(summaries) => summaries.record(record, &self.directory),
            None => Vec::new(),
        };
        // A summary follows the `usage` or `exit` that ends it, and precedes any later record.
        if !matches!(record, Record::Exit(_) | Record::Usage(_)) {
            self.write_summaries(&mem::take(&mut summaries));
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.record(record, &self.directory);
        }
        if let Some(top) = &mut self.top {
            top.record(record, &self.directory);
        }

        self.unended.record(record);
        self.row_filter.note(record);
        self.selector.note(record);
        match record {
            Record::Span(span) if span.has_ended() => self.write_span(record, span),
            Record::Span(_) if !self.meets_conditions(record) => {}
            Record::Totals(totals) => self.write_totals(totals),
            Record::Tick(_) => {}
            Record::Start(start) if self.settings.is_filtered() => {
                self.stream.note(&Record::Start(Start { filtered: Some(true), ..start.clone() }));
            }
            _ => self.stream.note(record),
        }
        self.stream.observe(record, &self.directory);
        if let Record::Lost(lost) = record {
            self.lost = self.lost.saturating_add(lost.count);
            log::warn!(
                "lost {} events ({} in all) because ugc could not keep up: collections are missing \
                 here",
                lost.count,
                self.lost
            );
        }
        if let Record::Gap(gap @ Gap { start_ns: Some(_), .. }) = record {
            log::warn!("{}", gap.text);
        }
        self.write_summaries(&summaries);
    }

    /// Totals fit only the formats that add up, and no filter can tell which of their spans to count.
    fn write_totals(&mut self, totals: &Span) {
        let settings = &self.settings;
        let has_row = totals.is_collection() || settings.has_row_for(totals);
        let is_long_enough = Some(Duration::from_nanos(totals.longest_ns())) >= settings.minimum;
        match settings.format {
            Format::Json if !settings.is_filtered() => self.stream.span(totals, &[]),
            _ if !has_row || !is_long_enough || settings.hide_rows => {}
            Format::Folded if !settings.is_filtered() => {
                let renamed =
                    self.name_in_table(totals).map(|comm| Span { comm, ..totals.clone() });
                self.stream.span(renamed.as_ref().unwrap_or(totals), &[]);
            }
            _ => self.longest_without_row = self.longest_without_row.max(Some(totals.longest_ns())),
        }
    }

    fn meets_conditions(&mut self, record: &Record) -> bool {
        self.row_filter.admits(record, &self.directory)
    }

    /// What the COMM column, or the root of a flame graph, shows in place of the process's name.
    fn name_in_table(&self, row: &Span) -> Option<Arc<str>> {
        let shows_service = self.settings.by == By::Service
            && matches!(self.settings.format, Format::Text | Format::Folded);
        shows_service.then(|| self.directory.service(row.pid, &row.comm).name)
    }

    fn write_span(&mut self, record: &Record, span: &Span) {
        // Rows that are hidden still count for `-n`, and show whether `--where` can choose any.
        let Settings { hide_rows, count, conditions, .. } = &self.settings;
        if *hide_rows && count.is_none() && conditions.is_empty() {
            return;
        }
        let has_row = span.is_collection() || self.settings.has_row_for(span);
        let is_only_evidence = span.class == Class::Cycle && self.settings.format != Format::Json;
        if is_only_evidence || (!has_row && self.settings.format.has_rows()) {
            return;
        }
        let rows = self.selector.rows(span, &self.directory);
        if rows.is_empty() || !self.meets_conditions(record) {
            return;
        }
        self.shown += u64::from(has_row);
        if !self.settings.hide_rows {
            let renamed = self.name_in_table(span).map(|comm| Span { comm, ..span.clone() });
            self.stream.span(renamed.as_ref().unwrap_or(span), &rows);
        }
    }

    fn write_summaries(&mut self, batches: &[Batch]) {
        for batch in batches {
            self.has_summarised = true;
            if !self.stream.summaries(batch) {
                diagnostics::write(&summary::render(batch, self.settings.brief));
            }
        }
    }

    /// Whether the user has seen all that they asked for.
    pub fn is_satisfied(&self) -> bool {
        self.has_shown_enough() || self.was_quit()
    }

    /// Whether the metrics count a death that a scrape may not have seen yet.
    pub fn awaits_scrape(&self) -> bool {
        self.metrics.as_ref().is_some_and(Metrics::has_news_of_death)
    }

    pub fn was_quit(&self) -> bool {
        self.top.as_ref().is_some_and(Top::was_quit)
    }

    pub fn discard_summaries(&mut self) {
        self.summaries = None;
    }

    fn has_shown_enough(&self) -> bool {
        self.settings.count.is_some_and(|count| self.shown >= count)
    }

    /// Updates what depends on the time: the metrics' gauge, and the full-screen view.
    pub fn refresh(&mut self, now_ns: u64) -> Result<()> {
        if let Some(metrics) = &mut self.metrics {
            metrics.refresh(now_ns);
        }
        self.top.as_mut().map_or(Ok(()), |top| top.refresh(now_ns))
    }

    pub fn finish(&mut self) {
        self.top = None;
        self.row_filter.finish();
        if let Some(longest) = self.longest_without_row.map(units::time) {
            log::warn!(
                "the history has thinned pauses or stalls of up to {longest} to totals, so not all \
                 are shown. A summary counts them"
            );
        }
        if let Some(summaries) = self.summaries.take() {
            self.write_summaries(&summaries.finish());
            if !self.has_summarised {
                log::warn!("no process was traced, so there is nothing to summarise");
            }
        }
        self.stream.finish();
    }

    /// Text would tear the full-screen view, so it waits for the end.
    fn is_holding_output(&self) -> bool {
        self.top.is_some() && self.settings.file.is_none()
    }

    /// How much [`Self::take_output`] has to give.
    pub fn buffered_bytes(&self) -> usize {
        if self.is_holding_output() { 0 } else { self.stream.buffered_bytes() }
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        if self.is_holding_output() { Vec::new() } else { self.stream.take() }
    }

    /// Tells the stream how much of the output from [`Self::take_output`] is still unwritten.
    pub fn set_backlog(&mut self, bytes: usize) {
        self.stream.set_backlog(bytes);
    }

    /// Whether rows are the only sink. Only then may the trace wait for their reader, because no
    /// other sink would go without records meanwhile.
    pub fn has_only_rows(&self) -> bool {
        self.metrics.is_none() && self.top.is_none() && self.settings.history.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A trace stops reading hits while output is waiting to be taken.
    #[test]
    fn output_that_waits_behind_the_full_screen_view_is_no_backlog() {
        let mut report = Report::new(&Settings { top: true, ..Settings::default() }).unwrap();
        report.stream.encoded.extend(b"a summary");
        assert_eq!((report.buffered_bytes(), report.take_output()), (0, Vec::new()));
        report.finish();
        assert_eq!(report.take_output(), b"a summary");
    }
}
