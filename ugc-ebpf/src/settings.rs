//! What userspace fixes before it loads the program.

use ugc_common::Settings;

#[unsafe(no_mangle)]
pub static SETTINGS: Settings = Settings {
    namespace_device: 0,
    namespace_inode: 0,
    instruction_pointer: 0,
    stack_pointer: 0,
    sampling: 0,
    registers: 0,
    _padding: [0; 4],
};

/// Reads one field where it is needed: there is no room on the stack to keep them all.
macro_rules! setting {
    ($field:ident) => {{
        // SAFETY: nothing writes to it once the program is loaded.
        unsafe { (&raw const $crate::settings::SETTINGS.$field).read_volatile() }
    }};
}
pub(crate) use setting;
