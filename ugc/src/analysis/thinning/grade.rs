//! The steps in which a history is thinned.

use std::time::Duration;

use crate::analysis::findings::NOTICEABLE_NS;

/// How thin a recording is.
#[derive(Clone, Copy, Debug)]
pub struct Grade {
    pub period: Duration,
    /// Each stop of the process that lasts this long keeps its record.
    pub(super) long_ns: u64,
    /// Whether short spans keep theirs too, unless they are a flood.
    pub(super) keeps_short: bool,
}

impl Grade {
    /// The period of the first is also how much a kill can lose.
    pub const ALL: [Self; 3] = [
        Self { period: Duration::from_millis(500), long_ns: 10_000_000, keeps_short: true },
        Self { period: Duration::from_secs(60), long_ns: NOTICEABLE_NS, keeps_short: false },
        Self { period: Duration::from_secs(300), long_ns: NOTICEABLE_NS, keeps_short: false },
    ];
    pub const THINNEST: Self = Self::ALL[2];

    pub fn period_ns(self) -> u64 {
        self.period.as_nanos() as u64
    }
}
