//! Refuses probes that would kill a program on an arm64 CPU with Branch Target Identification
//! (BTI).
//!
//! There an indirect branch sets a flag, `BTYPE`, and the next instruction clears it. In guarded
//! code that one must be a landing pad. But an instruction that the kernel simulates for a probe
//! clears nothing. So if a call from guarded code meets only such probes until it returns, the flag
//! is still set, and the caller gets `SIGILL`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::{cold, cpu, decode, scan};
use crate::{
    binary::Binary,
    code::arch::{Simulated, Use},
};

/// The sections that may hold a pointer to a function.
const DATA: [&str; 5] = [".data", ".data.rel.ro", ".got", ".init_array", ".rodata"];

/// Fails if probes at all of `sites` together could cause such a `SIGILL`.
pub fn check_landings(binary: &Binary, sites: &BTreeSet<u64>) -> Result<()> {
    for &site in sites {
        ensure!(
            !(leaves_unstepped(binary, site, sites) && may_be_landed_on(binary, site)),
            "the code at {site:#x} cannot be probed safely: it does next to nothing before it \
             returns, and with BTI a probe there could kill a caller that came through a pointer: \
             probe a function that does more"
        );
    }
    Ok(())
}

fn leaves_unstepped(binary: &Binary, start: u64, sites: &BTreeSet<u64>) -> bool {
    let (mut pending, mut seen) = (vec![start], BTreeSet::new());
    while let Some(address) = pending.pop() {
        if sites.contains(&address) && seen.insert(address) {
            match cpu(binary).simulated(address, binary) {
                Some(Simulated::Leaves) => return true,
                Some(Simulated::GoesOn(successors)) => pending.extend(successors),
                None => {}
            }
        }
    }
    false
}

/// Whether an indirect call, or the jump of a `switch`, may lead to `address`.
fn may_be_landed_on(binary: &Binary, address: u64) -> bool {
    let Some(function) = binary.function_around(address) else {
        return binary.has_symbol_at(address);
    };
    if function.start == address {
        let entry = address..address.saturating_add(1);
        let takers = || scan::users(binary, &[Use::Pointer], &[entry]);
        return binary.is_exported(address)
            || !binary.pointers_in(&DATA, &[address]).is_empty()
            || !takers().is_ok_and(|takers| takers.confirmed.is_empty());
    }
    let Ok(code) = decode(binary, &function) else { return true };
    // A case of a function with a frame runs its epilogue before it returns, which clears `BTYPE`.
    code.switches()
        .iter()
        .any(|it| it.cases.contains(&address) && !cold::has_frame(binary, it.jump))
}
