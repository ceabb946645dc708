//! Bounds how many processes have probes, and chooses which. No I/O.
//!
//! To remove one probe, the kernel compares every process that maps the file with every process that
//! has that probe, and holds up each `fork` on the machine meanwhile. So an attachment needs a
//! [`Slot`] in its file's pool, which is free again only once its probes are gone. That also bounds
//! the queue of removals, and ties the rate of attaches to that of the [removals](super::pacer).

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Found, PoolId};
use crate::{
    process::{FileId, MappedFile},
    sys::threads::lock,
};

pub const MAX_PER_FILE: usize = 500;
/// Processes of different files still share the tripwire in their dynamic loader.
pub const MAX_IN_ALL: usize = 1000;
/// A traced process gives way only to one that uses this many times its CPU time...
const BUSIER: u64 = 4;
/// ...and at least this many nanoseconds a second.
const LEAST_LOAD: u64 = 2_000_000;
/// The most processes that give way at once.
const MAX_EVICTIONS: usize = 8;

// What a removal takes, roughly, on a small virtual machine. It cannot be measured as it happens, because recent
// kernels hand the work to a thread of their own.
const REMOVAL: Duration = Duration::from_micros(300);
const VISIT: Duration = Duration::from_micros(1);
const COMPARISON: Duration = Duration::from_nanos(8);

#[derive(Clone, Default)]
pub struct Pools(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    slots: HashMap<PoolId, usize>,
    /// The processes that map each file, traced or not.
    members: HashMap<PoolId, usize>,
    /// The file of each pool that has had no room, as the last process to be left out saw it.
    crowded: HashMap<PoolId, FileId>,
}

impl Counts {
    fn has_room(&self, pool: PoolId) -> bool {
        self.slots.get(&pool).is_none_or(|&count| count < MAX_PER_FILE)
            && self.slots.values().sum::<usize>() < MAX_IN_ALL
    }
}

pub struct Slot {
    pools: Pools,
    pub pool: PoolId,
}

/// A process with a runtime, whether or not it is traced.
#[derive(Clone, Copy)]
pub struct Member {
    pub pid: u32,
    pub pool: PoolId,
    /// The CPU time that it has lately used, in nanoseconds a second.
    pub load: u64,
}

impl Pools {
    pub fn try_take(&self, pool: PoolId) -> Option<Slot> {
        let mut counts = lock(&self.0);
        counts.has_room(pool).then(|| self.add(&mut counts.slots, pool))
    }

    pub fn note_left_out(&self, found: &Found) {
        lock(&self.0).crowded.insert(found.pool, found.mapped.id);
    }

    /// The pool of one of `files`, if that is known to have no room. This spares opening them.
    pub fn full_pool_of(&self, files: &[MappedFile]) -> Option<PoolId> {
        let counts = lock(&self.0);
        let is_mapped = |file: &FileId| files.iter().any(|mapped| mapped.id == *file);
        let pools = counts.crowded.iter().filter(|(_, file)| is_mapped(file));
        pools.map(|(&pool, _)| pool).find(|&pool| !counts.has_room(pool))
    }

    /// A slot beyond the limits if need be, for the second file of a process that is traced.
    pub fn take(&self, pool: PoolId) -> Slot {
        self.add(&mut lock(&self.0).slots, pool)
    }

    fn add(&self, taken: &mut HashMap<PoolId, usize>, pool: PoolId) -> Slot {
        *taken.entry(pool).or_default() += 1;
        Slot { pools: self.clone(), pool }
    }

    /// Takes the pool of each process that has a runtime.
    pub fn count_members(&self, pools: impl Iterator<Item = PoolId>) {
        let Counts { members, crowded, .. } = &mut *lock(&self.0);
        members.clear();
        pools.for_each(|pool| *members.entry(pool).or_default() += 1);
        crowded.retain(|pool, _| members.contains_key(pool));
    }

