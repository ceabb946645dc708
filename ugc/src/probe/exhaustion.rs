//! The probes at which a runtime says that it has run out of memory. They never fire in a healthy
//! process, and belong to no pause, so their hits pass the pairing by.

use std::{any::Any, fmt};

use anyhow::{Result, ensure};

use super::{Field, Hit, Planner, Probe, Site, Str, Value};
use crate::code::locate::{self, Found};

/// What the runtime has run out of, in its own words.
const DETAIL: Field<Str> = Field::new("detail");

/// The role of such a probe, with the runtime's name for the error.
#[derive(Clone, Copy, Debug)]
struct Exhausted(&'static str);

impl<R: Copy + fmt::Debug + Send + Sync + 'static> Planner<'_, R> {
    /// Probes `function`, which raises or reports `error`. `detail` points at a string that says more.
    pub fn exhaustion_in<'b>(
        &mut self,
        error: &'static str,
        function: impl FnOnce() -> Result<Found<'b>>,
        detail: Option<Value>,
    ) {
        self.exhaustion(|planner| {
            let (function, probe) =
                (function()?, Probe::new(Exhausted(error)).read(DETAIL, detail));
            planner.add_site(function.to_string(), function.code.start, probe).map(drop)
        });
    }

    /// Probes each instruction that takes the address of the `message` for `error`.
    pub fn exhaustion_at_message(&mut self, error: &'static str, message: &str) {
        self.exhaustion(|planner| {
            let uses = locate::uses_of(planner.binary, message)?;
            ensure!(!uses.is_empty(), "nothing uses the string {message:?}");
            uses.into_iter().try_for_each(|address| {
                let probe = Probe::new(Exhausted(error));
                planner.add_site("a use of its message".into(), address, probe).map(drop)
            })
        });
    }

    fn exhaustion(&mut self, add: impl FnOnce(&mut Self) -> Result<()>) {
        if self.wants.facts
            && let Err(error) = self.attempt(add)
        {
            log::info!("{}: no probe for exhaustion: {error:#}", self.binary.path().display());
            self.limit("that it has exhausted its heap is not seen in this build");
        }
    }
}

impl Site {
    /// The runtime's words for having run out of memory, if that is what `hit` says.
    pub fn exhaustion(&self, hit: &Hit) -> Option<String> {
        let Exhausted(error) = (&*self.role as &dyn Any).downcast_ref()?;
        Some(hit.get(DETAIL).map_or(error.to_string(), |detail| format!("{error}: {detail}")))
    }
}
