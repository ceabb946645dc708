//! The registers of the thread that hit a probe.

use core::mem::MaybeUninit;

use aya_ebpf::programs::ProbeContext;

use crate::{kernel, settings::setting, words};

/// All of x86's `struct pt_regs`. That of arm64 is longer, and would not fit on the stack.
const COPIED: usize = 21;

/// The verifier allows only constant offsets into the context, but any into a copy on the stack.
pub struct Registers<'a> {
    first: &'a [u64; COPIED],
    /// Where the kernel has all of them.
    address: u64,
}

impl<'a> Registers<'a> {
    #[inline(always)]
    pub fn copy(context: &ProbeContext, storage: &'a mut MaybeUninit<[u64; COPIED]>) -> Self {
        // SAFETY: the context is a `struct pt_regs`.
        let first = unsafe { words::copy(context.regs.cast(), storage) };
        Self { first, address: context.regs as u64 }
    }

    /// The register at `position` in `struct pt_regs`, counted in words. An offset in bytes would
    /// be checked before it is rounded down. The verifier of Linux 5.15 then takes the read to
    /// reach up to 7 bytes past the copy, and refuses the program unless those happen to have been
    /// written.
    #[inline(always)]
    pub fn get(&self, position: u8) -> u64 {
        match self.first.get(usize::from(position)) {
            Some(&register) => register,
            // On x86 the verifier drops this.
            None if usize::from(setting!(registers)) > COPIED => {
                kernel::read(self.address, 8 * u32::from(position))
            }
            None => 0,
        }
    }
}
