//! What a span does not say of its process: its service, and the meanings of its runtime.

use std::{collections::HashMap, sync::Arc};

use super::group::{By, Group, Service};
use crate::{
    record::{Record, TracedProcess},
    tuning::{Meanings, MeaningsByLanguage},
};

pub struct Directory {
    processes: HashMap<u32, TracedProcess>,
    meanings: MeaningsByLanguage,
}

/// One runtime in one process.
#[derive(Clone)]
pub struct Owner {
    pub pid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub service: Service,
    pub cpus: Option<u64>,
    pub ns_pid: Option<u32>,
    pub start_ticks: Option<u64>,
    pub meanings: &'static Meanings,
}

impl Directory {
    pub fn new(meanings: &MeaningsByLanguage) -> Self {
        Self { processes: HashMap::new(), meanings: meanings.clone() }
    }

    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Process(process) => drop(self.processes.insert(process.pid, process.clone())),
            Record::Exit(usage) => drop(self.processes.remove(&usage.pid)),
            _ => {}
        }
    }

    pub fn process(&self, pid: u32) -> Option<&TracedProcess> {
        self.processes.get(&pid)
    }

    /// The service of process `pid`. Without its `process` record, its own name stands in.
    pub fn service(&self, pid: u32, comm: &Arc<str>) -> Service {
        let process = self.process(pid);
        Service {
            name: process.map_or(comm, |process| &process.service).clone(),
            pod_namespace: process.and_then(|process| process.pod_namespace.clone()),
        }
    }

    pub fn meanings(&self, language: &str) -> &'static Meanings {
        self.meanings.get(language).copied().unwrap_or(&Meanings::NONE)
    }

    pub fn owner(&self, pid: u32, comm: &Arc<str>, language: &Arc<str>) -> Owner {
        Owner {
            pid,
            comm: comm.clone(),
            language: language.clone(),
            service: self.service(pid, comm),
            cpus: self.process(pid).and_then(|process| process.cpus),
            ns_pid: self.process(pid).and_then(|process| process.ns_pid),
            start_ticks: self.process(pid).and_then(|process| process.start_ticks),
            meanings: self.meanings(language),
        }
    }
}

impl Owner {
    pub fn group(&self, by: By) -> Group {
        Group::new(by, self.pid, &self.service, &self.language)
    }
}
