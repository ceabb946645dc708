//! A process that ugc watches: what is known of it, and which of its files have probes.

use std::{sync::Arc, time::Instant};

use super::{
    kernel::Probes,
    look::{Attachment, Seen},
    resident::Resident,
    shortage::Shortage,
    workers::SLOW,
};
use crate::{
    diagnostics,
    launch::Stop,
    process::{CpuTime, Process},
    record::Usage,
};

pub struct Subject {
    pub process: Arc<Process>,
    pub comm: Arc<str>,
    pub attachments: Vec<(Attachment, Box<dyn Probes>)>,
    /// The runtimes that have had their `process` record.
    pub languages: Vec<&'static str>,
    pub cpu_time: CpuTime,
    pub resident: Resident,
    /// `None` while a look is running, which has taken it. A process gets one look at a time.
    pub seen: Option<Seen>,
    /// The hold's stops of this process, which are resumed when the present look is over.
    pub stops: Vec<Stop>,
    /// `Some` if another look must follow the present one. It holds the stops that wait for that
    /// look.
    pub next_stops: Option<Vec<Stop>>,
    /// Since when the process has had a runtime that is still starting, and cannot be probed
    /// safely.
    pub starting_since: Option<Instant>,
    /// Whether its probes have stopped firing, and nothing has taken their place yet.
    pub has_lost_probes: bool,
}

impl Subject {
    pub fn new(process: &Arc<Process>) -> Self {
        Self {
            process: process.clone(),
            comm: Arc::default(),
            attachments: Vec::new(),
            languages: Vec::new(),
            cpu_time: CpuTime::default(),
            resident: Resident::default(),
            seen: Some(Seen::default()),
            stops: Vec::new(),
            next_stops: None,
            starting_since: None,
            has_lost_probes: false,
        }
    }

    pub fn was_traced(&self) -> bool {
        !self.languages.is_empty()
    }

    /// Whether rows may come from it, as far as is known.
    pub fn is_traced(&self) -> bool {
        !self.attachments.is_empty() || self.has_lost_probes
    }

    /// Whether it is not yet known if it can be traced.
    pub fn is_undecided(&self) -> bool {
        self.seen.is_none()
            || self.starting_since.is_some()
            || self.shortage().is_some_and(|shortage| shortage.is_recent())
    }

    pub fn shortage(&self) -> Option<Shortage> {
        self.seen.as_ref()?.shortage
    }

    pub fn is_slow_to_start(&self) -> bool {
        self.starting_since.is_some_and(|since| since.elapsed() >= SLOW)
    }

    /// Whether the program that the process runs now has probes. Those in a program that it ran
    /// before an `exec` do not count.
    pub fn runs_probed_code(&self) -> bool {
        let is_mapped = |file| self.seen.as_ref().is_some_and(|seen| seen.files.contains(file));
        self.attachments.iter().any(|(attachment, _)| is_mapped(&attachment.file))
    }

    /// Whether the process needs a look even if its mappings seem unchanged.
    pub fn needs_look(&self) -> bool {
        let Some(seen) = &self.seen else { return false };
        if let Some(shortage) = seen.shortage {
            return shortage.is_due();
        }
        let has_reason = self.starting_since.is_some()
            || self.attachments.iter().any(|(_, probes)| !probes.are_live())
            || seen.has_refusal_to_retry(&self.process);
        has_reason && self.process.code_fingerprint().is_some()
    }

    /// Whether `language` was traced in it, and has no probes now.
    pub fn has_gap_in(&self, language: &'static str) -> bool {
        self.languages.contains(&language)
            && !self.attachments.iter().any(|(old, _)| old.runtime.language() == language)
    }

    pub fn usage(&mut self, time: u64) -> Usage {
        let cpu_ns = self.cpu_time.read(&self.process);
        let rss_bytes = self.resident.read(&self.process);
        Usage { pid: self.process.pid(), time_ns: Some(time), cpu_ns, rss_bytes }
    }

    /// A debugger saves the byte that its breakpoint replaces, and writes it back later. If that
    /// byte was a uprobe's breakpoint, and ugc has removed the uprobe since, the process gets a
    /// `SIGTRAP`.
    pub fn warn_of_debugger(&self) {
        if let Some(debugger) = self.process.debugger() {
            diagnostics::warn_once(format!(
                "a debugger (PID {debugger}) is attached to process {}: delete its breakpoints in \
                 the collector before ugc ends, or the process may die of SIGTRAP",
                self.process.pid()
            ));
        }
    }
}
