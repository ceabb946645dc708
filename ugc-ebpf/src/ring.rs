//! Sends hits to userspace, and counts those that do not fit.

use core::{
    intrinsics::{AtomicOrdering, atomic_xadd},
    mem::offset_of,
};

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::generated::bpf_probe_read_user,
    macros::map,
    maps::{Array, RingBuf},
};
use ugc_common::{
    BLOCK_BYTES, LOSS_COUNTERS, MAX_BLOCKS, MAX_VALUES, RING_BYTES, RawBlockHit, RawHit, Recipe,
    TOTAL_LOSS,
};

#[map]
static HITS: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

#[map]
static LOST: Array<u64> = Array::with_max_entries(TOTAL_LOSS + 1, 0);

/// Returns false if the hit was lost.
#[inline(always)]
pub fn send(recipe: &Recipe, hit: &mut RawHit) -> bool {
    let own = LOST.get_ptr_mut(hit.cookie.attachment() % LOSS_COUNTERS);
    let (Some(own), Some(total)) = (own, LOST.get_ptr_mut(TOTAL_LOSS)) else { return false };
    // SAFETY: `own` points into the map.
    hit.lost = unsafe { own.read_volatile() } as u32;

    let sent = match recipe.block_lengths {
        [0, ..] => send_used_part(recipe, hit),
        _ => send_with_blocks(recipe, hit),
    };
    if !sent {
        for counter in [own, total] {
            // SAFETY: both point into the map, and are only changed atomically.
            unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(counter, 1) };
        }
    }
    sent
}

#[inline(always)]
fn send_used_part(recipe: &Recipe, hit: &RawHit) -> bool {
    let length = if recipe.texts != 0 {
        size_of::<RawHit>()
    } else if recipe.sample != 0 {
        offset_of!(RawHit, texts)
    } else {
        offset_of!(RawHit, values) + 8 * usize::from(recipe.values).min(MAX_VALUES)
    };
    HITS.output::<[u8]>(&bytemuck::bytes_of(hit)[..length], wake_up(length)).is_ok()
}

#[inline(always)]
fn send_with_blocks(recipe: &Recipe, hit: &RawHit) -> bool {
    let flags = wake_up(size_of::<RawBlockHit>());
    let Some(mut entry) = HITS.reserve::<RawBlockHit>(0) else { return false };
    let slot = entry.as_mut_ptr();
    // SAFETY: `slot` is reserved for us, each block has room for `length` bytes, and the helper
    // checks the source.
    unsafe {
        (*slot).hit = *hit;
        for i in 0..MAX_BLOCKS {
            let length = u32::from(recipe.block_lengths[i]).min(BLOCK_BYTES as u32);
            let block = (&raw mut (*slot).blocks[i]).cast();
            if bpf_probe_read_user(block, length, hit.values[i] as _) == 0 {
                (*slot).hit.followed |= 1 << i;
            }
        }
    }
    entry.submit(flags);
    true
}

/// Waking the reader costs the target more than all the rest of a hit. So the reader comes by on
/// a timer, and is woken only by a hit that takes the backlog past a multiple of 1/8 of the ring.
#[inline(always)]
fn wake_up(length: usize) -> u64 {
    const STEP: u64 = RING_BYTES as u64 / 8;
    const RECORD_HEADER: u64 = 8;
    let backlog = HITS.query(BPF_RB_AVAIL_DATA.into());
    let crosses = backlog % STEP + RECORD_HEADER + length as u64 >= STEP;
    if crosses { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()
}
