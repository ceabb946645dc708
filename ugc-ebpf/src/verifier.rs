//! Keeps the verifier's work small, since ugc's start waits for it.
//!
//! The verifier follows every path, through every turn of a loop and into every call. The exception
//! is a *global* function, which it checks once, on its own. So the body of each long loop is such
//! a function. It is `no_mangle`, never inlined, and listed in [`ugc_common::GLOBAL_FUNCTIONS`]. It
//! takes at most five arguments, which are numbers or references to plain data, and returns a number.

use core::{arch::asm, iter, mem::MaybeUninit};

use bytemuck::Pod;

/// The verifier assumes that a global function's arguments may be null. The compiler knows better,
/// and would drop an ordinary check.
#[inline(always)]
pub fn non_null<T>(argument: &T) -> Option<&T> {
    // SAFETY: the address comes from a reference.
    unsafe { (opaque(&raw const *argument as u64) as *const T).as_ref() }
}

/// As [`non_null`].
#[inline(always)]
pub fn non_null_mut<T>(argument: &mut T) -> Option<&mut T> {
    // SAFETY: the address comes from a reference.
    unsafe { (opaque(&raw mut *argument as u64) as *mut T).as_mut() }
}

/// Keeps the compiler from knowing anything of `word`. `black_box` would put it on the stack, where
/// the verifier can lose track of it.
#[inline(always)]
pub fn opaque(mut word: u64) -> u64 {
    // SAFETY: it is empty.
    unsafe { asm!("/* {0} */", inout(reg) word, options(nostack)) };
    word
}

/// As `0..count`, for a loop that the compiler must not unroll. The time that a program takes to
/// load grows with its length too.
#[inline(always)]
pub fn rolled(count: usize) -> impl Iterator<Item = usize> {
    let mut next = opaque(0) as usize;
    iter::from_fn(move || {
        let index = next;
        next = opaque(index as u64 + 1) as usize;
        (index < count).then_some(index)
    })
}

/// Reads `value` anew. The verifier would tell apart the paths that differ in a copy of it.
#[inline(always)]
pub fn reload<T: Copy>(value: &T) -> T {
    // SAFETY: it comes from a reference.
    unsafe { (&raw const *value).read_volatile() }
}

/// The verifier would check all that follows once more for each set of words that it knew to be
/// still zero. So the zero is made from `noise`, of which it knows nothing.
#[inline(always)]
pub fn zero<T: Pod>(place: &mut MaybeUninit<T>, noise: u64) -> &mut T {
    let zero = opaque(noise) ^ noise;
    fill(place, |_| zero)
}

/// Copies word by word. The compiler would go byte by byte, or load all before it stores any.
///
/// # Safety
/// `from` must be readable.
#[inline(always)]
pub unsafe fn copy<T: Pod>(from: *const T, to: &mut MaybeUninit<T>) -> &mut T {
    // SAFETY: `fill` stays within a `T`.
    fill(to, |i| unsafe { from.cast::<u64>().add(i).read_volatile() })
}

#[inline(always)]
fn fill<T: Pod>(place: &mut MaybeUninit<T>, word: impl Fn(usize) -> u64) -> &mut T {
    const { assert!(align_of::<T>() == 8) };
    let words = place.as_mut_ptr().cast::<u64>();
    // SAFETY: a `T` is a whole number of aligned words, and any bytes are a valid one.
    unsafe {
        (0..size_of::<T>() / 8).for_each(|i| words.add(i).write_volatile(word(i)));
        place.assume_init_mut()
    }
}
