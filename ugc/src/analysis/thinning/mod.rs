//! Makes a recording smaller, and keeps what a summary adds up exact.
//!
//! Time is cut into periods, at round times of day. In each, a process keeps its long spans, and the
//! few short ones that show the extremes. The rest become totals. Readings are merged, and records
//! of events stay. What comes out is again a recording, which can be thinned to longer periods.

mod allowance;
mod grade;
mod numbered;
mod readings;
mod spans;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, mem, ops::Range};

pub use self::grade::Grade;
use self::{allowance::Allowances, numbered::Numbered, readings::Readings, spans::Spans};
use super::{by_runtime::ByRuntime, directory::Directory};
use crate::{
    record::{Lost, Record, Span, Tick, WallClock},
    tuning::MeaningsByLanguage,
};

pub struct Thinner {
    grade: Grade,
    clock: WallClock,
    directory: Directory,
    allowances: Allowances,
    /// It holds the times after its start, up to and with its end.
    period: Option<Range<u64>>,
    latest_ns: u64,
    number: u64,
    /// What is sure to be among the records of this period.
    kept: Vec<Numbered>,
    spans: ByRuntime<Spans>,
    readings: BTreeMap<u32, Readings>,
    lost: Option<Numbered<u64>>,
    untraced: Option<Numbered>,
}

impl Thinner {
    pub fn new(grade: Grade, meanings: &MeaningsByLanguage) -> Self {
        Self {
            grade,
            clock: WallClock::default(),
            directory: Directory::new(meanings),
            allowances: Allowances::default(),
            period: None,
            latest_ns: 0,
            number: 0,
            kept: Vec::new(),
            spans: ByRuntime::default(),
            readings: BTreeMap::new(),
            lost: None,
            untraced: None,
        }
    }

    /// If `record` is the first after a period, returns the records of that period. The last of
    /// them is a tick.
    pub fn add(&mut self, record: Record) -> Option<Vec<Record>> {
        let done = record.known_at().and_then(|time_ns| self.advance_to(time_ns));
        self.number += 1;
        self.note(&record);
        let number = self.number;
        match record {
            Record::Start(_) | Record::Tick(_) | Record::Usage(_) => {}
            Record::Span(span) | Record::Totals(span) if span.has_ended() => self.add_span(span),
            Record::Span(_) | Record::Cpu(_) | Record::Memory(_) => {
                if let Some(pid) = record.pid() {
                    self.readings.entry(pid).or_default().add(number, record);
                }
            }
            Record::Lost(Lost { count }) => {
                let earlier = self.lost.map_or(0, |(_, count)| count);
                self.lost = Some((number, count.saturating_add(earlier)));
            }
            Record::Untraced(_) => self.untraced = Some((number, record)),
            Record::Process(_) | Record::Exit(_) => {
                self.end_program(record.pid());
                self.kept.push((number, record));
            }
            _ => self.kept.push((number, record)),
        }
        done
    }

    /// Learns from a record that does not go through it.
    pub fn note(&mut self, record: &Record) {
        self.clock.note(record);
        self.directory.note(record);
        self.latest_ns = self.latest_ns.max(record.known_at().unwrap_or(0));
    }

    /// Returns the records of the last period, which ends here.
    pub fn finish(&mut self) -> Vec<Record> {
        self.close(self.latest_ns)
    }

    fn advance_to(&mut self, time_ns: u64) -> Option<Vec<Record>> {
        let end = self.period.as_ref().map(|period| period.end);
        if end.is_some_and(|end| time_ns <= end) {
            return None;
        }
        let length = self.grade.period_ns();
        let since_1970 = self.clock.time_at(time_ns).map(|time| time.as_nanosecond());
        let left = (-since_1970.unwrap_or(time_ns.into())).rem_euclid(length.into()) as u64;
        let next_end = time_ns.saturating_add(left);
        // A step of the clock moves the round times.
        let start = next_end.saturating_sub(length).max(end.unwrap_or(0));
        let done = end.map(|_| self.close(start));
        self.period = Some(start..next_end);
        done
    }

    fn add_span(&mut self, span: Span) {
        let Self { grade, directory, allowances, .. } = self;
        let new = || Spans::new(directory.meanings(&span.language));
        let spans = self.spans.get_or_insert_with(span.pid, &span.language, new);
        let may_keep_short = |span: &Span| {
            let service = directory.process(span.pid).map_or(&span.comm, |it| &it.service);
            grade.keeps_short && allowances.take(service, self.latest_ns)
        };
        spans.add((self.number, span), *grade, may_keep_short, &mut self.kept);
        if spans.is_full() {
            spans.close(self.period.clone().unwrap_or_default(), &mut self.kept);
        }
    }

    /// What comes next with this PID is of another program or process, so nothing may span both.
    fn end_program(&mut self, pid: Option<u32>) {
        let Some(pid) = pid else { return };
        for mut spans in self.spans.remove_process(pid) {
            spans.close(self.period.clone().unwrap_or_default(), &mut self.kept);
        }
        self.kept.extend(self.readings.remove(&pid).into_iter().flat_map(Readings::into_records));
    }

    fn close(&mut self, time_ns: u64) -> Vec<Record> {
        let mut all = mem::take(&mut self.kept);
        for spans in self.spans.values_mut() {
            spans.close(self.period.clone().unwrap_or_default(), &mut all);
        }
        all.extend(mem::take(&mut self.readings).into_values().flat_map(Readings::into_records));
        all.extend(self.lost.take().map(|(number, count)| (number, Record::Lost(Lost { count }))));
        all.extend(self.untraced.take());
        self.allowances.forget_full(time_ns);
        all.sort_by_cached_key(|(number, _)| *number);
        all.into_iter().map(|(_, record)| record).chain([Record::Tick(Tick { time_ns })]).collect()
    }
}
