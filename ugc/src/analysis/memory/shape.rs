//! Whether a series of sizes rises as a leak does: steadily, up to now, and to new heights.

use super::history::{Point, evened};

pub const SECOND: u64 = 1_000_000_000;
const MIB: f64 = (1 << 20) as f64;
/// A stretch of time is judged by its lowest size in each of this many slots.
const SLOTS: u64 = 32;

/// Over a shorter time nothing is said of a leak.
pub const MIN_SPAN_NS: u64 = 10 * SECOND;
/// A late leak must have lasted for a quarter of the trace, or for this long.
const LONG_ENOUGH_NS: u64 = 600 * SECOND;
/// Fewer points may lie on a line by chance. Three do if the size has grown by half.
const MIN_POINTS: usize = 5;
/// A leak has grown by both of these. A quarter of that is worth a longer trace.
const MIN_GROWTH_BYTES: f64 = 8.0 * MIB;
const MIN_GROWTH_SHARE: f64 = 0.01;
/// With fewer points than this it takes more, up to twice as much.
const MANY_POINTS: f64 = 12.0;
/// A size that takes longer than a month to double outlasts the process.
const LONGEST_DOUBLING_SECONDS: f64 = 30.0 * 86_400.0;
/// The share of the points' variance that a straight line must explain.
const MIN_FIT: f64 = 0.8;
/// Each third of the points must grow at this share of the whole's rate. One step up does not.
const MIN_PART_RATE: f64 = 1.0 / 3.0;
/// Growth that has slowed to this share of its earlier rate is levelling off.
const SLOWED: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// There are too few points, or they cover too short a time.
    Untold,
    /// It is flat, falls, goes up and down, has stepped up, or is levelling off.
    Healthy,
    /// It rises, but so far too little, in too few points, unevenly, or more slowly than before. A trace of
    /// `needed_ns` would tell.
    Doubtful {
        rise: Rise,
        needed_ns: u64,
    },
    Leak(Rise),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rise {
    pub from: Point,
    pub to: Point,
    pub bytes_per_second: f64,
    /// In its last third.
    pub lately_bytes_per_second: f64,
}

impl Rise {
    pub fn grown_bytes(&self) -> u64 {
        self.to.bytes.saturating_sub(self.from.bytes)
    }

    pub fn span_ns(&self) -> u64 {
        self.to.time_ns - self.from.time_ns
    }
}

impl Shape {
    /// Tries ever shorter stretches that end with the last point, and takes the longest leak.
    pub fn of(points: &[Point]) -> Self {
        let whole_ns = span_ns(points);
        let Some(last) = points.last().filter(|_| whole_ns >= MIN_SPAN_NS) else {
            return Self::Untold;
        };
        let shortest = (whole_ns / 4).clamp(MIN_SPAN_NS, LONG_ENOUGH_NS);
        let lengths = std::iter::successors(Some(whole_ns), |length| Some(length / 5 * 4));
        let mut doubt = None;
        for length in lengths.take_while(|&length| length >= shortest) {
            let (before, stretch) = split(points, last.time_ns - length);
            match Self::of_stretch(before, stretch) {
                Some(leak @ Self::Leak(_)) => return leak,
                shape => doubt = doubt.or(shape),
            }
        }
        doubt.unwrap_or(Self::Healthy)
    }

