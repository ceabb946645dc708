//! The sizes of one part of a process's memory, and what they say of a leak.
//!
//! What a minor collection leaves is only a *floor*: it holds all the old garbage too, and rises in
//! a healthy program. The next major collection shows how much of that rise was alive. If most was,
//! the floors stand for the live size, and those that follow do too, for a while.

use super::{
    history::{History, Point},
    reading::{Reading, Source},
    shape::{self, Rise, SECOND, Shape},
};

/// The share of the floor's rise that must have been alive.
const MOSTLY_ALIVE: f64 = 0.5;
/// A cache that has filled goes on promoting, so a leak must be confirmed again within this many
/// times as long as it has been. A heap may grow fourfold between two major collections.
const TRUST_FACTOR: u64 = 3;
/// Growth slows as room runs out, so it is judged up to each of these shares of its highest size.
const SHARES_BEFORE_FULL: [f64; 3] = [0.95, 0.9, 0.8];
/// A gap in sizes that are recorded only when they change is filled with at most this many points.
const MAX_HELD: u64 = 64;

#[derive(Clone)]
pub struct Trend {
    source: Source,
    /// The first and the last size that is no floor.
    exact: Option<[Point; 2]>,
    live: History,
    /// Those since the last exact size, and the last of them.
    floors: History,
    last_floor: Option<Point>,
    /// The share of the floor's last rise that was alive.
    survival: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub source: Source,
    /// Whether these are floors, since no major collection has been seen.
    pub is_floor: bool,
    pub first_bytes: u64,
    pub last: Point,
    /// For how long `last` has been worked out from floors.
    pub unconfirmed_ns: u64,
    /// The slope of the least-squares line. `None` if there is only one point.
    pub bytes_per_second: Option<f64>,
    pub verdict: Verdict,
    /// Whether the verdict is on the time before it ran out of room.
    pub is_capped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Untold,
    Healthy,
    Possible(Rise, Doubt),
    Leak(Rise),
}

/// Why a rise is not called a leak.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    TooLittle {
        needed_ns: u64,
    },
    /// It may be garbage that only a major collection frees.
    Promotion,
    /// It may be a heap that is being used for the first time.
    Touching,
}

impl Trend {
    pub fn new(source: Source) -> Self {
        let (live, floors) = Default::default();
        Self { source, exact: None, live, floors, last_floor: None, survival: None }
    }

    pub fn last_ns(&self) -> u64 {
        self.last_floor.or(self.exact.map(|[_, last]| last)).map_or(0, |point| point.time_ns)
    }

    pub fn add(&mut self, Reading { time_ns, bytes, is_floor, .. }: Reading) {
        let point = Point { time_ns, bytes };
        if is_floor {
            self.floors.add(point);
            self.last_floor = Some(point);
            return;
        }
        self.hold_until(time_ns);
        self.survival = self.survival_until(point);
        self.take_floors(point);
        self.live.add(point);
        self.exact = Some([self.exact.map_or(point, |[first, _]| first), point]);
    }

    /// Where the rise of the floors began. Without an exact size, the live one was at most this.
    fn base(&self) -> Option<Point> {
        self.exact.map(|[_, last]| last).or(self.floors.points().first().copied())
    }

    fn survival_until(&self, exact: Point) -> Option<f64> {
        let promoted = shape::slope(self.floors.points()).filter(|&rate| rate > 0.0)?;
        let base = self.base().filter(|base| base.time_ns < exact.time_ns)?;
        Some((shape::slope(&[base, exact])? / promoted).min(1.0))
    }

    /// The share of its rise that counts as alive, if the floor stands for the live size.
    fn trust(&self) -> Option<f64> {
        self.survival.filter(|&share| share >= MOSTLY_ALIVE)
    }

