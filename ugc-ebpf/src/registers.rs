//! The registers of the thread that hit a probe.

use core::mem::MaybeUninit;

use aya_ebpf::programs::ProbeContext;
use ugc_common::REGISTERS_BYTES;

use crate::{kernel, settings::setting, verifier};

/// All that a recipe can name on x86. The 33 of arm64 would not fit on the stack.
const COPIED: usize = 20;

/// The verifier allows only constant offsets into the context, but any into a copy on the stack.
pub struct Registers {
    first: [u64; COPIED],
    /// Where the kernel has all of them.
    address: u64,
}

const _: () = assert!(size_of::<Registers>() == REGISTERS_BYTES);

impl Registers {
    #[inline(always)]
    pub fn copy<'a>(context: &ProbeContext, storage: &'a mut MaybeUninit<Self>) -> &'a Self {
        let this = storage.as_mut_ptr();
        // SAFETY: the context is a `struct pt_regs`, and both fields are written.
        unsafe {
            let first = (&raw mut (*this).first).cast::<MaybeUninit<[u64; COPIED]>>();
            verifier::copy(context.regs.cast(), &mut *first);
            (*this).address = context.regs as u64;
            storage.assume_init_ref()
        }
    }

    /// The register at `position` in `struct pt_regs`. It is counted in words, because the verifier
    /// of Linux 5.15 takes an offset in bytes to reach up to 7 bytes past the copy.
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
