//! The verdicts that lead a summary. Each gives its evidence, and says what to do.
//!
//! A rule is one file: evidence in, at most one finding out. Most need only the [`Case`]. A rule
//! that needs totals which no summary shows keeps them itself, as a field of [`Evidence`].
//! docs/findings.md lists the thresholds.

mod all_clear;
mod case;
mod cost;
mod explicit;
mod gaps;
mod leak;
mod memory_stalls;
mod promotion;
mod safepoints;
mod waits;

pub use self::{all_clear::LEAK_UNTOLD, case::Case};
use self::{
    explicit::ExplicitPauses, memory_stalls::MarkAssists, promotion::Promotion, waits::Waits,
};
use crate::record::{Finding, Meanings, Span};

/// The totals that findings rest on, beyond those that a summary shows.
#[derive(Default)]
pub struct Evidence {
    waits: Waits,
    explicit: ExplicitPauses,
    assists: MarkAssists,
    promotion: Promotion,
}

impl Evidence {
    pub fn add_pause(&mut self, pause: &Span, meanings: &Meanings) {
        self.waits.add(pause);
        self.explicit.add(pause, meanings);
        self.assists.add(pause);
        self.promotion.add(pause);
    }

    /// Notes that events were lost, so the next collection may not directly follow the last.
    pub fn note_gap(&mut self) {
        self.explicit.note_gap();
    }

    pub fn merge(&mut self, other: Self) {
        self.waits.merge(other.waits);
        self.explicit.merge(other.explicit);
        self.assists.merge(other.assists);
        self.promotion.merge(other.promotion);
    }

    /// The findings, of which there is always at least one.
    pub fn findings(&self, case: &Case) -> Vec<Finding> {
        let outside_cause = self.waits.find(case).or_else(|| safepoints::find(case));
        // Advice on the collector would mislead where the collector is not what is slow.
        let cost = cost::find(case, self.waits.explained_ns()).filter(|_| outside_cause.is_none());
        let found = [
            outside_cause,
            leak::find(case),
            self.explicit.find(case),
            self.assists.find(case),
            self.promotion.find(case),
            cost,
            gaps::missing_collections(case),
        ];
        let mut findings = Vec::from_iter(found.into_iter().flatten());
        if findings.is_empty() {
            findings.push(all_clear::find(case));
        }
        findings.extend(gaps::reached_bounds(case));
        findings
    }
}
