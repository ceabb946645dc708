//! Where a trace stands: all that a new file needs to begin there.

use std::time::Duration;

use crate::{
    analysis::standing::Standing,
    output::json,
    record::{Record, Tick, WallClock},
    replay::history::{Header, Label},
};

#[derive(Clone, Default)]
pub struct Position {
    clock: WallClock,
    is_wide: bool,
    standing: Standing,
    /// That of the last tick.
    pub time_ns: u64,
}

impl Position {
    pub fn note(&mut self, record: &Record) {
        self.clock.note(record);
        self.standing.note(record);
        match record {
            Record::Start(start) => self.is_wide = start.is_wide(),
            Record::Tick(tick) => self.time_ns = tick.time_ns,
            _ => {}
        }
    }

    pub fn header(&self, label: Label) -> Header {
        let time = self.clock.time_at(self.time_ns).unwrap_or_default();
        let epoch = time.checked_sub(Duration::from_nanos(self.time_ns)).unwrap_or_default();
        Header::new(epoch, self.is_wide, Label { begin_ns: self.time_ns, ..label })
    }

    /// The lines with which a file begins here.
    pub fn opening(&self, header: &Header) -> Vec<u8> {
        let (time_ns, mut text) = (self.time_ns, Vec::new());
        json::line(header, &mut text);
        // A step that lies ahead is among the records of the last period.
        let steps = self.clock.steps().filter(|step| step.time_ns > time_ns).map(Record::Clock);
        for record in
            self.standing.restate(time_ns).chain(steps).chain([Record::Tick(Tick { time_ns })])
        {
            json::line(&record, &mut text);
        }
        text
    }
}
