//! Tells which collections are explicit, in a runtime that gives no reason for them.
//!
//! ugc probes the function by which a program asks for a collection, such as `gc.collect`. A call
//! of it is a request, and the collection that follows is the answer to that request.

use std::ops::Range;

use super::{Begun, Field, Hit, Key, OpenSpans, Probe, Word};
use crate::{
    binary::Binary,
    probe::{Base, Value},
};

const CALLER: Field<Word> = Field::new("caller");

/// A request that no collection has answered yet.
struct Request;

impl Begun for Request {}

#[derive(Clone, Default)]
pub struct Requests {
    /// The addresses of the runtime's own code in its file. `None` if the plan has no probes for
    /// requests.
    runtime: Option<Range<u64>>,
}

impl Requests {
    /// For a plan that probes the requests. The default value is for one that does not.
    pub fn probed_in(binary: &Binary) -> Self {
        let runtime = binary.section(".text").map_or(0..0, |text| text.range());
        Self { runtime: Some(runtime) }
    }

    /// Makes `probe` read its caller. Use it at the entry of a function that the runtime itself
    /// calls too: [`Self::begin`] then ignores the calls that come from the runtime's own code.
    pub fn from_outside<R>(probe: Probe<R>) -> Probe<R> {
        probe.read(CALLER, Value::of(Base::ReturnAddress)).with_load_address()
    }

    /// Notes a request, from the hit at the entry of the function. `requester` is its thread, or
    /// the process if another thread may do the collection.
    pub fn begin(&self, requester: Key, hit: &Hit, spans: &mut OpenSpans) {
        let caller = hit.file_address(CALLER).zip(self.runtime.as_ref());
        let is_own = caller.is_some_and(|(caller, code)| code.contains(&caller));
        if !is_own {
            spans.begin(requester, hit.mark, Request);
        }
    }

    /// Whether `requester` has an open request, which this call closes. `None` if ugc cannot tell.
    pub fn answer(&self, requester: Key, spans: &mut OpenSpans) -> Option<bool> {
        self.runtime.is_some().then(|| spans.take::<Request>(requester).is_some())
    }
}