    fn of_stretch(before: &[Point], stretch: &[Point]) -> Option<Self> {
        let (first, last) = (stretch.first()?, stretch.last()?);
        let enough = MIN_GROWTH_BYTES.max(first.bytes as f64 * MIN_GROWTH_SHARE);
        // A daily cycle rises for hours too, but only to where it has been.
        let highest = before.iter().chain([first]).map(|point| point.bytes).max()?;
        let grown = last.bytes.saturating_sub(highest) as f64;
        if grown < enough / 4.0 || span_ns(stretch) < MIN_SPAN_NS {
            return None;
        }
        let points = evened(stretch, SLOTS);
        let (rise, is_steady) = rise(&points)?;
        let (rate, span_ns) = (rise.bytes_per_second, span_ns(stretch));
        let is_chance = (points.len() < MIN_POINTS || !is_steady) && grown < enough;
        let enough = enough * (MANY_POINTS / points.len() as f64).clamp(1.0, 2.0);
        if is_chance || rate * LONGEST_DOUBLING_SECONDS < last.bytes as f64 {
            return None;
        }
        // A short stretch at the end of a warm-up is straight too, but slower than what came before.
        let waited_ns = before.first().map_or(0, |oldest| first.time_ns - oldest.time_ns);
        let earlier = split(before, first.time_ns.saturating_sub(span_ns.saturating_mul(2))).1;
        let earlier = slope(earlier).filter(|_| waited_ns > span_ns).unwrap_or(0.0);
        let needed_points = if grown >= first.bytes as f64 / 2.0 { 3 } else { MIN_POINTS };
        let times_as_long = (enough / grown)
            .max((needed_points - 1) as f64 / (points.len() - 1) as f64)
            .max(if !is_steady || rate < earlier * SLOWED { 2.0 } else { 1.0 });
        let needed_ns = waited_ns.saturating_add((span_ns as f64 * times_as_long) as u64);
        Some(if times_as_long > 1.0 {
            Self::Doubtful { rise, needed_ns }
        } else {
            Self::Leak(rise)
        })
    }
}

/// The rise of points that are still rising at their end, and whether it is steady.
fn rise(points: &[Point]) -> Option<(Rise, bool)> {
    let Line { bytes_per_second, fit } = Line::through(points)?;
    let last = points.len() - 1;
    let third = |n: usize| Line::through(&points[last * n / 3..=(last * (n + 1)).div_ceil(3)]);
    let [early, middle, late] = [third(0)?, third(1)?, third(2)?].map(|it| it.bytes_per_second);
    let least = bytes_per_second.abs() * MIN_PART_RATE;
    let is_steady = early.min(middle) >= least && late >= early.midpoint(middle) * SLOWED;
    let (from, to) = (points[0], points[last]);
    let rise = Rise { from, to, bytes_per_second, lately_bytes_per_second: late };
    // A warm-up gets ever slower. An uneven rise that picks up again is none.
    (fit >= MIN_FIT && late >= least && (is_steady || late >= middle)).then_some((rise, is_steady))
}

/// The points before `time_ns`, and the others.
pub fn split(points: &[Point], time_ns: u64) -> (&[Point], &[Point]) {
    points.split_at(points.partition_point(|point| point.time_ns < time_ns))
}

pub fn span_ns(points: &[Point]) -> u64 {
    points.first().zip(points.last()).map_or(0, |(first, last)| last.time_ns - first.time_ns)
}

/// In bytes a second. `None` if there is only one point.
pub fn slope(points: &[Point]) -> Option<f64> {
    Line::through(&evened(points, SLOTS)).map(|line| line.bytes_per_second)
}

/// By least squares.
struct Line {
    bytes_per_second: f64,
    /// R².
    fit: f64,
}

