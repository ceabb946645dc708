//! Feeds recorded hits to the pairing of a plan, as a trace does.

use std::collections::{BTreeMap, HashMap};

use ugc::{
    binary::Binary,
    probe::{Anchor, OpenSpans, Span, Wants, span::Unended},
};
use ugc_common::Sample;
use ugc_tests::{judge::rules::Durations, planning, recorded_hit::RecordedHit};

use crate::recording::{Log, SpanId};

/// Hits are recorded without samples, and get one wherever the plan takes it.
const SAMPLE_COST_NS: u64 = 100;

pub struct Replay {
    pub spans: Vec<(SpanId, Span)>,
    /// After each hit, the pauses that have begun and not ended.
    unended: Vec<Vec<(Unended, Option<Anchor>)>>,
}

impl Replay {
    pub fn of(hits: &[RecordedHit], binary: &Binary, wants: Wants) -> Self {
        let plan = planning::plan(binary, wants).unwrap();
        let (mut pairing, mut open) = (plan.start_pairing(), OpenSpans::default());
        let mut replay = Self { spans: Vec::new(), unended: Vec::new() };
        let mut counts = HashMap::new();
        for recorded in hits {
            let site = recorded.site_in(&plan);
            let mut hit = recorded.at(site, binary);
            if site.reads.sample {
                hit.mark.sample = Some(Sample { cost: SAMPLE_COST_NS, ..Sample::default() });
            }
            pairing.hit(site, &hit, &mut open);
            replay.unended.push(open.unended().collect());
            while let Some(span) = open.next_finished() {
                let count = counts.entry(span.name.clone()).or_insert(0);
                replay.spans.push(((span.name.to_string(), *count), span));
                *count += 1;
            }
        }
        replay
    }

    /// How many pauses and concurrent spans there are of each name.
    pub fn counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for ((name, _), _) in self.spans.iter().filter(|(_, span)| span.is_collection()) {
            *counts.entry(name.clone()).or_default() += 1;
        }
        counts
    }

    pub fn judge(&self, log: &Log) -> Result<(), String> {
        if self.counts() != log.counts {
            return Err(format!("there are {:?}, not {:?}", self.counts(), log.counts));
        }
        // Each recorded program ran to its end.
        if let Some(unended) = self.unended.last().filter(|unended| !unended.is_empty()) {
            return Err(format!("these never end: {unended:?}"));
        }
        let durations: HashMap<_, _> =
            self.spans.iter().map(|(id, span)| (id, span.duration_ns as f64)).collect();
        let duration = |id| *durations.get(id).unwrap_or_else(|| panic!("no span {id:?}"));
        for (label, logged) in &log.durations {
            let traced = logged.iter().map(|logged| logged.spans.iter().map(duration).sum());
            let logged = logged.iter().map(|logged| logged.nanoseconds);
            let verdict = Durations::new(traced.collect(), logged.collect()).judge();
            println!("{label}: {}", verdict.map_err(|objection| format!("{label}: {objection}"))?);
        }
        Ok(())
    }

    /// A sample may move the start of a span by its cost, and so the end of the stall that leads up
    /// to that span. It must change nothing else.
    pub fn assert_differs_only_by_sampling(mut self, unsampled: &Self) {
        let mut moved = 0;
        assert_eq!(self.spans.len(), unsampled.spans.len(), "the counts of spans");
        for ((_, span), (_, expected)) in self.spans.iter_mut().zip(&unsampled.spans) {
            // Only `--why` shows the time to safepoint.
            (span.samples, span.facts.safepoint_ns) = (None, expected.facts.safepoint_ns);
            if span.start_ns == expected.start_ns + SAMPLE_COST_NS {
                span.start_ns -= SAMPLE_COST_NS;
                span.duration_ns += SAMPLE_COST_NS;
                moved += 1;
            }
            if span.is_stall() && span.duration_ns == expected.duration_ns + SAMPLE_COST_NS {
                span.duration_ns -= SAMPLE_COST_NS;
            }
            assert_eq!(span, expected);
        }
        assert!(moved > 0, "no pause took a sample");

        for (n, (pauses, expected)) in self.unended.iter_mut().zip(&unsampled.unended).enumerate() {
            for ((pause, _), (expected, _)) in pauses.iter_mut().zip(expected) {
                if pause.start_ns == expected.start_ns + SAMPLE_COST_NS {
                    pause.start_ns -= SAMPLE_COST_NS;
                }
            }
            assert_eq!(pauses, expected, "the unended pauses after hit {n}");
        }
        assert!(self.unended.iter().any(|pauses| !pauses.is_empty()), "no pause was ever open");
    }
}
