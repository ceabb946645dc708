//! Finds a runtime's own record of the current thread, in the data that glibc keeps for each
//! thread.
//!
//! A stripped build does not say which pthread key, or which thread-local variable, is the
//! runtime's. So a walk tries each, and keeps the first that passes the runtime's check. With
//! another C library none passes, and the walk fails.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::{Expr, Var, Walk};
use crate::binary::{Binary, ThreadLocalAccess};

/// A thread's values for this many keys lie in its `struct pthread` itself. A runtime makes its key
/// while it starts, and so gets one of the first.
const FIRST_KEYS: u32 = 32;
/// `struct pthread_key_data`, in `nptl/descr.h`: its size, and the offset of `data`.
const KEY_BYTES: u32 = 16;
const KEY_DATA: u32 = 8;
/// The size of a `dtv_t`, in `sysdeps/generic/dl-dtv.h`. It starts with a module's block.
const MODULE_BYTES: u32 = 16;
const MAX_LOCAL_WORDS: u64 = 64;

/// What `pthread_self` would return.
pub fn own_thread(walk: &mut Walk) -> Expr {
    /// How far below the thread pointer the end of the first keys may lie. The range is wider than
    /// in any release of glibc.
    const BEYOND_KEYS: Range<u32> = 0x300..0x600;
    const ALIGNMENT: u32 = 16;
    let (offsets, pointer) = (walk.abi.glibc_thread, walk.thread_pointer());
    if offsets.starts_at_thread_pointer {
        return pointer;
    }
    // Here `struct pthread` ends at the thread pointer, and its size depends on the release. But
    // the word right after its first keys points at those keys, so search for such a word.
    let (lowest, bytes) = (walk.var(pointer - BEYOND_KEYS.end), BEYOND_KEYS.len() as u32);
    let (words, keys) = (walk.read(lowest, bytes), walk.var(0));
    walk.repeat(bytes / ALIGNMENT, |walk, n, found| {
        walk.set(keys, words.word(n * ALIGNMENT));
        walk.leave_if((keys + FIRST_KEYS * KEY_BYTES).equals(lowest + n * ALIGNMENT), found);
        walk.set(keys, 0);
    });
    walk.require(keys.differs_from(0));
    keys - offsets.first_keys
}

/// The one value of `pthread_getspecific` that `check` does not fail on. `thread` is
/// [`own_thread`].
pub fn specific(walk: &mut Walk, thread: Expr, check: impl Fn(&mut Walk, Var)) -> Var {
    let keys = walk.read(thread + walk.abi.glibc_thread.first_keys, FIRST_KEYS * KEY_BYTES);
    first_to_pass(walk, FIRST_KEYS, |n| keys.word(n * KEY_BYTES + KEY_DATA), check)
}

/// The one thread-local variable of `binary` that `check` does not fail on.
pub fn thread_local(
    walk: &mut Walk,
    binary: &Binary,
    check: impl Fn(&mut Walk, Var),
) -> Result<Var> {
    let words = binary.thread_local_bytes() / 8;
    ensure!(
        (1..=MAX_LOCAL_WORDS).contains(&words),
        "it has {words} words of thread-local variables, and ugc can search 1 to \
         {MAX_LOCAL_WORDS} for the current thread"
    );
    let of_module = |walk: &mut Walk, module: Var| {
        let vector = walk.thread_pointer() + walk.abi.glibc_thread.module_vector;
        let vector = walk.word(vector);
        Expr::from(walk.word(vector + module * MODULE_BYTES))
    };
    let block = match binary.thread_local_access() {
        // The loader numbers the files that have such variables, and the program comes first.
        _ if binary.is_program() => {
            let module = walk.var(1);
            of_module(walk, module)
        }
        Some(ThreadLocalAccess::ByModule { slot }) => {
            let module = walk.global(slot);
            of_module(walk, module)
        }
        Some(ThreadLocalAccess::ByDistance { slot, variable }) => {
            walk.thread_pointer() + walk.global(slot) - variable
        }
        None => bail!("cannot find where its thread-local variables lie"),
    };
    let variables = walk.read(block, 8 * words as u32);
    Ok(first_to_pass(walk, words as u32, |n| variables.word(8 * n), check))
}

fn first_to_pass(
    walk: &mut Walk,
    count: u32,
    candidate: impl Fn(u32) -> Var,
    check: impl Fn(&mut Walk, Var),
) -> Var {
    // A read that fails takes the kernel far longer than one that works, so numbers too small to be
    // pointers are not tried.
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
