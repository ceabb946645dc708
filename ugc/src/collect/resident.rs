//! Watches resident memory, which stands in for the heap where a runtime gives no sizes.

use crate::{process::Process, record::Memory};

const PERIOD_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Resident {
    /// The latest reading. The kernel has none once the process has exited.
    bytes: Option<u64>,
    next_sample_ns: u64,
    reported_bytes: Option<u64>,
}

impl Resident {
    pub fn read(&mut self, process: &Process) -> Option<u64> {
        self.bytes = process.resident_bytes().or(self.bytes);
        self.bytes
    }

    /// Reads the resident memory if that is due. Returns a record if one `is_wanted`, and the size
    /// has changed since the last.
    pub fn sample(
        &mut self,
        process: &Process,
        now: u64,
        is_wanted: impl FnOnce() -> bool,
    ) -> Option<Memory> {
        if now < self.next_sample_ns {
            return None;
        }
        self.next_sample_ns = now + PERIOD_NS;
        let rss_bytes = self.read(process).filter(|_| is_wanted())?;
        let is_news = self.reported_bytes.replace(rss_bytes) != Some(rss_bytes);
        is_news.then_some(Memory { pid: process.pid(), time_ns: now, rss_bytes })
    }
}