    /// Turns the floors into live sizes below `ceiling`, or drops them if they were garbage.
    fn take_floors(&mut self, ceiling: Point) {
        // The live size was at most the first floor, so it has grown by at least this much.
        if let Some(base) =
            self.base().filter(|it| self.exact.is_none() && it.bytes < ceiling.bytes)
        {
            self.live.add(base);
        }
        if let (Some(survival), Some(base)) = (self.trust(), self.base()) {
            let floors = shape::split(self.floors.points(), ceiling.time_ns).0;
            for floor in floors {
                let alive = (floor.bytes as f64 - base.bytes as f64) * survival;
                let bytes = base.bytes.saturating_add_signed(alive as i64).min(ceiling.bytes);
                self.live.add(Point { bytes, ..*floor });
            }
        }
        (self.floors, self.last_floor) = Default::default();
    }

    /// Repeats a size that is recorded only when it changes, up to `time_ns`.
    fn hold_until(&mut self, time_ns: u64) {
        let Some([_, last]) = self.exact.filter(|_| self.source.is_polled()) else { return };
        let gap = time_ns.saturating_sub(last.time_ns);
        let steps = (gap / SECOND).min(MAX_HELD);
        for step in 1..steps {
            self.live.add(Point { time_ns: last.time_ns + gap / steps * step, ..last });
        }
    }

    /// The best that is known of its live sizes up to `now_ns`, or else its floors.
    pub fn history(&self, now_ns: u64) -> History {
        if self.exact.is_none() {
            return self.floors.clone();
        }
        let mut extended = self.clone();
        extended.hold_until(now_ns);
        extended.take_floors(Point { time_ns: u64::MAX, bytes: u64::MAX });
        extended.live
    }

    /// `is_full` says whether a size leaves no room to grow.
    pub fn growth(&self, now_ns: u64, is_full: impl Fn(u64) -> bool) -> Option<Growth> {
        let history = self.history(now_ns);
        let points = history.points();
        let (oldest, newest) = (*points.first()?, *points.last()?);
        let (first, last) = match self.exact {
            None => (oldest, self.last_floor?),
            Some([first, last]) => (
                if oldest.time_ns < first.time_ns { oldest } else { first },
                if self.trust().and(self.last_floor).is_some() { newest } else { last },
            ),
        };
        let verdict = self.verdict(points);
        let may_be_capped = !matches!(verdict, Verdict::Leak(_)) && is_full(last.bytes);
        let capped = may_be_capped.then(|| self.leak_until_full(points)).flatten();
        Some(Growth {
            source: self.source,
            is_floor: self.exact.is_none(),
            first_bytes: first.bytes,
            last,
            unconfirmed_ns: self.exact.map_or(0, |[_, it]| last.time_ns.saturating_sub(it.time_ns)),
            bytes_per_second: shape::slope(points),
            verdict: capped.map_or(verdict, Verdict::Leak),
            is_capped: capped.is_some(),
        })
    }

    /// A leak that has no more room levels off too. It counts for as long again as it had lasted.
    fn leak_until_full(&self, points: &[Point]) -> Option<Rise> {
        let highest = points.iter().map(|point| point.bytes).max()? as f64;
        SHARES_BEFORE_FULL.into_iter().find_map(|share| {
            let end = points.iter().position(|point| point.bytes as f64 >= highest * share)?;
            let Verdict::Leak(rise) = self.verdict(&points[..=end]) else { return None };
            (points.last()?.time_ns - rise.to.time_ns <= rise.span_ns()).then_some(rise)
        })
    }

    fn verdict(&self, points: &[Point]) -> Verdict {
        let is_confirmed = |rise: &Rise| {
            let Some([_, exact]) = self.exact else { return false };
            let confirmed_ns = exact.time_ns.saturating_sub(rise.from.time_ns);
            self.source.is_polled()
                || rise.to.time_ns.saturating_sub(exact.time_ns) / TRUST_FACTOR <= confirmed_ns
        };
        match (Shape::of(points), Shape::of(self.floors.points())) {
            (Shape::Leak(rise) | Shape::Doubtful { rise, .. }, _) if !is_confirmed(&rise) => {
                Verdict::Possible(rise, Doubt::Promotion)
            }
            (Shape::Leak(rise), _) => Verdict::Leak(rise),
            (Shape::Doubtful { rise, needed_ns }, _) => {
                Verdict::Possible(rise, Doubt::TooLittle { needed_ns })
            }
            (Shape::Healthy, _) | (Shape::Untold, Shape::Healthy) => Verdict::Healthy,
            (Shape::Untold, Shape::Leak(rise) | Shape::Doubtful { rise, .. })
                if self.survival.is_none_or(|share| share >= MOSTLY_ALIVE) =>
            {
                Verdict::Possible(rise, Doubt::Promotion)
            }
            (Shape::Untold, _) => Verdict::Untold,
        }
    }
}

