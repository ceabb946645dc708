//! Makes hours of a host's records, and keeps the right answers beside them.

use std::{collections::BTreeMap, fmt::Write};

use crate::recording::{EPOCH, MS, SECOND};

pub struct Host {
    pub lines: String,
    /// For each service, each of its pauses: its end in nanoseconds from [`EPOCH`], and its length.
    pub pauses: BTreeMap<&'static str, Vec<[u64; 2]>>,
    epoch_ns: u64,
    random: u64,
}

/// The time of day that is so many seconds after [`EPOCH`].
pub fn at(seconds: u64) -> String {
    format!("@{}", EPOCH + seconds)
}

impl Host {
    /// A trace that starts so many seconds after [`EPOCH`].
    pub fn traced_from(seconds: u64) -> Self {
        let time = jiff::Timestamp::from_second((EPOCH + seconds) as i64).unwrap();
        let lines = format!(r#"{{"type":"start","schema":1,"time":"{time}","wide":true}}"#) + "\n";
        Self { lines, pauses: BTreeMap::new(), epoch_ns: seconds * SECOND, random: 1 }
    }

    /// Numbers that compress no better than measured ones.
    pub fn below(&mut self, limit: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) % limit
    }

    pub fn start(&mut self, time_ns: u64, pid: u32, service: &str, start_ticks: u64) {
        let owner =
            format!(r#""pid":{pid},"comm":"app","language":"python","service":"{service}""#);
        let rest = format!(r#""time_ns":{time_ns},"start_ticks":{start_ticks}"#);
        writeln!(self.lines, r#"{{"type":"process",{owner},{rest}}}"#).unwrap();
    }

    pub fn exit(&mut self, time_ns: u64, pid: u32, cause: &str) {
        writeln!(
            self.lines,
            r#"{{"type":"exit","pid":{pid},"time_ns":{time_ns},"cause":"{cause}"}}"#
        )
        .unwrap();
    }

    pub fn pause(&mut self, end_ns: u64, pid: u32, service: &'static str, length_ns: u64) {
        self.pauses.entry(service).or_default().push([self.epoch_ns + end_ns, length_ns]);
        let (start_ns, freed) = (end_ns - length_ns, 1 + self.below(1 << 30));
        let owner = format!(r#""pid":{pid},"tid":{pid},"comm":"app","language":"python""#);
        let time = format!(r#""start_ns":{start_ns},"duration_ns":{length_ns},"pause":true"#);
        let kind = format!(r#""name":"gen 0","description":"gen 0","collected_objects":{freed}"#);
        writeln!(self.lines, r#"{{"type":"gc",{owner},{time},{kind}}}"#).unwrap();
    }

    pub fn short_pause(&mut self, end_ns: u64, pid: u32, service: &'static str) {
        let (length_ns, late_ns) = (10_000 + self.below(MS / 5), self.below(MS / 5));
        self.pause(end_ns + late_ns, pid, service, length_ns);
    }

    /// The count and the total length of those that end between two seconds after [`EPOCH`].
    pub fn totals(&self, service: &str, [since, until]: [u64; 2]) -> [u64; 2] {
        let is_inside = |pause: &&[u64; 2]| (since * SECOND..until * SECOND).contains(&pause[0]);
        let inside = self.pauses[service].iter().filter(is_inside);
        [inside.clone().count() as u64, inside.map(|pause| pause[1]).sum()]
    }
}
