//! Moves probes from instructions that the kernel would single-step to ones that it emulates.
//! [`crate::code::locate::emulated_near`] says why, and finds them. A pairing notices no
//! difference.

mod callers;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use anyhow::{Context, Result, ensure};

use super::Site;
use crate::{
    binary::Binary,
    code::{arch::Nearby, locate},
    probe::Base,
};

/// Moves each of `sites` that can be moved.
pub fn relocate_probes(sites: &mut [Site], binary: &Binary) {
    for n in 0..sites.len() {
        let address = sites[n].address;
        // A walker expects the registers as they are at the probe that the runtime chose.
        if sites[n].reads.stack || !locate::is_stepped(binary, address) {
            continue;
        }
        let Some(nearby) = locate::emulated_near(binary, address) else { continue };
        // A probe must not move onto or past another. The kernel runs the probes of one instruction
        // in any order, and the pairing relies on the order of hits.
        let passed = address.min(nearby.address)..=address.max(nearby.address);
        let is_in_the_way =
            |other: &Site| other.origin != address && passed.contains(&other.address);
        if !sites.iter().any(is_in_the_way)
            && let Ok(moved) = sites[n].relocated(&nearby, binary)
        {
            sites[n] = moved;
        }
    }
}

impl Site {
    /// This probe, moved to `nearby`. It fails if the probe would read different values there.
    pub(super) fn relocated(&self, nearby: &Nearby, binary: &Binary) -> Result<Self> {
        let reads_memory = self.reads.reads_memory();
        ensure!(!(reads_memory && nearby.memory_differs), "memory changes on the way");
        let mut moved = self.clone();
        for value in moved.reads.values_mut() {
            let base = match value.base {
                Base::Register(register) => Some(register),
                Base::Returned => Some(self.abi.result),
                _ => None,
            };
            let mut registers = base.into_iter().chain(value.index.map(|(register, _)| register));
            ensure!(registers.all(|register| nearby.keeps(register)), "{value} changes on the way");
            if base == Some(self.abi.stack_pointer) {
                value.displacement = value.displacement.wrapping_add(nearby.stack_shift.into());
            }
        }
        locate::cpu(binary).check_probe(nearby.address, binary)?;
        Ok(Self {
            address: nearby.address,
            offset: binary.code_offset(nearby.address).context("it is not in the file's code")?,
            stack_shift: self.stack_shift.checked_add(nearby.stack_shift).context("too far")?,
            ..moved
        })
    }
}
