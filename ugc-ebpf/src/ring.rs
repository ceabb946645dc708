//! Sends hits to userspace, and counts those that do not fit.

use core::{
    intrinsics::{AtomicOrdering, atomic_xadd},
    mem::offset_of,
};

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, BPF_RB_RING_SIZE},
    macros::map,
    maps::{Array, RingBuf},
};
use bytemuck::Pod;
use ugc_common::{LOSS_COUNTERS, MAX_VALUES, RING_BYTES, RawHit, RawHitWith, Recipe, TOTAL_LOSS};

use crate::{capture, rationing, words};

#[map]
static HITS: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

#[map]
static LOST: Array<u64> = Array::with_max_entries(TOTAL_LOSS + 1, 0);

/// The bytes sent since the reader was last woken.
#[map]
static UNANNOUNCED: Array<u64> = Array::with_max_entries(1, 0);

/// Returns false if the hit was lost. `site` is the address of the probed instruction.
#[inline(always)]
pub fn send(recipe: &Recipe, hit: &mut RawHit, site: u64) -> bool {
    let own = LOST.get_ptr_mut(hit.cookie.attachment % LOSS_COUNTERS);
    let (Some(own), Some(total)) = (own, LOST.get_ptr_mut(TOTAL_LOSS)) else { return false };
    // SAFETY: `own` points into the map.
    hit.lost = unsafe { own.read_volatile() } as u32;

    let sent = if !rationing::admits(hit.cookie.attachment, hit.time, level) {
        false
    } else if recipe.texts != 0 {
        send_with(hit, |slot| capture::texts(recipe, site, slot))
    } else if recipe.block_lengths[0] != 0 {
        send_with(hit, |slot| capture::blocks(recipe, slot))
    } else {
        send_used_part(recipe, hit)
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
    let length = match recipe.sample {
        0 => offset_of!(RawHit, values) + 8 * usize::from(recipe.values).min(MAX_VALUES),
        _ => size_of::<RawHit>(),
    };
    HITS.output::<[u8]>(&bytemuck::bytes_of(hit)[..length], wake_up(length)).is_ok()
}

/// The contents are too large for the stack, so `fill` reads them straight into the ring.
#[inline(always)]
fn send_with<T: Pod>(hit: &RawHit, fill: impl FnOnce(&mut RawHitWith<T>)) -> bool {
    let flags = wake_up(size_of::<RawHitWith<T>>());
    let Some(mut entry) = HITS.reserve::<RawHitWith<T>>(0) else { return false };
    // SAFETY: the slot opens with a hit. The rest holds zeros or older hits, and any bytes will do.
    fill(unsafe {
        words::copy(hit, &mut *entry.as_mut_ptr().cast());
        entry.assume_init_mut()
    });
    entry.submit(flags);
    true
}

/// Waking the reader costs the target more than all the rest of a hit. So the reader comes by on
/// a timer, and is woken only after each 1/8 of the ring.
#[inline(always)]
fn wake_up(length: usize) -> u64 {
    let Some(unannounced) = UNANNOUNCED.get_ptr_mut(0) else { return BPF_RB_FORCE_WAKEUP.into() };
    // SAFETY: it points into the map. A race loses a hit's bytes, which only puts off the wake-up.
    let bytes = unsafe { unannounced.read_volatile() } + length as u64;
    let is_due = bytes >= u64::from(RING_BYTES / 8);
    // SAFETY: as above.
    unsafe { unannounced.write_volatile(if is_due { 0 } else { bytes }) };
    if !is_due {
        return BPF_RB_NO_WAKEUP.into();
    }
    rationing::note_level(level());
    BPF_RB_FORCE_WAKEUP.into()
}

#[inline(always)]
fn level() -> rationing::Quarters {
    let [used, size] = [BPF_RB_AVAIL_DATA, BPF_RB_RING_SIZE].map(|what| HITS.query(what.into()));
    (4 * used).checked_div(size).unwrap_or(0)
}
