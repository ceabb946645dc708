//! What earlier records have said that still holds: the processes that run, and what ugc does not
//! see of them. A part of a recording stands alone if it begins by saying these again.

use std::{collections::BTreeMap, sync::Arc};

use crate::record::{Gap, Record, Text, TracedProcess, Untraced};

#[derive(Clone, Default)]
pub struct Standing {
    processes: BTreeMap<u32, Process>,
    /// Those that concern every process, by their cause.
    gaps: BTreeMap<Text, Gap>,
    untraced: Option<Untraced>,
}

#[derive(Clone, Default)]
struct Process {
    /// By their language.
    runtimes: BTreeMap<Arc<str>, TracedProcess>,
    gaps: BTreeMap<Text, Gap>,
}

impl Standing {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Process(process) | Record::Reconfigured(process) => {
                let runtimes = &mut self.processes.entry(process.pid).or_default().runtimes;
                runtimes.insert(process.language.clone(), process.clone());
            }
            Record::Exit(usage) => drop(self.processes.remove(&usage.pid)),
            Record::Gap(gap) if gap.lasts() => {
                // One of a process that is not traced would never be over.
                let gaps = match gap.pid {
                    Some(pid) => self.processes.get_mut(&pid).map(|process| &mut process.gaps),
                    None => Some(&mut self.gaps),
                };
                if let Some(gaps) = gaps {
                    gaps.insert(gap.cause.clone(), gap.clone());
                }
            }
            Record::Untraced(untraced) => self.untraced = Some(*untraced),
            _ => {}
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.processes.keys().copied()
    }

    pub fn process(&self, pid: u32) -> impl Iterator<Item = &TracedProcess> {
        self.processes.get(&pid).into_iter().flat_map(|process| process.runtimes.values())
    }

    /// Whether that runtime in that process is among those that run.
    pub fn has(&self, process: &TracedProcess) -> bool {
        self.process(process.pid).any(|known| known.language == process.language)
    }

    /// The record that says that no process is left out any more, if some are.
    pub fn end_of_sampling(&self, time_ns: u64) -> Option<Record> {
        let sampling = self.untraced.filter(|untraced| untraced.processes > 0)?;
        Some(Record::Untraced(Untraced { time_ns, processes: 0, ..sampling }))
    }

    /// The records with which a trace that began at `time_ns` would open.
    pub fn restate(&self, time_ns: u64) -> impl Iterator<Item = Record> {
        let untraced = self.untraced.map(|it| Record::Untraced(Untraced { time_ns, ..it }));
        let processes = self.processes.values().flat_map(|process| process.runtimes.values());
        let processes = processes.map(move |process| {
            Record::Process(TracedProcess {
                time_ns: Some(time_ns),
                cpu_ns: None,
                from_start: None,
                reconfigured: None,
                ..process.clone()
            })
        });
        let gaps = self.processes.values().flat_map(|process| process.gaps.values());
        let gaps = gaps.chain(self.gaps.values()).cloned().map(Record::Gap);
        untraced.into_iter().chain(processes).chain(gaps)
    }
}
