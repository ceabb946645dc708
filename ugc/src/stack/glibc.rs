//! Finds a runtime's own record of the current thread, in the data that glibc keeps for each
//! thread.
//!
//! Which of those words is the runtime's, no stripped build says. So a walk tries each, and keeps
//! the first that passes the runtime's check. With another C library none does, and it fails.

use anyhow::{Context, Result, ensure};

use super::{Var, Walk};
use crate::{arch, binary::Binary};

/// A thread's values for this many keys lie in its `struct pthread` itself. A runtime makes its key
/// while it starts, and so gets one of the first.
const FIRST_KEYS: u32 = 32;
/// Each key has a sequence number and a value, and each module a pointer and one to free.
const ENTRY_BYTES: u32 = 16;
const MAX_LOCAL_WORDS: u64 = 64;

/// The one value of `pthread_getspecific` that `check` does not fail on.
pub fn specific(walk: &mut Walk, check: impl Fn(&mut Walk, Var)) -> Var {
    let first_key = walk.thread_pointer() + arch::GLIBC_FIRST_KEY;
    let keys = walk.read(first_key, FIRST_KEYS * ENTRY_BYTES);
    first_to_pass(walk, FIRST_KEYS, |n| keys.word(n * ENTRY_BYTES + 8), check)
}

/// The one thread-local variable of `binary` that `check` does not fail on.
pub fn thread_local(
    walk: &mut Walk,
    binary: &Binary,
    check: impl Fn(&mut Walk, Var),
) -> Result<Var> {
    let words = binary.thread_local_bytes() / 8;
    ensure!((1..=MAX_LOCAL_WORDS).contains(&words), "it has {words} thread-local words");
    // The loader numbers the files that have such variables, and the program itself comes first.
    let module = match binary.is_program() {
        true => walk.var(1),
        false => walk.global(binary.own_module_slot().context("it never asks for its module")?),
    };
    let vector = walk.thread_pointer() + arch::GLIBC_MODULE_VECTOR;
    let vector = walk.word(vector);
    let block = walk.word(vector + module * ENTRY_BYTES);
    let variables = walk.read(block, 8 * words as u32);
    Ok(first_to_pass(walk, words as u32, |n| variables.word(8 * n), check))
}

fn first_to_pass(
    walk: &mut Walk,
    count: u32,
    candidate: impl Fn(u32) -> Var,
    check: impl Fn(&mut Walk, Var),
) -> Var {
    // A read that fails takes the kernel far longer than one that works, so small numbers get none.
    const LOWEST_POINTER: u32 = 1 << 16;
    let found = walk.var(0);
    walk.repeat(count, |walk, n, done| {
        let accept = |walk: &mut Walk| {
            walk.require(candidate(n).at_least(LOWEST_POINTER));
            check(walk, candidate(n));
            walk.set(found, candidate(n));
            walk.leave(done);
        };
        walk.attempt(accept, |_| {});
    });
    walk.require(found.differs_from(0));
    found
}
