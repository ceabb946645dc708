//! What is left of the records that one process gets each second.

use std::{collections::BTreeMap, sync::Arc};

use super::numbered::Numbered;
use crate::{
    analysis::sums,
    record::{Cpu, Memory, Record, Span},
};

#[derive(Default)]
pub struct Readings {
    /// The sum for each language.
    cpu: BTreeMap<Arc<str>, Numbered<Cpu>>,
    /// The lowest shows a leak, the highest a peak, and the last holds until the next.
    memory: Option<[Numbered<Memory>; 3]>,
    /// The last `ongoing` record of each thread.
    ongoing: BTreeMap<u32, Numbered<Span>>,
}

impl Readings {
    pub fn add(&mut self, number: u64, record: Record) {
        match record {
            Record::Cpu(mut cpu) => {
                if let Some((_, earlier)) = self.cpu.get(&cpu.language) {
                    sums::add(&mut cpu.cpu_ns, earlier.cpu_ns);
                    cpu.collector_cpu_ns =
                        sums::of_both(cpu.collector_cpu_ns, earlier.collector_cpu_ns);
                }
                self.cpu.insert(cpu.language.clone(), (number, cpu));
            }
            Record::Memory(memory) => {
                let new = (number, memory);
                let [lowest, highest, last] = self.memory.get_or_insert([new; 3]);
                let size =
                    |it: &Memory| it.heap_bytes.or(it.anonymous_bytes).unwrap_or(it.rss_bytes);
                if size(&memory) < size(&lowest.1) {
                    *lowest = new;
                }
                if size(&memory) >= size(&highest.1) {
                    *highest = new;
                }
                *last = new;
            }
            // A shorter one marks the end of an interval, and its span may become a part of totals.
            Record::Span(span) if span.duration_ns >= Span::ONGOING_PERIOD_NS => {
                self.ongoing.insert(span.tid, (number, span));
            }
            _ => {}
        }
    }

    pub fn into_records(self) -> impl Iterator<Item = Numbered> {
        let memory = BTreeMap::from_iter(self.memory.into_iter().flatten());
        let memory = memory.into_iter().map(|(number, it)| (number, Record::Memory(it)));
        let cpu = self.cpu.into_values().map(|(number, it)| (number, Record::Cpu(it)));
        let ongoing = self.ongoing.into_values().map(|(number, it)| (number, Record::Span(it)));
        memory.chain(cpu).chain(ongoing)
    }
}
