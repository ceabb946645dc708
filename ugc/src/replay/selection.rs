//! The records of a recording that the user has chosen, within the limits of a replay.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{
    choice::{Choice, Chooser, Verdict},
    limits::{MemoryLimit, ProcessLimit},
    moment::Bounds,
    source::Source,
    window::Window,
};
use crate::{
    output,
    record::{Record, WallClock},
};

#[derive(Clone, Default)]
pub struct Selection {
    pub choice: Choice,
    pub bounds: Bounds,
    /// The replay ends at the first record after this much time from the start.
    pub duration: Option<Duration>,
}

pub struct Selector {
    pub clock: WallClock,
    /// The time up to which records have been handed on.
    pub latest: u64,
    bounds: Bounds,
    end: Option<u64>,
    chooser: Chooser,
    window: Option<Window>,
    memory_limit: MemoryLimit,
    process_limit: Option<ProcessLimit>,
    /// The records that the window makes, which go ahead of the one that was read.
    added: Vec<Record>,
}

impl Selector {
    pub fn new(
        selection: &Selection,
        output: &output::Settings,
        memory_limit: MemoryLimit,
    ) -> Self {
        Self {
            clock: WallClock::default(),
            latest: 0,
            bounds: selection.bounds,
            end: selection.duration.map(|duration| duration.as_nanos() as u64),
            chooser: Chooser::new(&selection.choice),
            window: None,
            memory_limit,
            process_limit: ProcessLimit::of(output),
            added: Vec::new(),
        }
    }

    /// Reads one object, and hands `take` the records that the outputs are to get for it. Returns
    /// false at the end.
    pub fn read(&mut self, from: &mut dyn Source, take: &mut dyn FnMut(&Record)) -> Result<bool> {
        let is_in_time = |record: &Record| self.end.is_none() || record.known_at() <= self.end;
        if !from.advance()? || !from.record().is_none_or(is_in_time) {
            self.finish(from.line(), take)?;
            return Ok(false);
        }
        // The check is a system call, so it is made once for each batch.
        if from.has_caught_up() {
            self.memory_limit.check_room(0).with_context(|| format!("line {}", from.line()))?;
        }
        let Some(record) = from.record() else { return Ok(true) };
        self.follow_clock(record)?;
        let record = match self.chooser.judge(record) {
            Verdict::Chosen => record,
            Verdict::NoLongerChosen(usage) => &Record::Exit(usage),
            Verdict::NotChosen => return Ok(true),
        };
        let is_inside = self.window.as_mut().is_none_or(|it| it.admits(record, &mut self.added));
        self.hand_on(is_inside.then_some(record), from.line(), take)?;
        Ok(true)
    }

    pub fn read_all(&mut self, from: &mut dyn Source, take: &mut dyn FnMut(&Record)) -> Result<()> {
        while self.read(from, take)? {}
        Ok(())
    }

    fn follow_clock(&mut self, record: &Record) -> Result<()> {
        self.clock.note(record);
        match (&mut self.window, record) {
            (None, _) if self.bounds.are_given() => {
                self.bounds.check(&self.clock)?;
                self.window = Some(Window::new(self.bounds.resolve(&self.clock)));
            }
            (Some(window), Record::Clock(_)) => window.times = self.bounds.resolve(&self.clock),
            _ => {}
        }
        Ok(())
    }

    /// Hands on the records that were added, and then `last`.
    fn hand_on(
        &mut self,
        last: Option<&Record>,
        line: u64,
        take: &mut dyn FnMut(&Record),
    ) -> Result<()> {
        for record in self.added.iter().chain(last) {
            let gap = record.known_at().unwrap_or(0).saturating_sub(self.latest);
            if let Some(limit) = &mut self.process_limit {
                limit.admit(record, gap).with_context(|| format!("line {line}"))?;
            }
            self.latest += gap;
            take(record);
        }
        self.added.clear();
        Ok(())
    }

    fn finish(&mut self, line: u64, take: &mut dyn FnMut(&Record)) -> Result<()> {
        self.chooser.finish();
        if let Some(window) = self.window.take() {
            window.finish(&self.clock, &mut self.added)?;
        }
        self.hand_on(None, line, take)
    }
}
