//! Reads the sizes of the memory pools, where no USDT probe passes them.
//!
//! A manager asks every pool for its usage before and after a collection, and stores the answers in
//! two arrays for `GarbageCollectorMXBean`. ugc copies each array when it is full. A probe on the
//! pools' getters would cost two hits for each pool, and also slow down every program that monitors
//! itself.

use anyhow::Result;

use super::{
    manager::PoolSize,
    offsets::{Offsets, PoolOffsets},
    probes::*,
};
use crate::{
    code::{arch::Use, locate::Found},
    probe::{Hit, Planner, Probe},
};

/// The entries of `begin` and `end` must keep the address of the manager.
pub fn plan(
    planner: &mut Planner<Role>,
    [begin, end]: &[Found; 2],
    offsets: Offsets,
) -> Result<()> {
    let PoolOffsets { count, list, name, before, after } = offsets.pools(begin, end)?;
    // The names are read where the manager first uses the list of pools, so that ZGC's short
    // pauses, which skip that code, cost no hits. A hit holds only a few strings, so several probes
    // share that instruction.
    let place = sole_use(begin, count.displacement as u64)?.unwrap_or(begin.code.start);
    for first in (0..MAX_POOLS).step_by(POOL_NAMES.len()) {
        let mut probe = Probe::new(Role::PoolNames { first });
        for (index, field) in (first as i32..).zip(POOL_NAMES) {
            probe = probe.read(field, list.clone().load(8 * index).load(name));
        }
        planner.instruction(&begin.to_string(), place, probe)?;
    }
    for (function, usages) in [(begin, before), (end, after)] {
        let probe = Probe::new(Role::PoolUsages).read_array(POOL_USAGES, usages, count.clone());
        planner.own_exits(function, probe)?;
    }
    Ok(())
}

/// The instruction of `function` that takes the address of `global`, if there is only one.
fn sole_use(function: &Found, global: u64) -> Result<Option<u64>> {
    let mut uses = function.decode()?.uses(Use::Pointer);
    uses.retain(|&(_, used)| used == global);
    Ok(if let [(address, _)] = uses[..] { Some(address) } else { None })
}

/// The names of a JVM's pools, in the order of a manager's arrays.
#[derive(Clone, Default)]
pub struct PoolNames([Option<String>; MAX_POOLS]);

impl PoolNames {
    pub fn add(&mut self, first: usize, hit: &Hit) {
        for (known, field) in self.0.iter_mut().skip(first).zip(POOL_NAMES) {
            *known = hit.get(field).map(str::to_owned);
        }
    }

    /// Each pool's name and size. A heap is the sum of its pools, so it is all of them or none.
    pub fn with_sizes(&self, hit: &Hit) -> Option<Vec<(&str, PoolSize)>> {
        let usages = hit.get(POOL_USAGES)?.iter().zip(&self.0);
        usages.map(|(usage, name)| Some((name.as_deref()?, size_in(usage)?))).collect()
    }
}

/// Decodes a `MemoryUsage`, of `src/hotspot/share/services/memoryUsage.hpp`.
fn size_in(usage: &[u8; USAGE_BYTES]) -> Option<PoolSize> {
    let [_initial, used, committed, max] = bytemuck::cast::<_, [i64; 4]>(*usage);
    // HotSpot has -1 for a size that is not defined.
    let [used, committed, max] = [used, committed, max].map(|size| size.try_into().ok());
    Some(PoolSize { used: used?, committed, max })
}
