//! What a pairing makes of hits. A pairing knows nothing of the process that it serves, so its
//! result becomes a [`Collection`] only when the trace adds that.

use std::sync::Arc;

use ugc_common::Sample;

use crate::{
    hit::Mark,
    record::{Collection, Facts, Heap, Text},
};

/// A pause, or a stretch of collector work during which the program ran on.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub tid: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub pause: bool,
    pub name: Text,
    pub description: Text,
    pub facts: Facts,
    /// The trace works out CPU time and the facts of `--why` from these.
    pub samples: Option<Samples>,
}

/// The scheduler's counters at both ends of a span.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Samples {
    pub begin: Sample,
    pub end: Sample,
    pub same_thread: bool,
}

impl Mark {
    /// The pause from here to `end`.
    pub fn pause_until(
        &self,
        end: &Self,
        name: impl Into<Text>,
        description: impl Into<Text>,
    ) -> Span {
        let same_thread = self.tid == end.tid;
        let samples = self.sample.zip(end.sample);
        Span {
            tid: self.tid,
            start_ns: self.time,
            duration_ns: end.time.saturating_sub(self.time),
            pause: true,
            name: name.into(),
            description: description.into(),
            facts: Facts::default(),
            samples: samples.map(|(begin, end)| Samples { begin, end, same_thread }),
        }
    }

    /// The span from here to `end`, during which the program ran on.
    pub fn concurrent_until(
        &self,
        end: &Self,
        name: impl Into<Text>,
        description: impl Into<Text>,
    ) -> Span {
        Span { pause: false, samples: None, ..self.pause_until(end, name, description) }
    }
}

impl Span {
    pub fn with(self, facts: Facts) -> Self {
        Self { facts, ..self }
    }

    /// The public record of this span, in process `pid`.
    pub fn into_record(
        self,
        pid: u32,
        comm: Arc<str>,
        language: Arc<str>,
        heap: Heap,
    ) -> Collection {
        let Self { tid, start_ns, duration_ns, pause, name, description, facts, samples: _ } = self;
        let record = Collection {
            pid,
            tid,
            comm,
            language,
            heap,
            start_ns,
            duration_ns,
            pause,
            name,
            description,
            ..Collection::default()
        };
        record.with(facts)
    }
}
