//! Stops that were long because some threads were slow to reach a safepoint.

use super::case::{Case, alarm};
use crate::{
    analysis::units::time,
    record::{Finding, StallKind},
};

pub fn find(case: &Case) -> Option<Finding> {
    let summary = &case.summary;
    let stalls = summary.stalls.iter().find(|stall| stall.name == StallKind::Safepoint.name())?;
    if stalls.total_ns <= summary.stopped_ns / 2 || !case.matters(stalls.total_ns, stalls.max_ns) {
        return None;
    }
    let means = case.meanings.slow_thread_setting.map(|setting| format!(" with {setting}"));
    let text = format!(
        "Most of the time stopped was waiting for threads to reach a safepoint: {} of {}, and up \
         to {} at once. Don't tune the GC: find the slow thread{}.",
        time(stalls.total_ns),
        time(summary.stopped_ns),
        time(stalls.max_ns),
        means.unwrap_or_default(),
    );
    Some(alarm("safepoint", text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Meanings;

    #[test]
    fn it_needs_most_of_the_time_stopped_and_names_the_runtimes_setting() {
        let mut case = Case::of_a_minute(2, 60).into_stalls("safepoint", true);
        assert!(find(&case).unwrap().text.ends_with("the slow thread."));
        case.meanings = &Meanings { slow_thread_setting: Some("-x"), ..Meanings::NONE };
        assert!(find(&case).unwrap().text.ends_with("the slow thread with -x."));
        case.summary.stopped_ns *= 2;
        assert!(find(&case).is_none());
    }
}