impl Growth {
    pub fn name(&self) -> &'static str {
        match self.source {
            Source::LiveHeap(_) if self.is_floor => "heap after minor collections",
            source => source.name(),
        }
    }

    pub fn leak(&self) -> Option<Rise> {
        match self.verdict {
            Verdict::Leak(rise) => Some(rise),
            _ => None,
        }
    }

    /// Its rise, whether or not that is sure to be a leak.
    pub fn rise(&self) -> Option<Rise> {
        match self.verdict {
            Verdict::Leak(rise) | Verdict::Possible(rise, _) => Some(rise),
            Verdict::Untold | Verdict::Healthy => None,
        }
    }

    /// Orders by how much it matters: a leak before a doubt, then the one that has grown more, then the
    /// larger.
    pub fn gravity(&self) -> (bool, Option<u64>, u64) {
        let grown =
            self.rise().map(|rise| (rise.grown_bytes() as f64 * self.source.weight()) as u64);
        (self.leak().is_some(), grown, self.last.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Heap;

    /// The MiB beyond which the heap has no room.
    const FULL: u64 = 5000;

    /// The verdict after `end` seconds on a heap that promotes 1 MiB a second, holds `live` MiB, and
    /// has a major collection at each of `majors`.
    fn verdict(end: u64, majors: &[u64], live: impl Fn(u64) -> u64) -> Verdict {
        let source = Source::LiveHeap(Heap::Shared);
        let (mut trend, mut mebibytes) = (Trend::new(source), live(0));
        for second in 0..end {
            let is_floor = !majors.contains(&second);
            mebibytes = if is_floor { mebibytes + 1 } else { live(second) };
            trend.add(Reading {
                source,
                time_ns: second * SECOND,
                bytes: mebibytes << 20,
                is_floor,
            });
        }
        trend.growth(end * SECOND, |bytes| bytes >= FULL << 20).unwrap().verdict
    }

    #[test]
    fn one_major_collection_tells_a_leak_from_promotion() {
        let is_in_doubt = |verdict| matches!(verdict, Verdict::Possible(_, Doubt::Promotion));
        assert!(is_in_doubt(verdict(60, &[], |t| 100 + t)));
        assert!(matches!(verdict(60, &[30], |t| 100 + t), Verdict::Leak(_)));
        assert!(is_in_doubt(verdict(200, &[30], |t| 100 + t)));
        assert_eq!(verdict(60, &[30], |_| 100), Verdict::Untold);
        assert_eq!(verdict(90, &[30, 60], |_| 100), Verdict::Healthy);
        assert_eq!(verdict(120, &[30, 90], |t| 100 + t.min(30)), Verdict::Healthy);
    }

    #[test]
    fn a_size_that_is_no_longer_recorded_has_stopped_growing() {
        let (source, is_floor) = (Source::Anonymous, false);
        let mut trend = Trend::new(source);
        for second in 0..20 {
            trend.add(Reading { source, time_ns: second * SECOND, bytes: second << 20, is_floor });
        }
        let leaks_at = |end| trend.growth(end * SECOND, |_| false).unwrap().leak().is_some();
        assert!(leaks_at(20) && !leaks_at(60));
    }

    #[test]
    fn growth_that_only_its_limit_has_stopped_is_a_leak_for_a_while() {
        let leaks = |end, top: u64| {
            let majors = Vec::from_iter(0..end);
            matches!(verdict(end, &majors, |second| (second * 50).min(top)), Verdict::Leak(_))
        };
        assert_eq!(
            [leaks(150, FULL), leaks(250, FULL), leaks(150, FULL - 1)],
            [true, false, false]
        );
    }
}
