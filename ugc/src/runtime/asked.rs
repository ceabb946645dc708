//! Tells the collections that a program asks for, where its runtime gives no reason: they are those
//! that follow a call of the function by which it asks.

use std::ops::Range;

use super::{
    pending::Pending,
    plan::{LOAD_ADDRESS, Probe},
};
use crate::{
    binary::Binary,
    hit::{Field, Hit, Word},
    value::{Base, Value},
};

const CALLER: Field<Word> = Field::new("caller");

/// The requests that no collection has answered yet.
#[derive(Clone, Default)]
pub struct Requests {
    /// The runtime's own code. `None` if there are no probes for requests.
    runtime: Option<Range<u64>>,
    open: Pending<u32, ()>,
}

impl Requests {
    /// For a plan that has the probes.
    pub fn probed_in(binary: &Binary) -> Self {
        let runtime = binary.section(".text").map_or(0..0, |text| text.range());
        Self { runtime: Some(runtime), open: Pending::default() }
    }

    /// For the entry of a function that the runtime calls too, for reasons of its own.
    pub fn from_outside<R>(probe: Probe<R>) -> Probe<R> {
        probe.read(CALLER, Value::of(Base::ReturnAddress)).read(LOAD_ADDRESS, Value::address(0))
    }

    /// Takes the hit at the entry of such a function. `asker` is a thread, if that then collects.
    pub fn begin(&mut self, asker: u32, hit: &Hit) {
        let caller = hit.get(CALLER).zip(hit.get(LOAD_ADDRESS));
        let is_own = (caller.zip(self.runtime.as_ref()))
            .is_some_and(|((caller, file), code)| code.contains(&caller.wrapping_sub(file)));
        if !is_own {
            self.open.begin(asker, ());
        }
    }

    /// Whether `asker` has a request, which this ends. `None` if ugc cannot tell.
    pub fn answer(&mut self, asker: u32) -> Option<bool> {
        self.runtime.is_some().then(|| self.open.end(asker).is_some())
    }
}
