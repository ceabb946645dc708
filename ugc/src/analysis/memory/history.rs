//! A series of sizes in bounded memory: the older a stretch of it, the fewer points it keeps. So the
//! last hour of a week is still seen in detail.

/// A point stands for at most this part of its age.
const POINTS_FOR_EACH_DOUBLING: u64 = 16;
/// About a quarter of a second.
const NARROWEST_SLOT_LOG: u32 = 28;
/// It is thinned each time that it has gained this many points.
const BATCH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub time_ns: u64,
    pub bytes: u64,
}

/// Of the points in one slot of time it keeps the lowest, which holds the least garbage.
#[derive(Clone, Default)]
pub struct History {
    points: Vec<Point>,
    added: usize,
}

impl History {
    /// In the order of time.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    pub fn add(&mut self, mut point: Point) {
        if let Some(last) = self.points.last_mut() {
            point.time_ns = point.time_ns.max(last.time_ns);
            if merge(last, point, NARROWEST_SLOT_LOG) {
                return;
            }
        }
        self.points.push(point);
        self.added += 1;
        if self.added.is_multiple_of(BATCH) {
            self.points.dedup_by(|later, earlier| {
                let width = (point.time_ns - later.time_ns) / POINTS_FOR_EACH_DOUBLING;
                merge(earlier, *later, width.checked_ilog2().unwrap_or(0))
            });
        }
    }
}

/// The lowest of `points` in each of about `slots` equal stretches of time.
pub fn evened(points: &[Point], slots: u64) -> Vec<Point> {
    let [Point { time_ns: start, .. }, .., Point { time_ns: end, .. }] = *points else {
        return points.to_vec();
    };
    let slot = |point: &Point| (point.time_ns - start) / ((end - start) / slots + 1);
    let slots = points.chunk_by(|a, b| slot(a) == slot(b));
    slots.filter_map(|slot| slot.iter().min_by_key(|point| point.bytes).copied()).collect()
}

/// Returns whether both lie in one slot that is 2 to the power `width_log` nanoseconds wide.
fn merge(earlier: &mut Point, later: Point, width_log: u32) -> bool {
    let share_slot = earlier.time_ns >> width_log == later.time_ns >> width_log;
    if share_slot && later.bytes < earlier.bytes {
        *earlier = later;
    }
    share_slot
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_takes_a_few_hundred_points_and_its_last_hour_has_dozens() {
        const MONTH: u64 = 30 * 86_400;
        let mut history = History::default();
        (0..MONTH).for_each(|it| history.add(Point { time_ns: it * 1_000_000_000, bytes: it }));
        let points = history.points();
        assert!(points.len() < 350, "{}", points.len());
        assert!(points.iter().filter(|point| point.bytes > MONTH - 3600).count() > 50);
        assert_eq!(points[0].bytes, 0);
    }
}
