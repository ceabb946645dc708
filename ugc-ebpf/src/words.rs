//! Fills and copies a word at a time. Left to itself, the compiler would call a `memset` that goes
//! byte by byte, or load all that it copies before it stores any, and overflow the stack.

use core::{arch::asm, mem::MaybeUninit};

use bytemuck::Pod;

#[inline(always)]
pub fn zero<T: Pod>(place: &mut MaybeUninit<T>) -> &mut T {
    fill(place, |_| 0)
}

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

/// Keeps the compiler from knowing anything of `word`, as `black_box` would, but takes no room on
/// the stack.
#[inline(always)]
pub fn opaque(mut word: u64) -> u64 {
    // SAFETY: it is empty.
    unsafe { asm!("/* {0} */", inout(reg) word, options(pure, nomem, nostack)) };
    word
}
