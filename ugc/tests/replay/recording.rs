//! Makes recordings whose right answers can be worked out by hand.

use serde_json::{Value, json};

pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MS;
pub const MIB: u64 = 1 << 20;
/// 2026-03-01T14:00:00Z, when each recording starts.
pub const EPOCH: u64 = 1_772_373_600;

pub struct Recording {
    seconds: u64,
    pid: u32,
    /// Each with the time at which ugc would have written it.
    records: Vec<(u64, Value)>,
}

impl Recording {
    pub fn lasting(seconds: u64) -> Self {
        let start =
            json!({"type": "start", "schema": 1, "time": "2026-03-01T14:00:00Z", "wide": true});
        Self { seconds, pid: 0, records: vec![(0, start)] }
    }

    /// The records that follow are of this process. PIDs count from 1.
    pub fn process(mut self, service: &str) -> Self {
        self.pid += 1;
        let end = self.seconds * SECOND;
        let process = json!({"type": "process", "route": "usdt", "time_ns": 0, "service": service});
        self.with(0, process).with(end, json!({"type": "exit", "time_ns": end}))
    }

    pub fn with(mut self, time_ns: u64, mut record: Value) -> Self {
        (record["pid"], record["tid"]) = (self.pid.into(), self.pid.into());
        (record["comm"], record["language"]) = ("java".into(), "java".into());
        self.records.push((time_ns, record));
        self
    }

    /// A pause in the middle of each period. `facts` gets its number, and may replace any field.
    pub fn pauses(self, period_ns: u64, length_ns: u64, facts: impl Fn(u64) -> Value) -> Self {
        (0..self.seconds * SECOND / period_ns).fold(self, |this, number| {
            let start = number * period_ns + period_ns / 2;
            let mut pause = json!({
                "type": "gc", "start_ns": start, "duration_ns": length_ns, "pause": true,
                "name": "young", "description": "young",
            });
            pause.as_object_mut().unwrap().append(facts(number).as_object_mut().unwrap());
            this.with(start + pause["duration_ns"].as_u64().unwrap(), pause)
        })
    }

    pub fn plain_pauses(self, period_ns: u64, length_ns: u64) -> Self {
        self.pauses(period_ns, length_ns, |_| json!({}))
    }

    /// A major collection each second, after which the heap has so many MiB.
    pub fn live_heap(self, mebibytes: impl Fn(u64) -> u64) -> Self {
        self.pauses(SECOND, MS, |second| {
            let after = mebibytes(second) * MIB;
            json!({"kind": "major", "heap_before_bytes": after + 100 * MIB, "heap_after_bytes": after})
        })
    }

    /// In each second the collector uses so many milliseconds of CPU time, and the program so many.
    pub fn cpu(self, collector_ms: u64, program_ms: u64) -> Self {
        (1..=self.seconds).fold(self, |this, second| {
            let (time, all) = (second * SECOND, (collector_ms + program_ms) * MS);
            let cpu = json!({
                "type": "cpu", "time_ns": time, "cpu_ns": all, "collector_cpu_ns": collector_ms * MS,
            });
            this.with(time - 1, cpu)
        })
    }

    pub fn resident(self, mebibytes: impl Fn(u64) -> u64) -> Self {
        (0..self.seconds).fold(self, |this, second| {
            let (time, bytes) = (second * SECOND, mebibytes(second) * MIB);
            this.with(time, json!({"type": "memory", "time_ns": time, "rss_bytes": bytes}))
        })
    }

    pub fn lines(mut self) -> String {
        self.records.sort_by_key(|(time, _)| *time);
        self.records.iter().map(|(_, record)| format!("{record}\n")).collect()
    }
}

pub fn a_minute_of(service: &str) -> Recording {
    Recording::lasting(60).process(service)
}
