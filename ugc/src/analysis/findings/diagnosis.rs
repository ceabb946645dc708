//! Has the runtime explain a finding, and puts its answer into words.

use super::case::Case;
use crate::{
    analysis::units::{rate, ratio_range, size},
    record::{Advice, Finding},
    tuning::{Complaint, Diagnosis, Group, Profile},
};

/// The runtime's answer, or else what it says of the costliest reason.
pub fn ask(case: &Case, groups: &[Group], complaint: Complaint) -> Option<Diagnosis> {
    let (version, summary) = (case.version, &case.summary);
    let profile = Profile { complaint, version, summary, cpus: case.usable_cpus(), groups };
    let by_reason = || {
        let reason = case.meanings.reason_of(profile.culprit()?)?;
        let is_of_reasons = !matches!(complaint, Complaint::Threads { .. });
        is_of_reasons.then(|| reason.into())
    };
    let mut diagnosis = (case.meanings.diagnose)(&profile).or_else(by_reason)?;
    // A model fitted to the time before and after a change holds for neither.
    if let Some(advice) = &mut diagnosis.advice
        && advice.expects.iter().any(|(name, _)| case.changed_settings.contains(name.as_str()))
    {
        (advice.collections_ratio, advice.collections_range, advice.time_range) =
            (None, None, None);
    }
    Some(diagnosis)
}

/// Adds the cause and its cure to `finding`. There were so many `collections` in all.
pub fn tell(finding: &mut Finding, diagnosis: Diagnosis, case: &Case, collections: u64) {
    let per_second = collections as f64 * 1e9 / case.summary.observed_ns().max(1) as f64;
    let Diagnosis { cause, advice, remedy } = diagnosis;
    let is_of_count =
        advice.as_ref().is_some_and(|it| it.collections_ratio.is_some_and(|it| it != 1.0));
    finding.text += &match is_of_count {
        true => format!(" It collects {}, because {cause}.", rate(per_second)),
        false => format!(" That is because {cause}."),
    };
    finding.text.extend(advice.as_ref().map(|advice| prediction(advice, per_second)));
    finding.text.extend(remedy.map(|remedy| format!(" {remedy}.")));
    finding.advice = advice;
}

fn prediction(advice: &Advice, per_second: f64) -> String {
    let count = match (advice.collections_range, advice.collections_ratio) {
        (_, Some(0.0)) => Some("end those collections".to_owned()),
        (None, Some(1.0)) => None,
        (Some([0.0, high]), _) => Some(format!("make that at most {}", rate(per_second * high))),
        (Some([low, high]), _) => Some(format!(
            "make that from {} to {}",
            rate(per_second * low),
            rate(per_second * high)
        )),
        (None, ratio) => ratio.map(|it| format!("make that about {}", rate(per_second * it))),
    };
    let time = advice.time_range.filter(|&[_, high]| high > 0.0);
    let time = time.map(|range| format!("leave {} of GC's time", ratio_range(range)));
    let memory = advice.extra_bytes.filter(|&bytes| bytes > 0);
    let memory =
        memory.map(|bytes| format!(", for about {} more", size(bytes))).unwrap_or_default();
    match Vec::from_iter(count.into_iter().chain(time)).join(", and ") {
        effects if effects.is_empty() => format!(" Use {}{memory}.", advice.setting),
        effects => format!(" {} would {effects}{memory}.", advice.setting),
    }
}