    /// For how long the kernel would now work to remove that many probes from one process.
    pub fn cost_of_removal(&self, pool: PoolId, probes: usize) -> Duration {
        let Counts { slots, members, .. } = &*lock(&self.0);
        let [slots, members] = [slots, members].map(|counts| counts.get(&pool).map_or(0, |&it| it));
        // Only a process that has had breakpoints is compared.
        let comparisons = members.min(MAX_PER_FILE) * slots;
        REMOVAL + (VISIT * members as u32 + COMPARISON * comparisons as u32) * probes as u32
    }

    /// Gives the free slots to the busiest of `waiting`, and leaves the others there, busiest first.
    pub fn admit(&self, waiting: &mut Vec<Member>) -> Vec<(u32, Slot)> {
        waiting.sort_by_key(|member| Reverse(member.load));
        let (mut admitted, mut full) = (Vec::new(), Vec::new());
        waiting.retain(|member| {
            if full.contains(&member.pool) {
                return true;
            }
            match self.try_take(member.pool) {
                Some(slot) => admitted.push((member.pid, slot)),
                None => full.push(member.pool),
            }
            full.last() == Some(&member.pool)
        });
        admitted
    }

    /// The idle ones among `traced` that must give way to busy ones among `waiting`, which has the
    /// busiest first.
    pub fn evictions(&self, waiting: &[Member], mut traced: Vec<Member>) -> Vec<u32> {
        let taken = &lock(&self.0).slots;
        traced.sort_by_key(|member| member.load);
        let make_room = |busy: &Member| {
            let is_full = taken.get(&busy.pool).is_some_and(|&count| count >= MAX_PER_FILE);
            let idlest = traced.iter().position(|idle| !is_full || idle.pool == busy.pool)?;
            (busy.load > traced[idlest].load * BUSIER).then(|| traced.remove(idlest).pid)
        };
        let busy = waiting.iter().take_while(|member| member.load >= LEAST_LOAD);
        busy.filter_map(make_room).take(MAX_EVICTIONS).collect()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let taken = &mut lock(&self.pools.0).slots;
        taken.entry(self.pool).and_modify(|count| *count -= 1);
        taken.retain(|_, count| *count > 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(inode: u64) -> PoolId {
        PoolId { inode, size: 0 }
    }

    fn member(pid: u32, inode: u64, milliseconds: u64) -> Member {
        Member { pid, pool: pool(inode), load: milliseconds * 1_000_000 }
    }

    fn fill(pools: &Pools, inode: u64) -> Vec<Slot> {
        std::iter::from_fn(|| pools.try_take(pool(inode))).collect()
    }

    #[test]
    fn a_freed_slot_goes_to_the_busiest_process_of_its_file() {
        let pools = Pools::default();
        let mut slots = fill(&pools, 1);
        assert_eq!(slots.len(), MAX_PER_FILE);
        slots.pop();
        let mut waiting = vec![member(1, 1, 0), member(2, 1, 9), member(3, 2, 0), member(4, 1, 5)];
        let admitted = pools.admit(&mut waiting);
        assert_eq!(Vec::from_iter(admitted.iter().map(|(pid, _)| *pid)), [2, 3]);
        assert_eq!(Vec::from_iter(waiting.iter().map(|member| member.pid)), [4, 1]);
    }

    #[test]
    fn only_a_far_idler_process_whose_slot_would_help_gives_way() {
        let pools = Pools::default();
        let mut slots = fill(&pools, 1);
        let traced = vec![member(10, 2, 0), member(11, 1, 1), member(12, 1, 20)];
        let waiting = [member(1, 1, 90), member(2, 1, 70), member(3, 1, 1)];
        assert_eq!(pools.evictions(&waiting, traced.clone()), [11]);

        slots.extend((2..9).flat_map(|inode| fill(&pools, inode)));
        assert_eq!(slots.len(), MAX_IN_ALL);
        assert_eq!(pools.evictions(&[member(1, 9, 90), member(2, 9, 1)], traced), [10]);
    }
}
