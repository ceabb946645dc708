//! A static glibc crashes in the NSS modules of the host, such as systemd's, which it would load
//! for any user that is not in `/etc/passwd`.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Overrides `/etc/nsswitch.conf`. Must be called before any look-up.
pub fn use_builtin_name_services() {
    for (database, services) in [
        (c"passwd", c"files"),
        (c"group", c"files"),
        (c"initgroups", c"files"),
        (c"hosts", c"files dns"),
    ] {
        // SAFETY: both are C strings, and last for ever.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
