//! What the rules share to make their findings.

use crate::record::Finding;

pub const MILLISECOND: u64 = 1_000_000;
pub const ALL_CLEAR: &str = "nothing-wrong";
pub const TOO_LITTLE: &str = "too-little-data";
pub const NOT_JUDGED: &str = "not-judged";
pub const INCOMPLETE: &str = "incomplete";

pub fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub fn alarm(name: &'static str, cost_ns: u64, text: String) -> Finding {
    Finding { name, alarm: true, text, cost_ns: Some(cost_ns), ..Finding::default() }
}

pub fn remark(name: &'static str, text: String) -> Finding {
    Finding { name, text, ..Finding::default() }
}
