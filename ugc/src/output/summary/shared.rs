//! The findings that many summaries of a batch have alike, each said once.

use std::collections::{BTreeMap, HashMap};

use super::text::name;
use crate::{
    analysis::{findings::LEAK_UNTOLD, units::count},
    record::{Finding, Summary},
};

const INCOMPLETE: &str = "incomplete";
const NOT_JUDGED: &str = "not-judged";
const ALL_CLEAR: &str = "nothing-wrong";
const TOO_LITTLE: &str = "too-little-data";

/// Whether [`findings`] speaks for it.
pub fn is_shared(finding: &Finding) -> bool {
    [INCOMPLETE, NOT_JUDGED, ALL_CLEAR, TOO_LITTLE].contains(&finding.name)
}

/// The text of each names the summaries that it concerns.
pub fn findings(batch: &[Summary]) -> Vec<Finding> {
    let mut sizes = HashMap::<String, u64>::new();
    batch.iter().for_each(|summary| *sizes.entry(name(summary)).or_default() += 1);
    let list = |summaries: Vec<&Summary>| {
        let mut names = Vec::from_iter(summaries.into_iter().map(name));
        names.sort();
        let listed = names.chunk_by(String::eq).map(|same| {
            let (name, some) = (&same[0], same.len() as u64);
            match sizes[name] {
                1 => name.clone(),
                all if all == some => format!("{name} ({})", count(all, "process")),
                all => format!("{some} of the {all} processes of {name}"),
            }
        });
        Vec::from_iter(listed).join(", ")
    };
    let mut gaps = BTreeMap::<&str, Vec<&Summary>>::new();
    for summary in batch {
        for gap in summary.findings.iter().filter(|finding| finding.name == INCOMPLETE) {
            gaps.entry(&gap.text).or_default().push(summary);
        }
    }
    let gaps = gaps.into_iter().map(|(gap, concerned)| {
        let whose =
            if concerned.len() == batch.len() { String::new() } else { list(concerned) + ": " };
        (INCOMPLETE, Some(whose + gap))
    });
    let sentence = |name: &str, caveat: &str, verdict: &str| {
        let has_it = |summary: &&Summary| {
            summary.findings.iter().any(|it| it.name == name && it.text.contains(caveat))
        };
        let alike = Vec::from_iter(batch.iter().filter(has_it));
        (!alike.is_empty()).then(|| format!("{verdict} {}.", list(alike)))
    };
    let clear =
        sentence(ALL_CLEAR, "", "Nothing is wrong with the collector's CPU time or its pauses in");
    let leak = sentence(ALL_CLEAR, LEAK_UNTOLD, &format!(" {LEAK_UNTOLD} in")).unwrap_or_default();
    // Every summary has the same one.
    let others = batch.iter().flat_map(|it| &it.findings).rfind(|it| it.name == NOT_JUDGED);
    let verdicts = [
        (ALL_CLEAR, clear.map(|clear| clear + &leak)),
        (TOO_LITTLE, sentence(TOO_LITTLE, "", "Too little was seen to judge")),
        (NOT_JUDGED, others.map(|it| it.text.clone())),
    ];
    let finding =
        |(name, text): (_, Option<_>)| Some(Finding { name, text: text?, ..Finding::default() });
    gaps.chain(verdicts).filter_map(finding).collect()
}
