//! Tells a flood of short spans from a burst, for each service by itself.

use std::{collections::BTreeMap, sync::Arc};

/// A service keeps this many short spans a second, after a burst of [`BURST`].
const PER_SECOND: u64 = 32;
const BURST: u64 = 2000;
const COST_NS: u64 = 1_000_000_000 / PER_SECOND;

/// For each service that has used some, the time at which it has its whole burst again.
#[derive(Default)]
pub struct Allowances(BTreeMap<Arc<str>, u64>);

impl Allowances {
    pub fn take(&mut self, service: &Arc<str>, now_ns: u64) -> bool {
        let full_at = self.0.entry(service.clone()).or_default();
        let is_allowed = full_at.saturating_sub(now_ns) < BURST * COST_NS;
        if is_allowed {
            *full_at = now_ns.max(*full_at).saturating_add(COST_NS);
        }
        is_allowed
    }

    pub fn forget_full(&mut self, now_ns: u64) {
        self.0.retain(|_, full_at| *full_at > now_ns);
    }
}
