//! Which service each process belongs to. Only a `process` record says so.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use clap::ValueEnum;

use crate::record::{Record, TracedProcess};

/// What summaries, the full-screen view and metrics are kept for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum By {
    #[default]
    Process,
    Service,
}

/// Something for each runtime in each process, by PID and language.
pub type ByRuntime<T> = BTreeMap<(u32, Arc<str>), T>;

#[derive(Default)]
pub struct Directory(HashMap<u32, TracedProcess>);

/// Identifies a service. The namespace is part of that, because pods in different namespaces may
/// have the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Service {
    pub name: Arc<str>,
    pub pod_namespace: Option<Arc<str>>,
}

/// What figures are kept for: one runtime, in one process or in all of a service's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub subject: Subject,
    pub language: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Process(u32),
    Service(Service),
}

impl Directory {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Process(process) => drop(self.0.insert(process.pid, process.clone())),
            Record::Exit(usage) => drop(self.0.remove(&usage.pid)),
            _ => {}
        }
    }

    pub fn process(&self, pid: u32) -> Option<&TracedProcess> {
        self.0.get(&pid)
    }

    /// The service of process `pid`. If the records name none, the process's own name stands in.
    pub fn service(&self, pid: u32, comm: &Arc<str>) -> Service {
        let process = self.process(pid);
        Service {
            name: process.map_or(comm, |process| &process.service).clone(),
            pod_namespace: process.and_then(|process| process.pod_namespace.clone()),
        }
    }
}

impl Service {
    pub fn full_name(&self) -> String {
        full_name(&self.name, self.pod_namespace.as_deref())
    }
}

impl Group {
    pub fn new(by: By, pid: u32, service: impl FnOnce() -> Service, language: &Arc<str>) -> Self {
        let subject = match by {
            By::Process => Subject::Process(pid),
            By::Service => Subject::Service(service()),
        };
        Self { subject, language: language.clone() }
    }
}

/// What `all` holds for each runtime in process `pid`.
pub fn runtimes_in<T>(all: &mut ByRuntime<T>, pid: u32) -> impl Iterator<Item = &mut T> {
    let from_first = all.range_mut((pid, Arc::default())..);
    from_first.take_while(move |((other, _), _)| *other == pid).map(|(_, item)| item)
}

/// A service's name, after its pod's namespace if it has one.
pub fn full_name(name: &str, pod_namespace: Option<&str>) -> String {
    pod_namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}
