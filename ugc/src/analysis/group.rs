//! What figures are kept for: one runtime, in one process or in all of a service's.

use std::sync::Arc;

use clap::ValueEnum;

use crate::record::Summary;

/// What summaries, the full-screen view and metrics are kept for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum By {
    #[default]
    Process,
    Service,
}

/// Identifies a service. The namespace is part of that, because pods in different namespaces may
/// have the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    pub name: Arc<str>,
    pub pod_namespace: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub subject: Subject,
    pub language: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Process(u32),
    Service(Service),
}

impl Service {
    pub fn of(summary: &Summary) -> Self {
        Self { name: summary.service.clone(), pod_namespace: summary.pod_namespace.clone() }
    }

    /// Its name, after its pod's namespace if it has one.
    pub fn full_name(&self) -> String {
        match &self.pod_namespace {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.to_string(),
        }
    }
}

impl Group {
    pub fn new(by: By, pid: u32, service: &Service, language: &Arc<str>) -> Self {
        let subject = match by {
            By::Process => Subject::Process(pid),
            By::Service => Subject::Service(service.clone()),
        };
        Self { subject, language: language.clone() }
    }
}
