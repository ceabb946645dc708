//! Finds the steps of incremental marking in Ruby 3.1 with USDT probes. They fire none of those,
//! and are often the longest pauses. But Ruby sets the flag `during_gc` for every pause, and the
//! instructions that set and clear it can be found.

use anyhow::{Context, Result, bail};

use super::functions;
use crate::{
    binary::Binary,
    code::{
        arch::{FlagBit, FlagChange, Use},
        locate::Found,
    },
};

/// The code that runs with the flag raised.
pub struct Pause {
    function: u64,
    /// The instructions that raise and lower the flag.
    pub raise: u64,
    pub lower: u64,
    sweeps: bool,
}

/// The pauses that may be a step of marking.
pub fn steps(binary: &Binary, during_gc: FlagBit) -> Result<Vec<Pause>> {
    let function_with = |probe| {
        let site = binary.usdt_sites("ruby", probe).next();
        let function = site.and_then(|site| binary.function_around(site.address));
        function.map(|function| function.start).context("it has no unwind table")
    };
    let (starter, sweeper) =
        (function_with("gc__mark__begin")?, function_with("gc__sweep__begin")?);
    let mut pauses = Vec::new();
    for function in functions::raisers(binary, during_gc)? {
        pauses.extend(pauses_in(&function, during_gc, sweeper)?);
    }

    // When the heap is full, one function takes a step of sweeping, or else one of marking.
    let is_choice = |[first, second]: &[Pause; 2]| {
        first.function == second.function && first.sweeps != second.sweeps
    };
    let choice = pauses.array_windows().position(is_choice);
    let choice = choice.context("its collector is compiled in a way that ugc does not know")?;

    // Leave out the start of a cycle and the many steps of sweeping, which the USDT probes cover at
    // less cost.
    pauses.remove(choice + usize::from(pauses[choice + 1].sweeps));
    pauses.retain(|pause| pause.function != starter);
    Ok(pauses)
}

fn pauses_in(function: &Found, during_gc: FlagBit, sweeper: u64) -> Result<Vec<Pause>> {
    let calls = function.decode()?.uses(Use::Branch);
    let pause = |pair: &[_]| {
        let &[(raise, FlagChange::Raise), (lower, FlagChange::Lower)] = pair else {
            bail!(
                "the code at {:#x} does not set and clear the flag during_gc in turn",
                function.code.start
            );
        };
        let sweeps = calls.iter().any(|(at, to)| (raise..lower).contains(at) && *to == sweeper);
        Ok(Pause { function: function.code.start, raise, lower, sweeps })
    };
    function.flag_changes(during_gc).chunks(2).map(pause).collect()
}
