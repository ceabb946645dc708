//! Finds where the collector counts its runs, for `gc_status()`.

use anyhow::{Result, bail};

use super::offsets::gc_globals;
use crate::{
    code::{arch::Addition, locate::Found},
    probe::Value,
};

pub struct RunCounter {
    /// Each instruction that increments it, with the counter's address there.
    pub increments: Vec<(u64, Value)>,
    /// `None` in a thread-safe build, where each thread has its own.
    pub global: Option<u64>,
}

impl RunCounter {
    /// `runs` is the one counter that `collector` increments, and whose neighbour, `collected`, it
    /// adds to.
    pub fn in_function(collector: &Found) -> Result<Self> {
        let additions = Vec::from_iter(collector.decoded()?.iter().flat_map(|it| it.additions()));
        let place = |counter: &Value| (counter.as_address().is_some(), counter.displacement);
        let is_runs = |counter: &Value| {
            let (is_global, at) = place(counter);
            let collected = (is_global, at.wrapping_add(gc_globals::COLLECTED.into()));
            let adds_to_it = |it: &_| matches!(it, Addition::SomeTo(to) if place(to) == collected);
            (is_global || at == gc_globals::RUNS) && additions.iter().any(|(_, it)| adds_to_it(it))
        };
        let increments =
            Vec::from_iter(additions.iter().filter_map(|(at, addition)| match addition {
                Addition::OneTo(counter) if is_runs(counter) => Some((*at, counter.clone())),
                _ => None,
            }));
        match &increments[..] {
            [(_, first), others @ ..] if others.iter().all(|(_, it)| place(it) == place(first)) => {
                Ok(Self { global: first.as_address(), increments })
            }
            _ => bail!("cannot find its count of runs"),
        }
    }
}
