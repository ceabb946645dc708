//! How fast one heap grows, and whether it grows steadily, which is the sign of a leak.

use super::reading::{Reading, Source};
use crate::analysis::slots::{Merge, Slots};

const SECOND: u64 = 1_000_000_000;
/// The trend is that of the lowest reading in each of at most this many slots of time.
const MAX_POINTS: usize = 64;

/// With fewer points, or over a shorter time, nothing is said of a leak.
const MIN_POINTS: usize = 5;
const MIN_SPAN_NS: u64 = 10 * SECOND;
/// Less growth than either of these is not called a leak, however steady it is.
const MIN_GROWTH_BYTES: f64 = (8 << 20) as f64;
const MIN_GROWTH_SHARE: f64 = 0.05;
/// The share of the points' variance that a straight line must explain.
const MIN_FIT: f64 = 0.8;
/// Each third of the points must grow at this share of the whole's rate. A heap that grew in one
/// step, or has levelled off as a cache does, fails that.
const MIN_PART_RATE: f64 = 1.0 / 3.0;

#[derive(Clone)]
pub struct Trend {
    first: Reading,
    last: Reading,
    lowest: Slots<Reading>,
}

#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub source: Source,
    pub first_bytes: u64,
    pub last_bytes: u64,
    /// The slope of the least-squares line. `None` if there is only one point.
    pub bytes_per_second: Option<f64>,
    /// Whether there is enough data to say if it leaks.
    pub is_judged: bool,
    /// Set if it grows as a leak does: all the time, or all through the latter half.
    pub leak: Option<Leak>,
}

#[derive(Clone, Copy, Debug)]
pub struct Leak {
    pub from_bytes: u64,
    pub to_bytes: u64,
    pub span_ns: u64,
    pub bytes_per_second: f64,
}

impl Merge for Reading {
    fn merge(&mut self, other: Self) {
        if other.bytes < self.bytes {
            *self = other;
        }
    }
}

impl Trend {
    /// Starts a trend at `first`, which the caller must still pass to [`Self::add`].
    pub fn new(first: Reading) -> Self {
        Self { first, last: first, lowest: Slots::at_least(SECOND / 4) }
    }

    pub fn last(&self) -> Reading {
        self.last
    }

    pub fn add(&mut self, reading: Reading) {
        self.hold_until(reading.time_ns);
        self.lowest.add(reading.time_ns, reading, MAX_POINTS);
        self.last = reading;
    }

    /// Repeats the last reading of resident memory up to `time_ns`. ugc reads it each second but
    /// records it only when it has changed, so a gap means that it stayed the same.
    fn hold_until(&mut self, time_ns: u64) {
        let (last, gap) = (self.last, time_ns.saturating_sub(self.last.time_ns));
        let steps = (gap / SECOND).min(MAX_POINTS as u64);
        for step in (1..steps).filter(|_| last.source == Source::Resident) {
            self.last.time_ns = last.time_ns + gap / steps * step;
            self.lowest.add(self.last.time_ns, self.last, MAX_POINTS);
        }
    }

    pub fn growth(&self, now_ns: u64) -> Growth {
        let mut held = self.clone();
        held.hold_until(now_ns);
        let points: Vec<Reading> = held.lowest.iter().copied().collect();
        let bytes_per_second = fit(&points).map(|line| line.bytes_per_second);
        // The end of a warm-up is fairly straight too. So growth in the latter half alone is a leak
        // only if it is faster than that of the whole run.
        let has_begun_late = |leak: &Leak| Some(leak.bytes_per_second) > bytes_per_second;
        let late_leak = || leak_in(&points[points.len() / 2..]).filter(has_begun_late);
        Growth {
            source: self.first.source,
            first_bytes: self.first.bytes,
            last_bytes: self.last.bytes,
            bytes_per_second,
            is_judged: are_enough(&points),
            leak: leak_in(&points).or_else(late_leak),
        }
    }
}

impl Growth {
    /// Picks the growth that stands for several heaps or processes: the fastest leak, or else the
    /// largest heap. A sum would rise and fall with the number of workers.
    pub fn foremost(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        let leak_rate = |growth: &Self| growth.leak.map(|leak| leak.bytes_per_second as u64);
        all.into_iter().max_by_key(|growth| (leak_rate(growth), growth.last_bytes))
    }
}

struct Line {
    bytes_per_second: f64,
    /// R².
    fit: f64,
}

fn fit(points: &[Reading]) -> Option<Line> {
    let seconds = |point: &Reading| point.time_ns as f64 / SECOND as f64;
    let bytes = |point: &Reading| point.bytes as f64;
    let mean =
        |of: &dyn Fn(&Reading) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let (middle, level) = (mean(&seconds), mean(&bytes));
    let time_variance = mean(&|point| (seconds(point) - middle).powi(2));
    let size_variance = mean(&|point| (bytes(point) - level).powi(2));
    let covariance = mean(&|point| (seconds(point) - middle) * (bytes(point) - level));
    (time_variance > 0.0).then(|| Line {
        bytes_per_second: covariance / time_variance,
        fit: covariance.powi(2) / (time_variance * size_variance),
    })
}

