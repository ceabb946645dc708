//! The bounds that keep memory constant, and that cost some accuracy once they are reached.

use std::{collections::BTreeSet, fmt};

/// The bounds that have been reached. Whoever shows the figures also says these.
pub type Reached = BTreeSet<Bound>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    /// The heaps of one process whose trend is followed.
    Trends,
    /// The heaps of one process whose last size is remembered.
    HeapSizes,
    Pools,
    Triggers,
    /// The distinct names and reasons of one summary.
    Reasons,
    /// The services or processes that have charts in the report.
    Timelines,
    /// The distinct names and reasons in one chart.
    ChartLabels,
    /// The exited processes whose metrics remain.
    ExitedSeries,
}

impl Bound {
    /// Whether a fault could go unseen once it is reached.
    pub fn may_hide_fault(self) -> bool {
        self == Self::Trends
    }

    pub const fn limit(self) -> usize {
        match self {
            Self::Trends => 16,
            Self::HeapSizes => 16_384,
            Self::Pools => 256,
            Self::Triggers => 1024,
            Self::Reasons => 128,
            Self::Timelines => 512,
            Self::ChartLabels => 64,
            Self::ExitedSeries => 1024,
        }
    }
}

/// A clause that says which bound it is, and what suffers.
impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (what, consequence) = match self {
            Self::Trends => ("live heaps in a process", "a leak in another may be missed"),
            Self::HeapSizes => ("heaps in a process", "the bytes allocated are unknown"),
            Self::Pools => ("memory pools", "some are left out"),
            Self::Triggers => ("lines that trigger pauses", "their figures may be too low"),
            Self::Reasons => ("kinds and reasons", "advice does not weigh the others"),
            Self::Timelines => ("charts", "those that lost the least time may lack points"),
            Self::ChartLabels => ("names and reasons in a chart", "some points have none"),
            Self::ExitedSeries => ("exited processes", "a scrape may miss how they ended"),
        };
        write!(f, "ugc keeps track of at most {} {what}, so {consequence}", self.limit())
    }
}
