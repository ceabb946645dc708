//! Sends hits to userspace, and counts those that do not fit.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    macros::map,
    maps::{Array, RingBuf},
};
use bytemuck::Pod;
use ugc_common::{LOSS_COUNTERS, RING_BYTES, RawHit, RawHitWith, Recipe, TOTAL_LOSS};

use crate::{
    capture, rate_limit,
    registers::Registers,
    settings::setting,
    shared::Shared,
    verifier::{self, opaque, reload},
};

#[map]
static HITS: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

#[map]
static LOST: Array<u64> = Array::with_max_entries(TOTAL_LOSS + 1, 0);

/// The bytes sent since the reader was last woken. A race loses a hit's bytes, which only puts off
/// the wake-up. It has a map to itself, because the stack walkers add to it too.
#[unsafe(link_section = ".bss.sent")]
#[unsafe(no_mangle)]
static SENT_BYTES: Shared<u64> = Shared::new(0);

/// Returns false if the hit was lost.
#[inline(always)]
pub fn send(recipe: &Recipe, hit: &mut RawHit, registers: &Registers) -> bool {
    let own = LOST.get_ptr_mut(hit.cookie.attachment % LOSS_COUNTERS);
    let (Some(own), Some(total)) = (own, LOST.get_ptr_mut(TOTAL_LOSS)) else { return false };
    // SAFETY: `own` points into the map.
    hit.lost = unsafe { own.read_volatile() } as u32;

    let sent = rate_limit::admits(hit.cookie.attachment, hit.time, level)
        && output(recipe, hit, registers);
    if !sent {
        for counter in [own, total] {
            // SAFETY: both point into the map, and are only changed atomically.
            unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(counter, 1) };
        }
    }
    sent
}

/// The hit was built on the stack. Reserving its room first would take a second call and a fixed
/// size, and a thread that lost its CPU meanwhile would hold up the hits of all others.
#[inline(always)]
fn output(recipe: &Recipe, hit: &RawHit, registers: &Registers) -> bool {
    let flags = wake_up(recipe.hit_bytes);
    if reload(&recipe.texts) != 0 {
        let site = registers.get(setting!(instruction_pointer));
        output_with(
            hit,
            flags,
            #[inline(always)]
            |slot| capture::texts(recipe, site, slot),
        )
    } else if recipe.block_lengths[0] != 0 {
        output_with(
            hit,
            flags,
            #[inline(always)]
            |slot| capture::blocks(recipe, slot),
        )
    } else {
        let length = (opaque(recipe.hit_bytes.into()) as usize).min(size_of::<RawHit>());
        HITS.output::<[u8]>(&bytemuck::bytes_of(hit)[..length], flags).is_ok()
    }
}

/// The contents are too large for the stack, so `fill` reads them straight into the ring.
#[inline(always)]
fn output_with<T: Pod>(hit: &RawHit, flags: u64, fill: impl FnOnce(&mut RawHitWith<T>)) -> bool {
    let Some(mut entry) = HITS.reserve::<RawHitWith<T>>(0) else { return false };
    // SAFETY: the slot opens with a hit. The rest holds zeros or older hits, and any bytes will do.
    fill(unsafe {
        verifier::copy(hit, &mut *entry.as_mut_ptr().cast());
        entry.assume_init_mut()
    });
    entry.submit(flags);
    true
}

/// Waking the reader costs the target more than all the rest of a hit. So the reader comes by on
/// a timer, and is woken only after each 1/8 of the ring.
#[inline(always)]
fn wake_up(length: u32) -> u64 {
    let bytes = SENT_BYTES.get() + u64::from(length);
    if bytes < u64::from(RING_BYTES / 8) {
        SENT_BYTES.set(bytes);
        return BPF_RB_NO_WAKEUP.into();
    }
    SENT_BYTES.set(0);
    rate_limit::note_level(level());
    BPF_RB_FORCE_WAKEUP.into()
}

#[inline(always)]
fn level() -> rate_limit::Quarters {
    let used = HITS.query(BPF_RB_AVAIL_DATA.into());
    (4 * used).checked_div(setting!(ring_bytes).into()).unwrap_or(0)
}
