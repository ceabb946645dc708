//! Finds the instructions that call a function.

use anyhow::{Result, ensure};

use super::{Found, decode, scan};
use crate::{
    binary::Binary,
    code::arch::{Branch, Use},
};

/// With more calls than this, a probe on each would make ugc slow to attach.
const MAX_CALLS: usize = 64;

pub struct DirectCall {
    pub address: u64,
    /// `None` for a tail call.
    pub returns_to: Option<u64>,
}

/// For each of `functions`, every instruction that calls it or jumps to it. One pass over the file
/// finds them all. It fails for a function that other files may call.
pub fn direct_calls<const N: usize>(
    binary: &Binary,
    functions: [&Found; N],
) -> Result<[Vec<DirectCall>; N]> {
    let entries = functions.map(|it| it.code.start..it.code.start.saturating_add(1));
    let users = scan::users(binary, &[Use::Branch], &entries)?.complete()?;
    let mut calls = [const { Vec::new() }; N];
    for (piece, _) in users {
        let code = decode(binary, &piece)?;
        for (_, branch) in code.branches() {
            // A probe there would also fire when the jump is not taken.
            if let Branch::Jump { target, is_conditional: true } = branch {
                ensure!(entries.iter().all(|it| it.start != target), "a call has a condition");
            }
        }
        for (address, target) in code.uses(Use::Branch) {
            if let Some(n) = entries.iter().position(|entry| entry.start == target) {
                calls[n].push(DirectCall { address, returns_to: code.return_address_of(address) });
            }
        }
    }
    for (function, calls) in functions.iter().zip(&calls) {
        ensure!(!binary.is_exported(function.code.start), "{function} is exported");
        ensure!((1..=MAX_CALLS).contains(&calls.len()), "{function} has {} calls", calls.len());
    }
    Ok(calls)
}
