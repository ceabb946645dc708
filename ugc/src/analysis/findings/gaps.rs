//! What was not seen. These findings say nothing about the program, and raise no alarm, but
//! withhold the all-clear from what they concern.

use std::collections::BTreeMap;

use super::wording::{ALL_CLEAR, INCOMPLETE, NOT_JUDGED, TOO_LITTLE, remark};
use crate::{
    analysis::{bound::Reached, units::count},
    record::{Finding, Gap, Record, Summary, Text},
    sys::text::printable,
};

/// Bounds memory. A recording may name any number of causes, and one is enough to do the job.
const MAX_CAUSES: usize = 8;

/// The latest gap of each cause.
#[derive(Clone, Default)]
pub struct Gaps(BTreeMap<Text, Gap>);

impl Gaps {
    pub fn may_hide_fault(&self) -> bool {
        self.0.values().any(Gap::may_hide_fault)
    }

    pub fn add(&mut self, gap: &Gap) {
        self.0.insert(gap.cause.clone(), gap.clone());
        if self.0.len() > MAX_CAUSES {
            self.0.pop_last();
        }
    }

    /// Takes `record` if it tells of a gap that concerns every process.
    pub fn note_if_of_all(&mut self, record: &Record) {
        match record {
            Record::Gap(gap) if gap.pid.is_none() => self.add(gap),
            Record::Start(start) if let Some(gap) = start.gap() => self.add(&gap),
            _ => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.values().for_each(|gap| self.add(gap));
    }

    /// Returns those of the interval that ends, and keeps those that last.
    pub fn close(&mut self) -> Self {
        let all = self.clone();
        self.0.retain(|_, gap| gap.lasts());
        all
    }

    /// A gap may also be why too little was seen, and then has the better remedy.
    pub fn withhold_all_clear(&self, findings: &mut Vec<Finding>) {
        let is_verdict = |finding: &Finding| [ALL_CLEAR, TOO_LITTLE].contains(&finding.name);
        findings.retain(|finding| !(self.may_hide_fault() && is_verdict(finding)));
        let after_alarms = findings.partition_point(|finding| finding.alarm);
        let said = self.0.values().map(|gap| match gap.may_hide_fault() {
            true => unseen(&printable(&gap.text)),
            false => remark(NOT_JUDGED, format!("Not judged: {}.", printable(&gap.text))),
        });
        findings.splice(after_alarms..after_alarms, said);
    }
}

/// `what` says what was not seen, and how to see it.
pub fn unseen(what: &str) -> Finding {
    remark(INCOMPLETE, format!("Not everything was seen: {what}."))
}

pub fn missing_collections(summary: &Summary) -> impl Iterator<Item = Finding> {
    let Summary { lost_hits, untraced_processes, .. } = *summary;
    let lost = (lost_hits > 0).then(|| {
        format!(
            "ugc lost {}, so collections may be missing. Trace fewer processes, and write to a \
             file with -o",
            count(lost_hits, "event")
        )
    });
    let left_out = (untraced_processes > 0).then(|| {
        format!(
            "ugc traced only a sample of a large or churning pool, and left out {}. Choose fewer, \
             by PID or with --match",
            count(untraced_processes, "process")
        )
    });
    lost.into_iter().chain(left_out).map(|what| unseen(&what))
}

pub fn reached_bounds(reached: &Reached) -> impl Iterator<Item = Finding> {
    reached.iter().map(|bound| remark("limit-reached", format!("{bound}.")))
}

#[cfg(test)]
mod tests {
    use super::{super::wording::alarm, *};
    use crate::record::GapCause;

    #[test]
    fn a_gap_takes_the_place_of_the_all_clear_and_follows_an_alarm() {
        let mut gaps = Gaps::default();
        for text in ["1 child", "2 children"] {
            gaps.add(&Gap::new(GapCause::Children, None, text.into()));
        }
        let texts = |first: Finding| {
            let mut findings = vec![first];
            gaps.withhold_all_clear(&mut findings);
            Vec::from_iter(findings.into_iter().map(|finding| finding.text))
        };
        let unseen = "Not everything was seen: 2 children.";
        assert_eq!(texts(remark(ALL_CLEAR, "Fine.".into())), [unseen]);
        assert_eq!(texts(alarm("a", 1, "Bad.".into())), ["Bad.", unseen]);
    }

    #[test]
    fn an_interruption_concerns_only_its_own_interval() {
        for (cause, lasts) in [(GapCause::Interruption, false), (GapCause::BlindSpot, true)] {
            let mut gaps = Gaps::default();
            gaps.add(&Gap::new(cause, Some(1), String::new()));
            assert_eq!([(); 2].map(|()| gaps.close().may_hide_fault()), [true, lasts]);
        }
    }
}
