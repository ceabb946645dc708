//! Compares ugc's figures with a runtime's own.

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

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2]
}

/// Takes ugc's and the runtime's nanoseconds for the same collections, in the same order. The
/// counts must be equal, and the median difference within 0.3 ms or 5% of the median duration.
#[track_caller]
pub fn assert_durations_agree(
    label: &str,
    traced: impl IntoIterator<Item = u64>,
    logged: impl IntoIterator<Item = f64>,
) {
    let (traced, logged): (Vec<u64>, Vec<f64>) =
        (traced.into_iter().collect(), logged.into_iter().collect());
    assert_eq!(traced.len(), logged.len(), "{label}: counts of ugc and of the runtime");
    assert!(!logged.is_empty(), "{label}: the runtime logged no collection");
    let difference =
        median(traced.iter().zip(&logged).map(|(&traced, logged)| (traced as f64 - logged).abs()));
    let typical = median(logged.iter().copied());
    println!(
        "{label}: {} collections, median {:.3} ms, off by {:.3} ms",
        traced.len(),
        typical / 1e6,
        difference / 1e6
    );
    assert!(difference <= (typical * 0.05).max(300e3), "{label}: {traced:?} against {logged:?}");
}
