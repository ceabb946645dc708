//! What the trends of a process's memory say together: which part grows, if any.

use std::cmp::Reverse;

use super::{
    reading::Source,
    trend::{Doubt, Growth, Verdict},
};
use crate::record::Limit;

/// A part explains the growth of a whole if it has this share of it.
const EXPLAINING_SHARE: f64 = 0.5;

/// The bytes a second by which a source has grown since some time.
pub type RateSince<'a> = &'a dyn Fn(Source, u64) -> Option<f64>;

#[derive(Clone, Debug, Default)]
pub struct Outlook {
    /// In the order of their sources.
    pub parts: Vec<Growth>,
    /// The part that leaks, or else one that may.
    pub suspect: Option<Growth>,
    /// A heap with so much garbage that it may leak although its size is level.
    pub hiding: Option<Growth>,
    pub forecast: Option<Forecast>,
}

#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    pub limit: Limit,
    pub limit_bytes: u64,
    /// If a part rises, the least and the most time until the limit is reached.
    pub seconds: Option<[f64; 2]>,
}

impl Outlook {
    /// `may_touch_heap` says whether a healthy heap could explain any growth of the whole, and
    /// `doubtful_bytes` how much it could explain of the growth outside it.
    pub fn of(
        parts: Vec<Growth>,
        may_touch_heap: bool,
        doubtful_bytes: u64,
        rate_since: RateSince,
    ) -> Self {
        let mut outlook = Self { parts, ..Self::default() };
        let inner = outlook.parts.iter().filter(|it| it.source < Source::Outside).copied();
        let outer = outlook
            .outside_leak(doubtful_bytes, rate_since)
            .or_else(|| outlook.unexplained(may_touch_heap));
        outlook.suspect =
            inner.chain(outer).filter(|it| it.rise().is_some()).max_by_key(Growth::gravity);
        outlook
    }

    /// The memory outside the heap is an estimate. Its growth counts only if the process as a whole
    /// grows too, and no other part explains that.
    fn outside_leak(&self, doubtful_bytes: u64, rate_since: RateSince) -> Option<Growth> {
        let outside = self.part(Source::Outside)?;
        let rise = outside.rise()?;
        let explains = |source: Source| {
            let rate = rate_since(source, rise.from.time_ns).map(|it| it * source.weight());
            rate >= Some(rise.bytes_per_second * EXPLAINING_SHARE)
        };
        let mut inner = self.parts.iter().filter(|it| it.source < Source::Outside);
        let is_explained = inner.any(|it| it.rise().is_some() && explains(it.source));
        let verdict = match outside.verdict {
            _ if is_explained || !explains(Source::Anonymous) => return None,
            verdict if rise.grown_bytes() > doubtful_bytes => verdict,
            Verdict::Leak(_) => Verdict::Possible(rise, Doubt::Touching),
            _ => return None,
        };
        Some(Growth { verdict, ..outside })
    }

    /// The growth of the whole, where there are no parts that could explain it.
    fn unexplained(&self, may_touch_heap: bool) -> Option<Growth> {
        let whole = self.whole()?;
        let rise = whole.rise()?;
        let middle_ns = rise.from.time_ns.midpoint(rise.to.time_ns);
        let has_parts = self.parts.iter().any(|it| it.source.is_heap());
        let is_told = |it: &Growth| it.verdict != Verdict::Untold && it.last.time_ns >= middle_ns;
        match self.part(Source::Outside) {
            Some(outside) if is_told(&outside) => None,
            // A recording may have the heap's sizes, and no anonymous memory.
            _ if has_parts && whole.source == Source::Resident => None,
            _ if has_parts || may_touch_heap => {
                Some(Growth { verdict: Verdict::Possible(rise, Doubt::Touching), ..whole })
            }
            _ => Some(whole),
        }
    }

    pub fn part(&self, source: Source) -> Option<Growth> {
        self.parts.iter().find(|it| it.source == source).copied()
    }

    /// Its anonymous memory, or if that was not recorded, its resident memory.
    pub fn whole(&self) -> Option<Growth> {
        self.part(Source::Anonymous).or(self.part(Source::Resident))
    }

    /// Of several heaps, the one that matters most. A sum would rise and fall with their number.
    pub fn heap(&self) -> Option<Growth> {
        let heaps = self.parts.iter().filter(|it| it.source.is_heap());
        heaps.copied().max_by_key(|it| (it.rise().is_some(), !it.is_floor, it.gravity()))
    }

    pub fn live_heap(&self) -> Option<Growth> {
        self.heap().filter(|it| !it.is_floor)
    }

    /// The parts that a verdict rests on, from the heap outwards.
    pub fn main_parts(&self) -> Vec<Growth> {
        match self.heap() {
            Some(heap) => [heap].into_iter().chain(self.part(Source::Outside)).collect(),
            None => self.whole().into_iter().collect(),
        }
    }

    /// The part that matters most.
    pub fn foremost(&self) -> Option<Growth> {
        self.suspect.or(self.main_parts().first().copied())
    }

    pub fn leak(&self) -> Option<Growth> {
        self.suspect.filter(|it| it.leak().is_some())
    }

    pub fn leak_bytes_per_second(&self) -> Option<f64> {
        Some(self.suspect?.leak()?.bytes_per_second)
    }

    /// Whether it leaks, if that can be told.
    pub fn leaks(&self) -> Option<bool> {
        let is_told = self.main_parts().first().is_some_and(|it| it.verdict != Verdict::Untold);
        match self.suspect {
            Some(_) => self.leak().map(|_| true),
            None => (is_told && self.hiding.is_none()).then_some(false),
        }
    }

    /// For a leak, the least and the most time until it reaches a limit.
    pub fn seconds_left(&self) -> Option<[f64; 2]> {
        self.leak().and(self.forecast?.seconds)
    }

    /// Orders processes: the leak with the least time left, and then as [`Growth::gravity`].
    pub fn gravity(&self) -> impl Ord + use<> {
        let left = self.seconds_left().map(|[low, _]| Reverse(low as u64));
        (left, self.foremost().map(|it| it.gravity()))
    }
}
