//! The `gap` record, and its causes.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::values::Text;

/// Something that ugc knows it does not see.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// `None` if it concerns every process.
    pub pid: Option<u32>,
    /// The name of a [`GapCause`]. A later gap with the same cause takes the place of this one.
    pub cause: Text,
    /// What was not seen, and how to see it.
    pub text: String,
    /// The time of which a history has nothing.
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum GapCause {
    /// The build has pauses or stalls that ugc cannot probe.
    BlindSpot,
    /// Children that run a runtime were not traced, or not from their start.
    Children,
    /// Children came and went, and ugc does not know what they ran.
    UnseenChildren,
    Untraceable,
    /// Other processes have a runtime that is not traced. That says nothing against those that are.
    NotJudged,
    /// The runtime has counted collections that fired no probe.
    Shortfall,
    /// Options such as `-M` kept collections out of a recording.
    Filtered,
    /// The process was without probes for a while. This gap is over when it is recorded.
    Interruption,
    /// A history has nothing of some time, as when ugc was not running.
    NotRecorded,
    /// A history has let go of one service's past.
    NoRoom,
    /// The period of a replay has only a part of some totals.
    Thinned,
}

impl GapCause {
    fn name(self) -> &'static str {
        match self {
            Self::BlindSpot => "blind-spot",
            Self::Children => "children",
            Self::UnseenChildren => "unseen-children",
            Self::Untraceable => "untraceable",
            Self::NotJudged => "not-judged",
            Self::Shortfall => "shortfall",
            Self::Filtered => "filtered",
            Self::Interruption => "interruption",
            Self::NotRecorded => "not-recorded",
            Self::NoRoom => "no-room",
            Self::Thinned => "thinned",
        }
    }
}

impl Gap {
    pub fn new(cause: GapCause, pid: Option<u32>, text: String) -> Self {
        Self { pid, cause: cause.name().into(), text, start_ns: None, end_ns: None }
    }

    pub fn during(self, time: Range<u64>) -> Self {
        Self { start_ns: Some(time.start), end_ns: Some(time.end), ..self }
    }

    pub fn time(&self) -> Option<Range<u64>> {
        Some(self.start_ns?..self.end_ns?)
    }

    /// Its time, if the history has nothing at all of that.
    pub fn time_not_recorded(&self) -> Option<Range<u64>> {
        self.time().filter(|_| self.cause == GapCause::NotRecorded.name())
    }

    /// Whether what was traced lacks something, so that it can get no all-clear.
    pub fn may_hide_fault(&self) -> bool {
        self.cause != GapCause::NotJudged.name()
    }

    /// Whether it also concerns the time after its record.
    pub fn lasts(&self) -> bool {
        self.cause != GapCause::Interruption.name() && self.time().is_none()
    }
}
