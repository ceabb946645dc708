//! What userspace tells the program.

use bytemuck::zeroed;
use ugc_common::{KernelOffsets, Settings};

#[unsafe(no_mangle)]
pub static SETTINGS: Settings = zeroed();

/// Written after the program is loaded, and before any probe needs it.
#[unsafe(link_section = ".bss.offsets")]
#[unsafe(no_mangle)]
pub static mut OFFSETS: KernelOffsets = zeroed();

/// Reads a field of [`SETTINGS`]. The compiler must not take it to be still zero.
macro_rules! setting {
    ($field:ident) => {
        $crate::verifier::reload(&$crate::settings::SETTINGS.$field)
    };
}

/// Reads a field of [`OFFSETS`].
macro_rules! offset {
    ($field:ident) => {{
        // SAFETY: the program only reads it.
        unsafe { (&raw const $crate::settings::OFFSETS.$field).read_volatile() }
    }};
}

pub(crate) use offset;
pub(crate) use setting;
