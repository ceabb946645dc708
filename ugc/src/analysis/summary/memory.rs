//! A period's memory, and its figures in a summary.

use crate::{
    analysis::memory::{Growth, Outlook, Source},
    record::{MemorySummary, Summary},
};

/// That of one process. A service has that of the one whose memory matters most.
pub struct MemoryOf {
    pub outlook: Outlook,
    pub pid: u32,
    pub ns_pid: Option<u32>,
    pub has_ended: bool,
}

impl MemoryOf {
    pub fn merge(&mut self, other: Self) {
        let gravity =
            |it: &Self| (it.outlook.leak().is_some(), !it.has_ended, it.outlook.gravity());
        if gravity(&other) > gravity(self) {
            *self = other;
        }
    }

    pub fn describe(&self, s: &mut Summary) {
        let outlook = &self.outlook;
        let rate = |part: &Growth| part.bytes_per_second.map(|rate| rate.round() as i64);
        let figures = |it: Growth| (Some(it.first_bytes), Some(it.last.bytes), rate(&it));
        if let Some(live) = outlook.live_heap() {
            (s.live_first_bytes, s.live_last_bytes, s.live_bytes_per_second) = figures(live);
        }
        // A service's `rss_bytes` is that of its largest process. Replace it, so that all three
        // figures describe the same process.
        if let Some((first, last, rate)) = outlook.part(Source::Resident).map(figures) {
            let last = s.rss_bytes.filter(|_| s.pid.is_some()).or(last);
            (s.rss_first_bytes, s.rss_bytes, s.rss_bytes_per_second) = (first, last, rate);
        }
        let external = outlook.parts.iter().filter(|it| matches!(it.source, Source::External(_)));
        let inner = [
            outlook.heap(),
            outlook.part(Source::Metaspace),
            external.copied().max_by_key(Growth::gravity),
        ];
        let outer = [Source::Outside, Source::Anonymous].map(|source| outlook.part(source));
        s.memory =
            Vec::from_iter(inner.into_iter().chain(outer).flatten().map(|it| MemorySummary {
                name: it.name(),
                first_bytes: it.first_bytes,
                last_bytes: it.last.bytes,
                bytes_per_second: rate(&it),
            }));
        (s.limit, s.limit_bytes) = outlook.forecast.map(|it| (it.limit, it.limit_bytes)).unzip();
        let left = outlook.seconds_left().filter(|_| !self.has_ended);
        s.seconds_to_limit_range = left.map(|[low, high]| [low as u64, high.ceil() as u64]);
        s.seconds_to_limit = s.seconds_to_limit_range.map(|[low, _]| low);
    }
}
