//! One firing of one probe, as a runtime's pairing sees it.

use std::borrow::Cow;

use ugc_common::{MAX_BLOCKS, MAX_TEXTS, MAX_VALUES, Sample};

use crate::record::{Collection, Samples, Text};

/// The moment of a hit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub time: u64,
    pub tid: u32,
    pub sample: Option<Sample>,
}

impl Mark {
    /// The pause from here to `end`.
    pub fn pause_until(
        &self,
        end: &Self,
        name: impl Into<Text>,
        description: impl Into<Text>,
    ) -> Collection {
        let same_thread = self.tid == end.tid;
        let samples = self.sample.zip(end.sample);
        Collection {
            tid: self.tid,
            start_ns: self.time,
            duration_ns: end.time.saturating_sub(self.time),
            pause: true,
            name: name.into(),
            description: description.into(),
            samples: samples.map(|(begin, end)| Box::new(Samples { begin, end, same_thread })),
            ..Collection::default()
        }
    }

    /// The span from here to `end`, during which the program ran on.
    pub fn concurrent_until(
        &self,
        end: &Self,
        name: impl Into<Text>,
        description: impl Into<Text>,
    ) -> Collection {
        Collection { pause: false, samples: None, ..self.pause_until(end, name, description) }
    }
}

/// Whatever could not be read is `None`.
#[derive(Clone, Debug, Default)]
pub struct Hit<'a> {
    pub mark: Mark,
    pub stack_pointer: u64,
    pub values: [Option<u64>; MAX_VALUES],
    pub texts: [Option<Cow<'a, str>>; MAX_TEXTS],
    pub blocks: [Option<&'a [u8]>; MAX_BLOCKS],
}

impl Hit<'_> {
    pub fn tid(&self) -> u32 {
        self.mark.tid
    }

    /// Names a call in progress: this is the same at a function's entry and at its exits.
    pub fn call(&self) -> Call {
        (self.mark.tid, self.stack_pointer)
    }

    /// Value `n`, unless it is negative.
    pub fn count(&self, n: usize) -> Option<u64> {
        self.values[n].filter(|&value| value as i64 >= 0)
    }

    pub fn text(&self, n: usize) -> Option<&str> {
        self.texts[n].as_deref()
    }
}

/// A thread and its stack pointer.
pub type Call = (u32, u64);
