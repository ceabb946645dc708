//! A process that has been looked at: which of its files are known, and which have probes.

use std::{collections::HashSet, sync::Arc};

use anyhow::Error;

use crate::{
    bpf::Probes,
    diagnostics,
    discover::{Catalog, Found},
    process::{CpuTime, FileId, MappedFile, Process},
    record::Usage,
    runtime::Plan,
};

pub struct Subject {
    pub process: Arc<Process>,
    pub comm: Arc<str>,
    pub attachments: Vec<Attachment>,
    /// The runtimes that have had their `process` record.
    pub languages: Vec<&'static str>,
    pub cpu_time: CpuTime,
    /// The files that need no second look.
    examined: HashSet<FileId>,
    unread: HashSet<FileId>,
    /// Whether the user has heard that it cannot be inspected.
    is_reported: bool,
}

/// One plan at work in one process.
pub struct Attachment {
    pub id: u32,
    pub language: &'static str,
    pub file: FileId,
    pub plan: Arc<Plan>,
    pub probes: Probes,
}

impl Subject {
    pub fn new(process: &Arc<Process>) -> Self {
        Self {
            process: process.clone(),
            comm: Arc::default(),
            attachments: Vec::new(),
            languages: Vec::new(),
            cpu_time: CpuTime::default(),
            examined: HashSet::new(),
            unread: HashSet::new(),
            is_reported: false,
        }
    }

    /// Its files of code, and the runtimes in those that are new since the last look.
    pub fn examine(
        &mut self,
        catalog: &mut Catalog,
        failures: &mut Vec<Error>,
    ) -> Option<(Vec<MappedFile>, Vec<Found>)> {
        let pid = self.process.pid();
        let files = match self.process.mapped_files() {
            Ok(files) => files,
            Err(error) => {
                self.report(error.context(format!("cannot trace process {pid}")), failures);
                return None;
            }
        };
        let new = files.iter().filter(|file| !self.examined.contains(&file.id));
        let findings = catalog.examine(&self.process, new);
        self.examined = files.iter().map(|file| file.id).collect();
        self.unread.retain(|file| self.examined.contains(file));
        self.comm = self.process.comm().unwrap_or(self.comm.clone());
        for (file, error) in findings.unread {
            self.examined.remove(&file);
            // A file that seems gone may only have been unmapped meanwhile.
            if !self.unread.insert(file) || diagnostics::os_error(&error).is_some() {
                let error = error.context(format!("a runtime in process {pid} may be missed"));
                self.report(error, failures);
            }
        }
        Some((files, findings.found))
    }

    fn report(&mut self, failure: Error, failures: &mut Vec<Error>) {
        if !std::mem::replace(&mut self.is_reported, true) {
            failures.push(failure);
        }
    }

    pub fn was_traced(&self) -> bool {
        !self.languages.is_empty()
    }

    pub fn is_attached_to(&self, found: &Found) -> bool {
        let wanted = (found.mapped.id, found.runtime.language());
        self.attachments.iter().any(|attachment| (attachment.file, attachment.language) == wanted)
    }

    /// Whether the program that it runs now has probes, and not only one before an `exec`.
    pub fn runs_probed_code(&self) -> bool {
        self.attachments.iter().any(|attachment| self.examined.contains(&attachment.file))
    }

    pub fn usage(&mut self, time: u64) -> Usage {
        let cpu_ns = self.cpu_time.read(&self.process);
        Usage { pid: self.process.pid(), time_ns: Some(time), cpu_ns }
    }
}
