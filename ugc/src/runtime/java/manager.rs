//! One collection by one memory manager, and the facts that follow from its pools.

use super::probes::MAX_POOLS;
use crate::{
    probe::{Begun, Mark, Span},
    record::{Kind, Pool},
};

/// A pool's size at one moment.
#[derive(Clone, Copy)]
pub struct PoolSize {
    pub used: u64,
    pub committed: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Clone, Default)]
pub struct ManagerSpan {
    pub manager: Option<String>,
    pub begin: Mark,
    pub end: Option<Mark>,
    pub cause: Option<String>,
    /// For G1: whether the pause may have collected old regions too.
    pub is_mixed: Option<bool>,
    pools: Vec<(String, PoolSize, Option<PoolSize>)>,
    /// Whether a pool could not be read, or was one too many. No size is then reported, because the
    /// sum of the others would be too small.
    pub lacks_a_pool: bool,
}

impl Begun for ManagerSpan {}

impl ManagerSpan {
    pub fn new(manager: Option<&str>, begin: Mark) -> Self {
        Self { manager: manager.map(str::to_owned), begin, ..Self::default() }
    }

    pub fn has_pool(&self, name: &str) -> bool {
        self.pools.iter().any(|(other, ..)| other == name)
    }

    /// Keeps a pool's first reading before the span's end as its size before, and its first reading
    /// after the end as its size after.
    pub fn add_reading(&mut self, name: &str, usage: PoolSize) {
        match self.pools.iter().position(|(other, ..)| other == name) {
            Some(known) if self.end.is_some() => drop(self.pools[known].2.get_or_insert(usage)),
            None if self.end.is_none() && self.pools.len() == MAX_POOLS => self.lacks_a_pool = true,
            None if self.end.is_none() => self.pools.push((name.to_owned(), usage, None)),
            _ => {}
        }
    }

    /// As [`Self::add_reading`], for all the readings at one end of the span. At its end, a pool
    /// that has no size after is dropped, so that the span is complete.
    pub fn add_all_readings(&mut self, readings: Vec<(&str, PoolSize)>) {
        for (name, usage) in readings {
            self.add_reading(name, usage);
        }
        if self.end.is_some() {
            self.pools.retain(|(.., after)| after.is_some());
        }
    }

    pub fn is_complete(&self) -> bool {
        self.end.is_some() && self.pools.iter().all(|(.., after)| after.is_some())
    }

    /// Fills in the facts of `span`. If G1 may have freed a humongous object, the growth of its old
    /// pool does not tell what was promoted.
    pub fn describe(self, span: &mut Span, may_have_freed_humongous: bool) {
        let facts = &mut span.facts;
        facts.set_kind(self.manager.as_deref().and_then(kind_of));
        facts.reason = self.cause;
        if self.lacks_a_pool {
            return;
        }
        facts.pools.extend(self.pools.into_iter().filter_map(|(name, before, after)| {
            Some(Pool {
                name,
                used_before_bytes: before.used,
                used_after_bytes: after?.used,
                committed_before_bytes: before.committed,
                committed_bytes: after?.committed,
                max_before_bytes: before.max,
                max_bytes: after?.max,
            })
        }));

        let heap: Vec<&Pool> = facts.pools.iter().filter(|pool| is_in_heap(&pool.name)).collect();
        let sum = |size: fn(&Pool) -> Option<u64>| {
            heap.iter()
                .try_fold(0u64, |sum, pool| sum.checked_add(size(pool)?))
                .filter(|_| !heap.is_empty())
        };
        // G1's pools leave out the regions that it is allocating from.
        if !heap.iter().any(|pool| pool.name.starts_with("G1 ")) {
            facts.heap_before_bytes = sum(|pool| Some(pool.used_before_bytes));
            facts.heap_after_bytes = sum(|pool| Some(pool.used_after_bytes));
        }
        facts.total_bytes = sum(|pool| pool.committed_before_bytes);

        if facts.kind != Some(Kind::Minor) || !span.pause {
            return;
        }
        if let Some(eden) = heap.iter().find(|pool| pool.name.contains("Eden")) {
            facts.nursery_bytes = eden.committed_before_bytes;
            facts.nursery_used_bytes = Some(eden.used_before_bytes);
        }
        // The old pool's growth is what was promoted only if the pause freed nothing from that
        // pool.
        let only_grows = |pool: &&&Pool| match &*pool.name {
            "Tenured Gen" | "PS Old Gen" => true,
            "G1 Old Gen" => self.is_mixed == Some(false) && !may_have_freed_humongous,
            _ => false,
        };
        let old = heap.iter().find(only_grows);
        facts.set_promoted(
            old.and_then(|old| old.used_after_bytes.checked_sub(old.used_before_bytes)),
        );
    }
}

fn is_in_heap(pool: &str) -> bool {
    !(pool.starts_with("Code") || pool == "Metaspace" || pool == "Compressed Class Space")
}

/// The kind follows from the manager's name. The `full` operand of `gc__begin` is no use for this:
/// it says what was asked for, not what was done.
fn kind_of(manager: &str) -> Option<Kind> {
    match manager {
        "Copy" | "ParNew" | "PS Scavenge" | "G1 Young Generation" | "ZGC Minor Cycles" => {
            Some(Kind::Minor)
        }
        "MarkSweepCompact"
        | "ConcurrentMarkSweep"
        | "PS MarkSweep"
        | "G1 Old Generation"
        | "ZGC Major Cycles" => Some(Kind::Major),
        _ => None,
    }
}
