//! Finds the runtime system's `RTSStats`. Its layout is public, in `RtsAPI.h`, but its address is
//! not, and the number of totals before its `GCDetails` changes with the release.

use anyhow::{Result, bail};

use crate::{
    code::{arch::Addition, locate::Found},
    probe::Value,
};

/// The offsets among the totals.
const MAJORS: u64 = 4;
const PEAK_MEMORY: u64 = 48;

/// The offsets in `GCDetails`, which describes the last collection.
const GENERATION: u64 = 0;
const THREADS: u64 = 4;
const ALLOCATED: u64 = 8;
const LIVE: u64 = 16;
const SLOP: u64 = 40;
const MEMORY: u64 = 48;
const COPIED: u64 = 56;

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
            Addition::OneTo(count) => Some(count),
            Addition::SomeTo(_) => None,
        }));
        let totals = counts.iter().filter(|count| counts.contains(&count.wrapping_add(MAJORS)));

        let stores = Vec::from_iter(code.iter().flat_map(|part| part.stored_globals()));
        let is_details = |at: &u64| {
            let is_stored = |offset, size| stores.contains(&(at.wrapping_add(offset), size));
            [GENERATION, THREADS].into_iter().all(|offset| is_stored(offset, 4))
                && [ALLOCATED, LIVE, SLOP, MEMORY, COPIED].into_iter().all(|it| is_stored(it, 8))
        };
        // The totals begin with fields of the same sizes.
        let details = stores.iter().map(|&(at, _)| at).filter(|at| !counts.contains(at));
        let details = details.filter(is_details);
        match (&Vec::from_iter(totals)[..], &Vec::from_iter(details)[..]) {
            (&[&totals], &[details]) => Ok(Self { totals, details }),
            _ => bail!("{report} keeps its statistics in an unknown way"),
        }
    }

    pub fn majors(&self) -> Value {
        Value::address(self.totals).load(MAJORS as i32).unsigned()
    }

    pub fn peak_memory(&self) -> Value {
        Value::address(self.totals).load(PEAK_MEMORY as i32)
    }

    pub fn generation(&self) -> Value {
        self.detail(GENERATION).unsigned()
    }

    pub fn allocated(&self) -> Value {
        self.detail(ALLOCATED)
    }

    pub fn live(&self) -> Value {
        self.detail(LIVE)
    }

    pub fn slop(&self) -> Value {
        self.detail(SLOP)
    }

    pub fn memory(&self) -> Value {
        self.detail(MEMORY)
    }

    pub fn copied(&self) -> Value {
        self.detail(COPIED)
    }

    fn detail(&self, offset: u64) -> Value {
        Value::address(self.details).load(offset as i32)
    }
}
