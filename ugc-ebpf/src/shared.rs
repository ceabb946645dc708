//! Variables that all runs of the program share. Each section of them becomes a map, which the
//! program reaches without a look-up. They are `no_mangle`, because a mangled name has a hash that
//! differs between machines.

use core::cell::UnsafeCell;

/// Nothing locks it, so its user must say why a race does no harm.
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

// SAFETY: it is only read and written whole, as plain data.
unsafe impl<T: Copy> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the cell is valid.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: the cell is valid.
        unsafe { self.0.get().write_volatile(value) }
    }
}
