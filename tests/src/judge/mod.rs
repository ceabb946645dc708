//! Judges ugc's durations by a runtime's own.
//!
//! The two clocks are read microseconds apart, so the [`rules`] allow little. But a thread can lose
//! its CPU between the two readings, and the figures alone cannot tell that from a fault of ugc.
//! What tells them apart is that the fault recurs. So after a disagreement the test is run again,
//! and most runs must agree: see [`retrial`].

pub mod retrial;
pub mod rules;

use self::rules::{Durations, EMULATED_SHARE};
use crate::{
    guest,
    recorder::{self, Entry},
};

/// Takes ugc's and the runtime's nanoseconds for the same collections, in the same order. Their
/// count, their median, their total and each of the longest must agree. They must also be long
/// enough that they would not agree if ugc had zeroed them, doubled them or halved the longest.
///
/// This may run the calling test again, in which `label` must be the same.
#[track_caller]
pub fn assert_durations_agree(
    label: &str,
    traced: impl IntoIterator<Item = u64>,
    logged: impl IntoIterator<Item = f64>,
) {
    let (traced, logged) = (Vec::from_iter(traced), Vec::from_iter(logged));
    assert_eq!(traced.len(), logged.len(), "{label}: counts of ugc and of the runtime");
    assert!(!logged.is_empty(), "{label}: the runtime logged no collection");
    let durations = Durations::new(traced.iter().map(|&ns| ns as f64).collect(), logged.clone());
    recorder::append(&Entry::Durations { label: label.into(), traced, logged });

    let verdict = if guest::is_emulated() { durations.judge_roughly() } else { durations.judge() };
    settle(label, &durations, verdict);
}

/// Takes ugc's and the runtime's nanoseconds for the same stalls. Their count must be equal, and
/// their sums within `allowance`. This too may run the calling test again.
#[track_caller]
pub fn assert_sums_agree(label: &str, traced: &[u64], logged: &[f64], allowance: f64) {
    assert_eq!(traced.len(), logged.len(), "{label}: counts of ugc and of the runtime");
    assert!(!logged.is_empty(), "{label}: the runtime logged nothing");
    let durations = Durations::new(traced.iter().map(|&ns| ns as f64).collect(), logged.into());
    let emulated = guest::is_emulated().then(|| logged.iter().sum::<f64>() * EMULATED_SHARE);
    settle(label, &durations, durations.judge_sum(allowance + emulated.unwrap_or(0.0)));
}

/// Takes the verdict of a test's own rule for durations. An objection gets a retrial.
#[track_caller]
pub fn assert_upheld(label: &str, verdict: Result<String, String>) {
    crate::assert_runs_alone();
    retrial::announce(label, &verdict);
    if let Err(objection) = verdict
        && let Err(retrials) = retrial::ask_for(label)
    {
        panic!("{label}: {objection}\nIt did not agree in most runs:\n{retrials}");
    }
}

#[track_caller]
fn settle(label: &str, durations: &Durations, verdict: Result<String, String>) {
    let verdict = verdict.map_err(|objection| format!("{objection}\n{durations:?}"));
    if let Err(objection) = &verdict {
        assert!(durations.may_differ_by_chance() || guest::is_emulated(), "{label}: {objection}");
    }
    assert_upheld(label, verdict);
}
