//! The records of a recording that the user has chosen, within the limits of a replay.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{
    choice::{Choice, Chooser},
    limits::Limits,
    lines::Lines,
    window::{Bounds, Window},
};
use crate::record::{Record, WallClock};

#[derive(Clone, Default)]
pub struct Selection {
    pub choice: Choice,
    pub bounds: Bounds,
    /// The replay ends at the first record after this much time from the start.
    pub duration: Option<Duration>,
}

pub struct Recording<R> {
    pub lines: Lines<R>,
    pub clock: WallClock,
    /// The time up to which it has been read.
    pub latest: u64,
    selection: Selection,
    chooser: Chooser,
    window: Option<Window>,
    limits: Limits,
}

impl<R: Read> Recording<R> {
    pub fn new(input: R, selection: &Selection, limits: Limits) -> Self {
        Self {
            lines: Lines::new(input),
            clock: WallClock::default(),
            latest: 0,
            selection: selection.clone(),
            chooser: Chooser::new(&selection.choice),
            window: None,
            limits,
        }
    }

    /// Reads one record, and puts in `out` those that the outputs are to get for it. Returns false
    /// at the end.
    pub fn read(&mut self, out: &mut Vec<Record>) -> Result<bool> {
        out.clear();
        let end = self.selection.duration.map(|duration| duration.as_nanos() as u64);
        let is_in_time = |record: &Record| end.is_none() || record.known_at() <= end;
        let record = self.lines.next_record()?.filter(is_in_time);
        let has_more = record.is_some();
        match record {
            Some(record) => self.select(record, out)?,
            None => self.finish(out)?,
        }
        for record in out {
            let gap = record.known_at().unwrap_or(0).saturating_sub(self.latest);
            self.limits
                .admit(record, gap)
                .with_context(|| format!("line {}", self.lines.number()))?;
            self.latest += gap;
        }
        Ok(has_more)
    }

    /// Hands `take` all that is left.
    pub fn read_all(&mut self, mut take: impl FnMut(&Record)) -> Result<()> {
        let (mut records, mut has_more) = (Vec::new(), true);
        while has_more {
            has_more = self.read(&mut records)?;
            records.iter().for_each(&mut take);
        }
        Ok(())
    }

    fn select(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        self.clock.note(&record);
        let bounds = self.selection.bounds;
        match (&mut self.window, &record) {
            (None, _) if bounds.are_given() => {
                bounds.check(&self.clock)?;
                self.window = Some(Window::new(bounds.resolve(&self.clock)));
            }
            (Some(window), Record::Clock(_)) => window.times = bounds.resolve(&self.clock),
            _ => {}
        }
        if let Some(record) = self.chooser.pass(record) {
            match &mut self.window {
                Some(window) => window.pass(record, out),
                None => out.push(record),
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<Record>) -> Result<()> {
        ensure!(
            self.lines.has_had_records(),
            "it holds no record: record with `ugc --format json -o FILE`"
        );
        self.chooser.finish();
        self.window.take().map_or(Ok(()), |window| window.finish(out))
    }
}
