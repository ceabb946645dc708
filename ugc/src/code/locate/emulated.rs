//! Finds a cheaper place for a probe.
//!
//! After a uprobe's trap, the kernel must still do what the replaced instruction would have done.
//! It emulates a few simple instructions. Any other it runs in a single step, which takes a second
//! trap. A hypervisor intercepts that one, so in a virtual machine it can cost twenty times as much
//! as the first. Most functions have an emulated instruction a few nanoseconds from their entry,
//! and many have one just before their return.

use std::collections::BTreeSet;

use super::{Function, cpu, decode};
use crate::{
    binary::Binary,
    code::arch::{Code, Nearby},
};

/// A function that jumps to more places outside itself keeps its probes where they are.
const MAX_WAYS_OUT: usize = 64;

pub fn is_stepped(binary: &Binary, address: u64) -> bool {
    cpu(binary).is_stepped(address, binary)
}

/// An emulated instruction that runs exactly when the one at `address` does.
pub fn emulated_near(binary: &Binary, address: u64) -> Option<Nearby> {
    find(binary, address, address.checked_add(1)?)
}

/// An emulated instruction that runs exactly when a call returns to `address`.
pub fn emulated_after_return(binary: &Binary, address: u64) -> Option<Nearby> {
    find(binary, address, address)
}

/// An emulated instruction near `address`, unless a jump lands between the two, and so would run
/// only one of them. If the instruction comes later, jumps are forbidden from `first_unshared` on:
/// that is `address` itself when only a return may lead there.
fn find(binary: &Binary, address: u64, first_unshared: u64) -> Option<Nearby> {
    let function = binary.function_around(address)?;
    let code = decode(binary, &function).ok()?;
    let later = code.next_that(address, |at| !is_stepped(binary, at));
    let earlier = || {
        let check = code.stack_check_before(address, |at| cpu(binary).reads_guard(at, binary));
        check.filter(|check| first_unshared > address && !is_stepped(binary, check.address))
    };
    let nearby = later.or_else(earlier)?;
    let between = match nearby.address {
        later if later >= address => first_unshared..=later,
        earlier => earlier + 1..=address,
    };
    let targets = jump_targets(binary, &function, &code)?;
    targets.iter().all(|target| !between.contains(target)).then_some(nearby)
}

/// Where `function` may jump to, and where the code that it leaves for may jump to in turn. A cold
/// part jumps back into its function.
fn jump_targets(binary: &Binary, function: &Function, code: &Code) -> Option<Vec<u64>> {
    let mut targets = code.jump_targets()?;
    let outside = code.jumps().map(|(_, target)| target).filter(|to| !function.contains(to));
    let outside = Some(BTreeSet::from_iter(outside)).filter(|it| it.len() <= MAX_WAYS_OUT)?;
    // The stubs of the PLT are in no function, and never jump back.
    let mut parts = Vec::from_iter(outside.into_iter().filter_map(|to| binary.function_around(to)));
    parts.dedup();
    for part in parts {
        targets.extend(decode(binary, &part).ok()?.jumps().map(|(_, target)| target));
    }
    Some(targets)
}
