//! Finds the code that runs with a flag raised: from `p->flag = 1` to `p->flag = 0`.

use anyhow::{Context, Result, bail, ensure};

use super::{Function, decode};
use crate::{
    arch::{FlagBit, FlagChange, Landmark},
    binary::Binary,
};

/// Bounds the work that a hostile or unusual file can cause.
const MAX_SUSPECTS: usize = 256;

pub struct Flagged {
    pub function: Function,
    /// The instructions that raise and lower the flag.
    pub raise: u64,
    pub lower: u64,
    /// The functions that are called in between.
    pub calls: Vec<u64>,
}

/// Every stretch of code in the file during which `flag` is raised.
pub fn flagged(binary: &Binary, flag: FlagBit) -> Result<Vec<Flagged>> {
    let mut found = Vec::new();
    for function in functions_that_may_raise(binary, flag)? {
        let code = decode(binary, &function)?;
        let changes = code.flag_changes(flag);
        // A function that only raises such a flag works on another structure.
        if changes.iter().all(|(_, change)| *change == FlagChange::Raise) {
            continue;
        }
        let landmarks = code.landmarks();
        for pair in changes.chunks(2) {
            let &[(raise, FlagChange::Raise), (lower, FlagChange::Lower)] = pair else {
                bail!("the code at {:#x} does not raise and lower it in turn", function.start);
            };
            let calls = landmarks.iter().filter_map(|&(address, landmark)| match landmark {
                Landmark::Call { function } if (raise..lower).contains(&address) => Some(function),
                _ => None,
            });
            found.push(Flagged {
                function: function.clone(),
                raise,
                lower,
                calls: calls.collect(),
            });
        }
    }
    Ok(found)
}

/// Searching the bytes first spares decoding every function in the file.
fn functions_that_may_raise(binary: &Binary, flag: FlagBit) -> Result<Vec<Function>> {
    let text = binary.section(".text").context("it has no .text section")?;
    let bytes = binary.contents(text).context("its code cannot be read")?;
    let suspects: Vec<usize> = flag.possible_raises(&bytes).take(MAX_SUSPECTS + 1).collect();
    ensure!(suspects.len() <= MAX_SUSPECTS, "too much of its code raises such a flag");
    let mut functions: Vec<Function> = (suspects.into_iter())
        .filter_map(|at| binary.function_around(text.address.wrapping_add(at as u64)))
        .collect();
    functions.dedup();
    Ok(functions)
}