impl Line {
    fn through(points: &[Point]) -> Option<Self> {
        let seconds = |point: &Point| (point.time_ns - points[0].time_ns) as f64 / SECOND as f64;
        let bytes = |point: &Point| point.bytes as f64;
        let mean =
            |of: &dyn Fn(&Point) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
        let (middle, level) = (mean(&seconds), mean(&bytes));
        let time_variance = mean(&|point| (seconds(point) - middle).powi(2));
        let size_variance = mean(&|point| (bytes(point) - level).powi(2));
        let covariance = mean(&|point| (seconds(point) - middle) * (bytes(point) - level));
        (time_variance > 0.0).then(|| Self {
            bytes_per_second: covariance / time_variance,
            fit: covariance.powi(2) / (time_variance * size_variance),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::history::History, *};

    type Mebibytes = fn(f64) -> f64;
    const HOUR: f64 = 3600.0;
    const DAYS: u64 = 3 * 86_400;

    fn shape(seconds: impl IntoIterator<Item = u64>, mebibytes: impl Fn(f64) -> f64) -> Shape {
        let mut history = History::default();
        for second in seconds {
            let bytes = (mebibytes(second as f64) * MIB) as u64;
            history.add(Point { time_ns: second * SECOND, bytes });
        }
        Shape::of(history.points())
    }

    /// Seems random, and lies between 0 and 1.
    fn noise(second: f64) -> f64 {
        ((second * 12.9898).sin() * 43758.5453).rem_euclid(1.0)
    }

    #[test]
    fn a_leak_is_found_at_its_rate_through_noise_and_whenever_it_began() {
        let leaks: [(u64, f64, Mebibytes); 5] = [
            (60, 1.0, |t| 100.0 + t + noise(t) * 4.0),
            (DAYS, 0.001, |t| 100.0 + t * 0.001 + noise(t) * 8.0),
            (600, 1.0, |t| 100.0 + (t - 280.0).max(0.0)),
            (300, 0.2, |t| 100.0 + t.min(30.0) * 10.0 + t * 0.2),
            (DAYS, 4.0 / 60.0, |t| {
                1024.0 + (t - DAYS as f64 + HOUR).max(0.0) * 4.0 / 60.0 + noise(t) * 30.0
            }),
        ];
        for (end, rate, mebibytes) in leaks {
            let shape = shape(0..end, mebibytes);
            let Shape::Leak(rise) = shape else { panic!("{end} s: {shape:?}") };
            assert!((rise.bytes_per_second / MIB / rate - 1.0).abs() < 0.15, "{rise:?}");
        }
    }

    #[test]
    fn no_healthy_shape_is_taken_for_a_leak() {
        let shapes: [(&str, u64, Mebibytes); 10] = [
            ("flat", 60, |_| 100.0),
            ("noisy", 60, |t| 100.0 + noise(t) * 80.0),
            ("a cache that has filled", 60, |t| 100.0 + t.min(45.0) * 5.0),
            ("a warm-up", 60, |t| 300.0 - 200.0 * (-t / 15.0).exp()),
            ("one step", 60, |t| if t < 30.0 { 100.0 } else { 300.0 }),
            ("a sawtooth", 69, |t| 100.0 + t % 14.0 * 9.0),
            ("too slight", 60, |t| 100.0 + t * 0.01),
            ("a morning", DAYS + 4 * 3600, |t| 500.0 + 200.0 * (t / HOUR / 3.8197).sin()),
            ("a burst", DAYS, |t| 100.0 + (t - DAYS as f64 + 60.0).max(0.0)),
            ("a year to double", DAYS, |t| 2000.0 + t / HOUR * 0.4),
        ];
        for (name, end, mebibytes) in shapes {
            assert_eq!(shape(0..end, mebibytes), Shape::Healthy, "{name}");
        }
    }

    #[test]
    fn too_little_says_how_long_a_trace_would_tell() {
        assert_eq!(shape(0..9, |t| 100.0 + t * 50.0), Shape::Untold);
        let needed = |shape| match shape {
            Shape::Doubtful { needed_ns, .. } => (needed_ns as f64 / SECOND as f64).round(),
            _ => panic!("{shape:?}"),
        };
        assert_eq!(needed(shape(0..61, |t| 100.0 + t / 15.0)), 120.0);
        assert_eq!(needed(shape([0, 100, 200], |t| 100.0 + t / 10.0)), 400.0);
        assert_eq!(
            needed(shape([0, 10, 20, 30], |t| if t < 15.0 {
                100.0 + t * 3.0
            } else {
                90.0 + t * 2.0
            })),
            60.0
        );
        assert!(needed(shape(0..60, |t| 100.0 + 50.0 * (1.0 + t).ln())) > 60.0);
    }
}
