//! Finds the runtime system's `RTSStats`. Its layout is public, in `rts/include/RtsAPI.h`, but its
//! address is not, and the number of totals before its `GCDetails` changes with the release.

use anyhow::{Result, bail};

use crate::{
    code::{arch::Addition, locate::Found},
    probe::Value,
};

/// `RTSStats`.
pub mod totals {
    pub const GCS: i32 = 0;
    pub const MAJOR_GCS: i32 = 4;
    pub const MAX_MEM_IN_USE_BYTES: i32 = 48;
}

/// `GCDetails`, which describes the last collection.
pub mod details {
    pub const GEN: i32 = 0;
    pub const THREADS: i32 = 4;
    pub const ALLOCATED_BYTES: i32 = 8;
    pub const LIVE_BYTES: i32 = 16;
    pub const SLOP_BYTES: i32 = 40;
    pub const MEM_IN_USE_BYTES: i32 = 48;
    pub const COPIED_BYTES: i32 = 56;
}

/// The addresses of the two structures.
pub struct Stats {
    totals: u64,
    details: u64,
}

impl Stats {
    /// `report` is `stat_endGC`. It counts all collections and the major ones in the first two
    /// fields, and fills in the details.
    pub fn written_by(report: &Found) -> Result<Self> {
        let code = report.decoded()?;
        let additions = code.iter().flat_map(|part| part.additions());
        let counts = Vec::from_iter(additions.filter_map(|(_, addition)| match addition {
            Addition::OneTo(count) => count.as_address(),
            Addition::SomeTo(_) => None,
        }));
        let is_totals = |at: &&u64| counts.contains(&at.wrapping_add(totals::MAJOR_GCS as u64));
        let totals = counts.iter().filter(is_totals);

        let stores = Vec::from_iter(code.iter().flat_map(|part| part.stored_globals()));
        let is_details = |at: &u64| {
            use details::*;
            let is_stored =
                |offset: i32, size| stores.contains(&(at.wrapping_add(offset as u64), size));
            let words = [ALLOCATED_BYTES, LIVE_BYTES, SLOP_BYTES, MEM_IN_USE_BYTES, COPIED_BYTES];
            [GEN, THREADS].into_iter().all(|offset| is_stored(offset, 4))
                && words.into_iter().all(|it| is_stored(it, 8))
        };
        // The totals begin with fields of the same sizes.
        let details = stores.iter().map(|&(at, _)| at).filter(|at| !counts.contains(at));
        let details = details.filter(is_details);
        match (&Vec::from_iter(totals)[..], &Vec::from_iter(details)[..]) {
            (&[&totals], &[details]) => Ok(Self { totals, details }),
            _ => bail!("{report} keeps its statistics in an unknown way"),
        }
    }

    /// A field of [`totals`].
    pub fn total(&self, offset: i32) -> Value {
        Value::address(self.totals).load(offset)
    }

    /// A field of [`details`].
    pub fn detail(&self, offset: i32) -> Value {
        Value::address(self.details).load(offset)
    }
}
