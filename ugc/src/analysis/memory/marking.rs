//! Tells the sizes after a collection of the whole heap from those after a minor one.
//!
//! Some collectors never collect their whole heap at once while they are healthy: they mark, and
//! then free the old garbage during their next minor pauses. Their live heap is the lowest size
//! that those reach.

use super::history::Point;

/// The first minor pause after marking frees no old garbage, and several more may be needed.
const PAUSES_TO_RECLAIM: u32 = 3;

#[derive(Default)]
pub struct Reclaiming {
    /// The minor pauses since a marking ended, until they have freed what it found.
    pauses: Option<u32>,
    lowest: Option<Point>,
}

/// What the size after a minor pause is good for.
pub enum Minor {
    Floor,
    /// Garbage is being freed, so it is neither a floor nor the live heap.
    Nothing,
    /// It is a floor again, and the live heap was this.
    After(Point),
}

impl Reclaiming {
    /// Returns the live heap, if the last marking has had enough pauses to show it.
    pub fn end_marking(&mut self) -> Option<Point> {
        let pauses = self.pauses.get_or_insert(0);
        self.lowest.take_if(|_| *pauses >= PAUSES_TO_RECLAIM).inspect(|_| *pauses = 0)
    }

    pub fn add_minor(&mut self, size: Point) -> Minor {
        let Some(pauses) = &mut self.pauses else { return Minor::Floor };
        *pauses = pauses.saturating_add(1);
        match self.lowest {
            Some(lowest) if size.bytes < lowest.bytes => self.lowest = Some(size),
            Some(lowest) if *pauses > PAUSES_TO_RECLAIM => {
                *self = Self::default();
                return Minor::After(lowest);
            }
            lowest => self.lowest = lowest.or(Some(size)),
        }
        Minor::Nothing
    }
}
