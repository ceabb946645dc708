//! Relates each collection of one process to the pause before it.

use crate::{
    record::{Heap, Sequel, Span},
    tuning::Meanings,
};

#[derive(Default)]
pub struct Predecessor {
    /// The cycle of the last pause that had one.
    cycle: Option<(Heap, u64)>,
    /// The size after the last pause that had one.
    size: Option<(Heap, u64)>,
}

impl Predecessor {
    /// Takes the next collection or cycle. One of a thinned recording has its answer with it.
    pub fn follow(&mut self, span: &Span, meanings: &Meanings) -> Sequel {
        let (facts, heap) = (&span.facts, span.heap);
        let same_cycle = meanings.auxiliary_pauses.contains(&&*span.name);
        let mut sequel = Sequel { same_cycle, grown_bytes: None };
        if span.pause && span.totals.is_none() {
            if let Some(cycle) = facts.cycle {
                sequel.same_cycle = self.cycle.replace((heap, cycle)) == Some((heap, cycle));
            }
            let earlier = facts.heap_after_bytes.and_then(|after| self.size.replace((heap, after)));
            let sizes = earlier.filter(|(other, _)| *other == heap).zip(facts.heap_before_bytes);
            sequel.grown_bytes = sizes.map(|((_, earlier), before)| before.saturating_sub(earlier));
        }
        span.sequel.unwrap_or(sequel)
    }

    pub fn note_gap(&mut self) {
        self.size = None;
    }
}
