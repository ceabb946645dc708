//! Finds a runtime's own record of the current thread, in the data that the C library keeps for each
//! thread.
//!
//! A stripped build does not say which pthread key, or which thread-local variable, is the
//! runtime's. So a walk tries each, and keeps the first that passes the runtime's check.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Expr, Var, Walk};
use crate::{
    binary::{Binary, Machine, ThreadLocalAccess},
    code::locate,
};

/// A runtime makes its key while it starts, and so gets one of the first. glibc keeps a thread's
/// values for this many in its `struct pthread` itself.
const FIRST_KEYS: u32 = 32;
const MAX_LOCAL_WORDS: u64 = 256;

/// `struct pthread` in `nptl/descr.h`, `tcbhead_t` in each CPU's `nptl/tls.h`, and `dtv_t` in
/// `sysdeps/generic/dl-dtv.h`.
mod glibc {
    /// `specific_1stblock`, an array of `struct pthread_key_data`.
    pub const KEYS_ON_X86: u32 = 0x310;
    pub const KEYS_ON_ARM64: u32 = 0x110;
    pub const KEY_BYTES: u32 = 16;
    pub const KEY_DATA: u32 = 8;
    /// `dtv`, counted from the thread pointer. Each entry starts with a module's block.
    pub const MODULES_ON_X86: u32 = 8;
    pub const MODULE_BYTES: u32 = 16;
}

/// `struct pthread`, in `src/internal/pthread_impl.h` from musl 1.2.2 on.
mod musl {
    /// `tsd`, which points at an array of words.
    pub const KEYS_ON_X86: u32 = 0x80;
    pub const KEYS_ON_ARM64: u32 = 0x70;
    pub const BYTES_ON_ARM64: u32 = 0xc8;
    /// `dtv`, which points at an array of the modules' blocks.
    pub const MODULES_ON_X86: u32 = 8;
    pub const MODULE_BYTES: u32 = 8;
}

#[derive(Clone, Copy)]
enum Libc {
    Glibc,
    Musl,
}

impl Libc {
    fn of(binary: &Binary) -> Result<Self> {
        let linked = binary.needed().into_iter().find_map(|name| match &*name {
            "libc.so.6" => Some(Self::Glibc),
            // Alpine adds the CPU to musl's own name.
            _ if name == "libc.so" || name.starts_with("libc.musl-") => Some(Self::Musl),
            _ => None,
        });
        let built_in = || {
            let marks = [("GLIBC_TUNABLES", Self::Glibc), ("MUSL_LOCPATH", Self::Musl)];
            Some(marks.into_iter().find(|(mark, _)| locate::has_string(binary, mark))?.1)
        };
        linked.or_else(built_in).context("ugc can find a thread's state only under glibc or musl")
    }
}

/// What `pthread_self` would return. On x86 `struct pthread` starts at the thread pointer, and on
/// arm64 it ends there.
pub fn own(walk: &mut Walk, binary: &Binary) -> Result<Expr> {
    if binary.machine() != Machine::Arm64 {
        return Ok(walk.thread_pointer());
    }
    Ok(match Libc::of(binary)? {
        Libc::Glibc => glibc_keys_on_arm64(walk) - glibc::KEYS_ON_ARM64,
        Libc::Musl => walk.thread_pointer() - musl::BYTES_ON_ARM64,
    })
}

/// The size of glibc's `struct pthread` depends on the release. But the word right after its first
/// keys points at those keys, so this searches for such a word.
fn glibc_keys_on_arm64(walk: &mut Walk) -> Var {
    /// How far below the thread pointer that word may lie. The range is wider than in any release.
    const BEYOND_KEYS: Range<u32> = 0x300..0x600;
    const ALIGNMENT: u32 = 16;
    let pointer = walk.thread_pointer();
    let (lowest, bytes) = (walk.var(pointer - BEYOND_KEYS.end), BEYOND_KEYS.len() as u32);
    let (words, keys) = (walk.read(lowest, bytes), walk.var(0));
    walk.repeat(bytes / ALIGNMENT, |walk, n, found| {
        walk.set(keys, words.word(n * ALIGNMENT));
        let end = keys + FIRST_KEYS * glibc::KEY_BYTES;
        walk.leave_if(end.equals(lowest + n * ALIGNMENT), found);
        walk.set(keys, 0);
    });
    walk.require(keys.differs_from(0));
    keys
}

/// The one value of `pthread_getspecific` that `check` does not fail on. `thread` is [`own`].
pub fn specific(
    walk: &mut Walk,
    binary: &Binary,
    thread: Expr,
    check: impl Fn(&mut Walk, Var),
) -> Result<Var> {
    let is_arm64 = binary.machine() == Machine::Arm64;
    let (keys, key_bytes, data) = match Libc::of(binary)? {
        Libc::Glibc => {
            let offset = if is_arm64 { glibc::KEYS_ON_ARM64 } else { glibc::KEYS_ON_X86 };
            (thread + offset, glibc::KEY_BYTES, glibc::KEY_DATA)
        }
        Libc::Musl => {
            let offset = if is_arm64 { musl::KEYS_ON_ARM64 } else { musl::KEYS_ON_X86 };
            (walk.word(thread + offset).into(), 8, 0)
        }
    };
    let keys = walk.read(keys, FIRST_KEYS * key_bytes);
    Ok(first_to_pass(walk, FIRST_KEYS, |n| keys.word(n * key_bytes + data), check))
}

/// The one thread-local variable of `binary` that `check` does not fail on.
pub fn local(walk: &mut Walk, binary: &Binary, check: impl Fn(&mut Walk, Var)) -> Result<Var> {
    let words = binary.thread_locals().map_or(0, |locals| locals.bytes / 8);
    ensure!(
        (1..=MAX_LOCAL_WORDS).contains(&words),
        "it has {words} words of thread-local variables, and ugc can search 1 to \
         {MAX_LOCAL_WORDS} for the current thread"
    );
    let pointer = walk.thread_pointer();
    let block = match binary.thread_local_access() {
        Some(ThreadLocalAccess::Fixed { distance }) => pointer + distance,
        Some(ThreadLocalAccess::ByDistance { slot, variable }) => {
            pointer + walk.global(slot) - variable
        }
        Some(ThreadLocalAccess::ByModule { slot }) => {
            let (modules, module_bytes) = match Libc::of(binary)? {
                Libc::Glibc => (glibc::MODULES_ON_X86, glibc::MODULE_BYTES),
                Libc::Musl => (musl::MODULES_ON_X86, musl::MODULE_BYTES),
            };
            let (modules, module) = (walk.word(pointer + modules), walk.global(slot));
            walk.word(modules + module * module_bytes).into()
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
