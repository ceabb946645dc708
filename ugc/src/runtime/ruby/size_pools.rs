//! Reads each heap's size, and how much of it a cycle uses up. Ruby has one heap for each size of
//! slot, which it calls a size pool up to 3.3.

use super::probes::{CYCLE, Role};
use crate::{
    probe::{Block, Field, Hit, Probe, Value, Word},
    record::SizePool,
};

pub const POOLS: usize = 5;
/// Each pool's slots are twice as large as those of the one before.
pub const SMALLEST_SLOT_BYTES: u64 = 40;

const SLOTS: Field<Word> = Field::new("slots");
const ALLOCATED: Field<Word> = Field::new("allocated");
/// The start of the collector's state, as far as the last pool reaches in any release.
const STATE: Field<Block<0x480>> = Field::new("state");

/// Where `rb_objspace_t` has `total_slots` and `total_allocated_objects`.
#[derive(Clone, Copy)]
pub enum Layout {
    One {
        slots: i32,
        allocated: i32,
    },
    /// An array of `rb_size_pool_t` or `rb_heap_t`. Each starts with its `slot_size`, and the last two
    /// offsets count from there.
    Five {
        first: usize,
        stride: usize,
        slots: usize,
        allocated: usize,
    },
}

impl Layout {
    /// Ruby 3.2 has five pools, but counts the objects of all together.
    pub fn of(release: (u32, u32)) -> Option<Self> {
        Some(match release {
            (2, 7) => Self::One { slots: 0x68, allocated: 0x18 },
            (3, 1) => Self::One { slots: 0x78, allocated: 0x18 },
            (3, 3) => Self::Five { first: 0x20, stride: 0xe0, slots: 0x90, allocated: 0x30 },
            (3, 4) => Self::Five { first: 0x28, stride: 0x90, slots: 0x88, allocated: 0x20 },
            (4, 0) => Self::Five { first: 0x28, stride: 0x98, slots: 0x90, allocated: 0x28 },
            _ => return None,
        })
    }

    pub fn is_cheap_to_read(self) -> bool {
        matches!(self, Self::One { .. })
    }

    pub fn read(self, probe: Probe<Role>, objspace: &Value) -> Probe<Role> {
        match self {
            Self::One { slots, allocated } => probe
                .read(SLOTS, objspace.clone().load(slots))
                .read(ALLOCATED, objspace.clone().load(allocated)),
            Self::Five { .. } => probe.read(STATE, objspace.clone()),
        }
    }

    /// The pools, with all the objects that were ever allocated in each. A build that has another
    /// layout gives none, since its sizes of slots are not where they belong.
    fn totals(self, hit: &Hit) -> Option<Vec<SizePool>> {
        let Self::Five { first, stride, slots, allocated } = self else {
            let (slots, new_objects) = (hit.get(SLOTS)?, hit.get(ALLOCATED)?);
            return Some(vec![SizePool { slot_bytes: SMALLEST_SLOT_BYTES, slots, new_objects }]);
        };
        let pool = |(position, pool): (usize, &[u8])| {
            let word = |offset| Some(u64::from_ne_bytes(*pool.get(offset..)?.first_chunk()?));
            let slot_bytes = u16::from_ne_bytes(*pool.first_chunk()?).into();
            let pool = SizePool { slot_bytes, slots: word(slots)?, new_objects: word(allocated)? };
            (slot_bytes == SMALLEST_SLOT_BYTES << position).then_some(pool)
        };
        hit.get(STATE)?.get(first..)?.chunks(stride).take(POOLS).enumerate().map(pool).collect()
    }
}

/// Follows the pools from one cycle to the next.
#[derive(Clone)]
pub struct SizePools {
    layout: Layout,
    /// A cycle's number, and its [`Layout::totals`].
    last: Option<(u64, Vec<SizePool>)>,
}

impl SizePools {
    pub fn new(layout: Layout) -> Self {
        Self { layout, last: None }
    }

    /// `None` unless the cycle before was seen too.
    pub fn at(&mut self, hit: &Hit) -> Option<Vec<SizePool>> {
        let (cycle, mut pools) = (hit.get(CYCLE)?, self.layout.totals(hit)?);
        let last = self.last.replace((cycle, pools.clone()));
        let (_, earlier) = last.filter(|(earlier, _)| earlier.wrapping_add(1) == cycle)?;
        for (pool, earlier) in pools.iter_mut().zip(earlier) {
            pool.new_objects = pool.new_objects.checked_sub(earlier.new_objects)?;
        }
        Some(pools)
    }
}
