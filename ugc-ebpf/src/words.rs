//! Works on words in ways that spare the stack and the verifier. Left to itself, the compiler would
//! call a `memset` that goes byte by byte, or load all that it copies before it stores any.

use core::{arch::asm, mem::MaybeUninit};

use bytemuck::Pod;

/// The verifier would check all that follows once more for each set of words that it knew to be
/// still zero. So the zero is made from `noise`, of which it knows nothing.
#[inline(always)]
pub fn zero<T: Pod>(place: &mut MaybeUninit<T>, noise: u64) -> &mut T {
    let zero = opaque(noise) ^ noise;
    fill(place, |_| zero)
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
/// the stack. The word is computed here, so its parts need no room there either.
#[inline(always)]
pub fn opaque(mut word: u64) -> u64 {
    // SAFETY: it is empty.
    unsafe { asm!("/* {0} */", inout(reg) word, options(nostack)) };
    word
}

/// Reads `value` anew. The compiler would read it once before a loop, and keep it on the stack.
#[inline(always)]
pub fn fresh<T: Copy>(value: &T) -> T {
    // SAFETY: it comes from a reference.
    unsafe { (&raw const *value).read_volatile() }
}

/// All ones, or 0 for 0. It takes the place of a branch in a loop, each of which would double the
/// verifier's work.
#[inline(always)]
pub fn mask_unless_zero(word: u64) -> u64 {
    opaque(((word | opaque(word.wrapping_neg())) as i64 >> 63) as u64)
}

/// All ones if `a < b`, for numbers below 2 to the 63rd.
#[inline(always)]
pub fn mask_if_less(a: u64, b: u64) -> u64 {
    opaque((opaque(a.wrapping_sub(b)) as i64 >> 63) as u64)
}

/// A branch in a long loop. The verifier checks what a jump leads to once for each turn, but the way
/// without the jump three times. The compiler would make that the long way.
#[inline(always)]
pub fn unless_zero(word: u64, long_way: impl FnOnce()) {
    // SAFETY: it only jumps, and the block is safe code.
    unsafe { asm!("if {0} != 0 goto {1}", in(reg) word, label { long_way() }, options(nostack)) };
}
