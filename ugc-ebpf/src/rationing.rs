//! Keeps the last quarter of the ring buffer for the processes that send few hits. Otherwise one
//! that collects nonstop would fill it, and the rare long pause of another would be lost.

use aya_ebpf::{macros::map, maps::Array};
use ugc_common::LOSS_COUNTERS;

/// A process may use that quarter for this many hits at once...
const BURST: u64 = 256;
/// ...and then for one in this many nanoseconds.
const INTERVAL: u64 = 250_000;

/// Whether the ring buffer was over half full when last measured. Until it is, hits skip all this.
#[map]
static IS_FILLING: Array<u64> = Array::with_max_entries(1, 0);

/// For each attachment, the time until which its recent hits have used up its ration. Attachments
/// share these as they share the counters of losses.
#[map]
static USED_UNTIL: Array<u64> = Array::with_max_entries(LOSS_COUNTERS, 0);

/// How full the ring buffer is, in quarters.
pub type Quarters = u64;

#[inline(always)]
pub fn note_level(level: Quarters) {
    if let Some(is_filling) = IS_FILLING.get_ptr_mut(0) {
        // SAFETY: it points into the map. After a race the next measurement corrects it.
        unsafe { is_filling.write_volatile(level / 2) };
    }
}

/// Whether a hit of `attachment` at `time` may be sent.
#[inline(always)]
pub fn admits(attachment: u32, time: u64, level: impl FnOnce() -> Quarters) -> bool {
    if IS_FILLING.get(0).is_none_or(|&is_filling| is_filling == 0) {
        return true;
    }
    let level = level();
    note_level(level);
    let Some(used_until) = USED_UNTIL.get_ptr_mut(attachment % LOSS_COUNTERS) else { return true };
    // SAFETY: it points into the map. A race only leaves a hit uncounted.
    let debt = unsafe { used_until.read_volatile() }.saturating_sub(time) + INTERVAL;
    // A refused hit counts too, so a process that keeps up its pace gets no share at all.
    // SAFETY: as above.
    unsafe { used_until.write_volatile(time + debt.min(2 * BURST * INTERVAL)) };
    level < 3 || debt <= BURST * INTERVAL
}
