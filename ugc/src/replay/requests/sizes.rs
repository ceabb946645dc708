//! Tells the unit of bare durations by their size. A unit is ruled out only if it would make the
//! requests absurdly quick or slow.

use std::time::Duration;

use crate::record::units::time;

const SECOND: Duration = Duration::from_secs(1);
/// No server answers a tenth of its requests faster than this, or all of them faster than that.
const TOO_QUICK: Duration = Duration::from_micros(10);
const TOO_QUICK_FOR_ALL: Duration = Duration::from_millis(1);
/// A server whose requests take seconds, and some this long, still answers a few quickly: its health
/// checks and its errors.
const VERY_SLOW: Duration = Duration::from_secs(100);
const QUICK: Duration = Duration::from_millis(20);

/// In order, and not empty.
pub struct Sizes(Vec<Duration>);

impl Sizes {
    pub fn of(durations: impl Iterator<Item = Duration>) -> Self {
        let mut durations = Vec::from_iter(durations);
        durations.sort_unstable();
        Self(durations)
    }

    /// Whether they would be, if multiplied by `factor`.
    pub fn are_too_slow(&self, factor: u32) -> bool {
        let mean = self.0.iter().sum::<Duration>() / self.0.len() as u32;
        self.percentile(1) >= QUICK / factor
            && mean >= SECOND / factor
            && self.percentile(100) >= VERY_SLOW / factor
    }

    /// The factor for whole numbers that were read as microseconds, or else the doubt.
    pub fn milliseconds_or_microseconds(&self) -> Result<u32, &'static str> {
        let [tenth, median, longest] = [10, 50, 100].map(|percent| self.percentile(percent));
        // As from `%T`.
        if median.is_zero() && longest < VERY_SLOW / 1_000_000 {
            return Err("may be whole seconds or milliseconds");
        }
        let (factor, unit) = if tenth < TOO_QUICK || longest < TOO_QUICK_FOR_ALL {
            (1000, "milliseconds")
        } else if self.are_too_slow(1000) {
            (1, "microseconds")
        } else {
            return Err("may be microseconds, as from Apache and Tomcat 10, or milliseconds, as \
                        from an older Tomcat");
        };
        log::warn!(
            "the number added to the log's lines has no unit. By its size it is taken for {unit}, so \
             the median request lasts {}",
            time((median * factor).as_nanos() as u64)
        );
        Ok(factor)
    }

    fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() - 1) * percent / 100]
    }
}