fn span_ns(points: &[Reading]) -> u64 {
    points.first().zip(points.last()).map_or(0, |(first, last)| last.time_ns - first.time_ns)
}

fn are_enough(points: &[Reading]) -> bool {
    points.len() >= MIN_POINTS && span_ns(points) >= MIN_SPAN_NS
}

fn leak_in(points: &[Reading]) -> Option<Leak> {
    let line = fit(points).filter(|line| are_enough(points) && line.fit >= MIN_FIT)?;
    let (last, rate) = (points.len() - 1, line.bytes_per_second);
    let (from_bytes, to_bytes) = (points[0].bytes, points[last].bytes);
    let grown = to_bytes.saturating_sub(from_bytes) as f64;
    let keeps_growing = (0..3).all(|third| {
        let part = &points[last * third / 3..=last * (third + 1) / 3];
        fit(part).is_some_and(|part| part.bytes_per_second >= rate.abs() * MIN_PART_RATE)
    });
    (keeps_growing && grown >= MIN_GROWTH_BYTES.max(from_bytes as f64 * MIN_GROWTH_SHARE))
        .then(|| Leak { from_bytes, to_bytes, span_ns: span_ns(points), bytes_per_second: rate })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Heap;

    const HEAP: Source = Source::LiveHeap(Heap::Shared);
    type Shape = fn(f64) -> f64;

    const MIB: f64 = (1 << 20) as f64;

    /// The growth at `end` seconds of a heap that has `mebibytes` at each of `seconds`.
    fn growth(
        source: Source,
        seconds: impl IntoIterator<Item = u64>,
        end: u64,
        mebibytes: impl Fn(f64) -> f64,
    ) -> Growth {
        let mut readings = seconds
            .into_iter()
            .map(|second| {
                let bytes = (mebibytes(second as f64) * MIB) as u64;
                Reading { source, time_ns: second * SECOND, bytes }
            })
            .peekable();
        let mut trend = Trend::new(*readings.peek().unwrap());
        readings.for_each(|reading| trend.add(reading));
        trend.growth(end * SECOND)
    }

    /// Seems random, and lies between 0 and 1.
    fn noise(second: f64) -> f64 {
        ((second * 12.9898).sin() * 43758.5453).rem_euclid(1.0)
    }

    #[test]
    fn a_leak_is_found_at_its_rate_through_noise_and_in_a_long_run() {
        for (end, rate) in [(60, 1.0), (1_000_000, 0.001)] {
            let leak = growth(HEAP, 0..end, end, |t| 100.0 + t * rate + noise(t) * 8.0).leak;
            assert!((leak.unwrap().bytes_per_second / MIB / rate - 1.0).abs() < 0.1, "{leak:?}");
        }
        let late = growth(HEAP, 0..600, 600, |t| 100.0 + (t - 280.0).max(0.0)).leak.unwrap();
        assert!((late.bytes_per_second / MIB - 1.0).abs() < 0.01);
    }

    #[test]
    fn no_healthy_shape_is_taken_for_a_leak() {
        let shapes: [(&str, Shape); 7] = [
            ("flat", |_| 100.0),
            ("noisy", |t| 100.0 + noise(t) * 80.0),
            ("a cache that has filled", |t| 100.0 + t.min(40.0) * 5.0),
            ("a warm-up", |t| 300.0 - 200.0 * (-t / 15.0).exp()),
            ("one step", |t| if t < 30.0 { 100.0 } else { 300.0 }),
            ("a sawtooth", |t| 100.0 + t % 14.0 * 9.0),
            ("too slight", |t| 100.0 + t * 0.01),
        ];
        for (name, shape) in shapes {
            let growth = growth(HEAP, 0..60, 60, shape);
            assert!(growth.is_judged && growth.leak.is_none(), "{name}: {growth:?}");
        }
    }

    #[test]
    fn too_few_readings_or_too_short_a_time_is_not_judged() {
        for seconds in [vec![0, 100, 200, 300], Vec::from_iter(0..9)] {
            let growth = growth(HEAP, seconds, 300, |t| 100.0 + t * 50.0);
            assert!(!growth.is_judged && growth.leak.is_none());
        }
    }

    #[test]
    fn resident_memory_that_is_no_longer_recorded_has_stopped_growing() {
        let at = |end| growth(Source::Resident, 0..20, end, |t| 100.0 + t);
        assert!(at(20).leak.is_some() && at(60).leak.is_none());
        assert_eq!(growth(Source::Resident, [0], 60, |_| 5.0).bytes_per_second, Some(0.0));
    }
}
