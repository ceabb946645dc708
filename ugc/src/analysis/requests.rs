//! Answers whether GC is why requests were slow: how many of the slow ones overlapped a pause or a
//! stall, beside how many of the fast ones did.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{directory::Directory, units::count};
use crate::record::{Record, Span};

/// With fewer slow requests, there is no verdict.
const MIN_SLOW: u64 = 5;
/// A pause is blamed for a request that spent this share of its time in pauses and stalls. Mere
/// overlap proves little, because a longer request meets more pauses by chance.
const TELLING_SHARE: f64 = 1.0 / 3.0;
/// Pauses explain "most" or "some" of the slow requests if they are blamed for these shares of
/// them.
const MOST: f64 = 0.5;
const SOME: f64 = 0.1;
/// The most services that a warning names.
const MAX_SERVICES: usize = 5;

/// The times at which a recording's processes, or their threads, stood still.
#[derive(Default)]
pub struct Standstills {
    spans: Vec<Range<u64>>,
    services: BTreeSet<Arc<str>>,
    is_incomplete: bool,
}

/// The `requests` record.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(tag = "type", rename = "requests")]
pub struct Answer {
    pub count: u64,
    /// The requests of the file that lie outside the time in question, and are not in `count`.
    pub outside: u64,
    /// A request of at least this length is slow.
    pub slow_from_ns: u64,
    pub slow: u64,
    pub slow_in_pause: u64,
    pub fast_in_pause: u64,
    pub slow_in_pause_fraction: Option<f64>,
    pub fast_in_pause_fraction: Option<f64>,
    /// The slow requests that spent a third or more of their time in pauses and stalls.
    pub slow_from_pause: u64,
    pub text: String,
}

impl Standstills {
    /// Takes every record, to learn whether the recording lacks some collections.
    pub fn note(&mut self, record: &Record) {
        self.is_incomplete |= match record {
            Record::Start(start) => start.is_filtered(),
            Record::Untraced(untraced) => untraced.total > 0,
            other => matches!(other, Record::Lost(_)),
        };
    }

    /// Takes a pause or stall that may be blamed for a request.
    pub fn add(&mut self, span: &Span, directory: &Directory) {
        self.spans.push(span.start_ns..span.end_ns());
        if self.services.len() < MAX_SERVICES {
            self.services.insert(directory.service(span.pid, &span.comm).name);
        }
    }

    /// The first few of the services that stood still.
    pub fn services(&self) -> &BTreeSet<Arc<str>> {
        &self.services
    }

    /// The answer for `requests`, of which there must be one at least. Their times count from the
    /// recording's start. `outside` is the number of those that were left out. Without `slow_from`,
    /// the slowest 1% are slow.
    pub fn answer(
        self,
        requests: &[Range<u64>],
        outside: u64,
        slow_from: Option<Duration>,
    ) -> Answer {
        let length = |request: &Range<u64>| request.end - request.start;
        let slow_from_ns = match slow_from {
            Some(minimum) => minimum.as_nanos() as u64,
            None => percentile_99(requests.iter().map(length).collect()).saturating_add(1),
        };
        let union = Union::of(self.spans);
        let [mut slow, mut slow_in_pause, mut fast_in_pause, mut slow_from_pause] = [0; 4];
        for request in requests {
            let (is_slow, overlap) = (length(request) >= slow_from_ns, union.overlap(request));
            let is_telling = |ns: u64| ns as f64 >= length(request) as f64 * TELLING_SHARE;
            slow += u64::from(is_slow);
            slow_in_pause += u64::from(is_slow && overlap.is_some());
            fast_in_pause += u64::from(!is_slow && overlap.is_some());
            slow_from_pause += u64::from(is_slow && overlap.is_some_and(is_telling));
        }
        let count = requests.len() as u64;
        let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        Answer {
            count,
            outside,
            slow_from_ns,
            slow,
            slow_in_pause,
            fast_in_pause,
            slow_in_pause_fraction: share(slow_in_pause, slow),
            fast_in_pause_fraction: share(fast_in_pause, count - slow),
            slow_from_pause,
            text: verdict(slow, slow_from_pause, self.is_incomplete),
        }
    }
}

/// The 99th percentile, by the nearest-rank method.
fn percentile_99(mut lengths: Vec<u64>) -> u64 {
    let rank = (lengths.len() * 99).div_ceil(100) - 1;
    *lengths.select_nth_unstable(rank).1
}

fn verdict(slow: u64, from_pause: u64, is_incomplete: bool) -> String {
    if slow < MIN_SLOW {
        return format!("With {}, there are too few to tell.", count(slow, "slow request"));
    }
    let verdict = match from_pause as f64 / slow as f64 {
        share if share > MOST => "Pauses and stalls explain most of the slow requests",
        share if share >= SOME => "Pauses and stalls explain some of the slow requests",
        _ if is_incomplete => "The recorded pauses and stalls explain few slow requests",
        _ => "Pauses and stalls explain few of the slow requests, so look elsewhere",
    };
    let caveat = if is_incomplete { " The recording lacks some collections." } else { "" };
    format!("{verdict}: {from_pause} of {slow} spent a third or more of their time in one.{caveat}")
}

/// Disjoint spans in order, each with the total length of those before it.
struct Union(Vec<(Range<u64>, u64)>);

impl Union {
    fn of(mut spans: Vec<Range<u64>>) -> Self {
        spans.sort_unstable_by_key(|span| span.start);
        let mut union: Vec<(Range<u64>, u64)> = Vec::new();
        for span in spans {
            match union.last_mut() {
                Some((last, _)) if span.start <= last.end => last.end = last.end.max(span.end),
                last => {
                    let before = last.map_or(0, |(last, before)| *before + (last.end - last.start));
                    union.push((span, before));
                }
            }
        }
        Self(union)
    }

    /// How much of `request` the spans cover. `None` if it meets none.
    fn overlap(&self, request: &Range<u64>) -> Option<u64> {
        let first = self.0.partition_point(|(span, _)| span.end <= request.start);
        let after = self.0.partition_point(|(span, _)| span.start < request.end);
        let met = self.0.get(first..after)?;
        let ((first, before_first), (last, before_last)) = (met.first()?, met.last()?);
        let until_end = before_last + (last.end.min(request.end) - last.start);
        Some(until_end - before_first - request.start.saturating_sub(first.start))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_overlap_is_the_number_of_moments_in_any_span(
            spans in prop::collection::vec((0..200u64, 1..20u64), 0..20),
            (start, length) in (0..200u64, 1..60u64),
        ) {
            let spans = Vec::from_iter(spans.iter().map(|&(start, length)| start..start + length));
            let request = start..start + length;
            let covered = request.clone().filter(|t| spans.iter().any(|span| span.contains(t)));
            let expected = Some(covered.count() as u64).filter(|&count| count > 0);
            prop_assert_eq!(Union::of(spans).overlap(&request), expected);
        }
    }
}
