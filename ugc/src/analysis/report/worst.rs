//! The longest pauses and stalls of all.

use std::cmp::Reverse;

use crate::{
    analysis::{
        directory::{Group, Service},
        lost_time::Standstill,
    },
    record::Record,
};

const COUNT: usize = 10;

/// Longest first.
#[derive(Default)]
pub struct Worst(Vec<LongStop>);

pub struct LongStop {
    pub group: Group,
    pub service: Service,
    pub record: Record,
    duration_ns: u64,
}

impl Worst {
    pub fn add(&mut self, record: &Record, group: &Group, service: impl FnOnce() -> Service) {
        let Some(stop) = Standstill::of(record).filter(|stop| stop.has_ended) else { return };
        let duration_ns = stop.end_ns - stop.start_ns;
        if self.0.get(COUNT - 1).is_some_and(|shortest| duration_ns <= shortest.duration_ns) {
            return;
        }
        let (group, record) = (group.clone(), record.clone());
        self.0.push(LongStop { group, service: service(), record, duration_ns });
        self.0.sort_by_key(|stop| Reverse(stop.duration_ns));
        self.0.truncate(COUNT);
    }

    pub fn iter(&self) -> impl Iterator<Item = &LongStop> {
        self.0.iter()
    }
}
