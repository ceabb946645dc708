//! Reads figures from records, to compare them with a runtime's own.

use regex::Regex;
use serde_json::Value;

/// Fields that a record must have.
pub trait Fields {
    fn number(&self, field: &str) -> u64;
    fn text(&self, field: &str) -> &str;
}

impl Fields for Value {
    #[track_caller]
    fn number(&self, field: &str) -> u64 {
        self[field].as_u64().unwrap_or_else(|| panic!("no number {field} in {self}"))
    }

    #[track_caller]
    fn text(&self, field: &str) -> &str {
        self[field].as_str().unwrap_or_else(|| panic!("no text {field} in {self}"))
    }
}

pub fn durations(records: &[&Value]) -> Vec<u64> {
    records.iter().map(|record| record.number("duration_ns")).collect()
}

/// What a program wrote once it was traced, which it begins with these words.
pub fn traced_part(log: &str) -> &str {
    log.split_once("traced from here\n").unwrap_or_else(|| panic!("no start in\n{log}")).1
}

/// The `N` groups of each match of `pattern`.
pub fn matches<'a, const N: usize>(log: &'a str, pattern: &str) -> Vec<[&'a str; N]> {
    Regex::new(pattern).unwrap().captures_iter(log).map(|found| found.extract().1).collect()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    assert!(!values.is_empty(), "there is nothing to take the median of");
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2]
}
