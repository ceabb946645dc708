//! The registers of the thread that hit a probe.

use core::mem::MaybeUninit;

use aya_ebpf::programs::ProbeContext;

use crate::words;

const WORDS: usize = size_of::<aya_ebpf::bindings::pt_regs>() / 8;

/// The verifier allows only constant offsets into the context, but any into a copy on the stack.
pub struct Registers<'a>(&'a [u64; WORDS]);

impl<'a> Registers<'a> {
    #[inline(always)]
    pub fn copy(context: &ProbeContext, storage: &'a mut MaybeUninit<[u64; WORDS]>) -> Self {
        // SAFETY: the context is a `struct pt_regs`.
        Self(unsafe { words::copy(context.regs.cast(), storage) })
    }

    /// The register at `position` in `struct pt_regs`, counted in words. An offset in bytes would
    /// be checked before it is rounded down. The verifier of Linux 5.15 then takes the read to
    /// reach up to 7 bytes past the copy, and refuses the program unless those happen to have been
    /// written.
    #[inline(always)]
    pub fn get(&self, position: u8) -> u64 {
        self.0.get(usize::from(position)).copied().unwrap_or(0)
    }
}
