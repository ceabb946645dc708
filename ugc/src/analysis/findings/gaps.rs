//! What the figures lack. These findings say nothing about the program, and raise no alarm.

use super::case::{Case, remark};
use crate::{
    analysis::units::count,
    record::{Finding, Summary},
};

pub fn missing_collections(case: &Case) -> Option<Finding> {
    let Summary { lost_hits, untraced_processes, .. } = case.summary;
    let mut causes = Vec::new();
    if lost_hits > 0 {
        causes.push(format!("ugc lost {}", count(lost_hits, "event")));
    }
    if untraced_processes > 0 {
        causes.push(format!(
            "ugc traced only a sample of a large or churning pool, and left out {}",
            count(untraced_processes, "process")
        ));
    }
    if case.is_filtered {
        causes.push("the recording was made with -M, -F, --where, --explicit or -S".into());
    }
    let text = format!("Collections may be missing, because {}.", causes.join(", and because "));
    (!causes.is_empty()).then(|| remark("incomplete", text))
}

pub fn reached_bounds(case: &Case) -> impl Iterator<Item = Finding> {
    case.reached.iter().map(|bound| remark("limit-reached", format!("{bound}.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_of_missing_collections_is_named() {
        let mut case = Case::of_a_minute(1, 1);
        assert!(missing_collections(&case).is_none());
        (case.summary.lost_hits, case.is_filtered) = (2, true);
        let text = missing_collections(&case).unwrap().text;
        assert!(text.contains("lost 2 events, and because the recording"), "{text}");
    }
}
