//! Keeps the last quarter of the ring buffer for the processes that send few hits. Otherwise one
//! that collects nonstop would fill it, and the rare long pause of another would be lost.

use ugc_common::LOSS_COUNTERS;

use crate::shared::Shared;

/// A process may use that quarter for this many hits at once...
const BURST: u64 = 256;
/// ...and then for one in this many nanoseconds.
const INTERVAL: u64 = 250_000;

/// Whether the ring buffer was over half full when last measured. Until it is, hits skip all this.
/// After a race the next measurement corrects it.
#[unsafe(no_mangle)]
static IS_FILLING: Shared<u64> = Shared::new(0);

/// For each attachment, the time until which its recent hits have used up its share. Attachments
/// share these as they share the counters of losses. A race only leaves a hit uncounted.
#[unsafe(no_mangle)]
static USED_UNTIL: [Shared<u64>; LOSS_COUNTERS as usize] = [const { Shared::new(0) }; _];

/// How full the ring buffer is, in quarters.
pub type Quarters = u64;

#[inline(always)]
pub fn note_level(level: Quarters) {
    IS_FILLING.set(level / 2);
}

/// Whether a hit of `attachment` at `time` may be sent.
#[inline(always)]
pub fn admits(attachment: u32, time: u64, level: impl FnOnce() -> Quarters) -> bool {
    if IS_FILLING.get() == 0 {
        return true;
    }
    let level = level();
    note_level(level);
    let used_until = &USED_UNTIL[(attachment % LOSS_COUNTERS) as usize];
    let debt = used_until.get().saturating_sub(time) + INTERVAL;
    // A refused hit counts too, so a process that keeps up its pace gets no share at all.
    used_until.set(time + debt.min(2 * BURST * INTERVAL));
    level < 3 || debt <= BURST * INTERVAL
}
