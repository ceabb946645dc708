//! Warns on stderr of a pause or stall that has not ended. Its row comes only at its end, and until
//! then a quiet table would suggest that all is well.

use std::collections::BTreeMap;

use super::settings::Settings;
use crate::{
    analysis::units::time,
    record::{Record, Scope, Span},
    sys::text::printable,
};

/// Bounds memory against a recording with endless threads. Beyond it, a warning may be repeated.
const MAX_THREADS: usize = 1 << 16;

pub struct UnendedWarnings {
    minimum_ns: u64,
    /// For each process and thread, the start of the last pause that got a warning.
    warned: BTreeMap<(u32, u32), u64>,
}

impl UnendedWarnings {
    pub fn new(settings: &Settings) -> Self {
        let minimum_ns = settings.minimum.unwrap_or_default().as_nanos() as u64;
        Self { minimum_ns, warned: BTreeMap::new() }
    }

    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Span(ongoing)
                if !ongoing.has_ended() && ongoing.duration_ns >= self.minimum_ns =>
            {
                self.warn(ongoing)
            }
            Record::Exit(usage) => self.warned.retain(|&(pid, _), _| pid != usage.pid),
            _ => {}
        }
    }

    fn warn(&mut self, ongoing: &Span) {
        let Span { pid, tid, comm, start_ns, duration_ns, description, .. } = ongoing;
        if self.warned.len() >= MAX_THREADS {
            self.warned.clear();
        }
        if self.warned.insert((*pid, *tid), *start_ns) == Some(*start_ns) {
            return;
        }
        let (thread, wait) = match ongoing.scope() {
            Scope::Process => (String::new(), "pause"),
            Scope::Thread => (format!("thread {tid} of "), "stall"),
        };
        log::warn!(
            "{thread}process {pid} ({}) has been in a {wait} for {}, and still is: {}",
            printable(comm),
            time(*duration_ns),
            printable(description),
        );
    }
}
