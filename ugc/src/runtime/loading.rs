//! Tells from a file that a process is going to load a runtime.

use memchr::memmem;

use super::Runtime;
use crate::binary::Binary;

/// A `.rodata` section over this size is not searched. A launcher is small, and searching the
/// strings of a compiler or a runtime would delay its start.
const MAX_LAUNCHER_STRINGS: u64 = 4 << 20;

/// The first of `runtimes` whose library `binary` may open with `dlopen`.
pub fn opened_by(
    binary: &Binary,
    runtimes: &[&'static dyn Runtime],
) -> Option<&'static dyn Runtime> {
    let section = binary.section(".rodata").filter(|it| it.size <= MAX_LAUNCHER_STRINGS);
    let strings = binary.contents(section.filter(|_| binary.calls_dlopen())?)?;
    let is_named = |name: &&str| memmem::find(&strings, name.as_bytes()).is_some();
    runtimes.iter().copied().find(|runtime| runtime.libraries().iter().any(is_named))
}

/// The first of `runtimes` whose library `binary` is linked with.
pub fn linked_by(
    binary: &Binary,
    runtimes: &[&'static dyn Runtime],
) -> Option<&'static dyn Runtime> {
    let needed = binary.needed();
    let is_needed = |name: &&str| needed.iter().any(|it| it.starts_with(name));
    runtimes.iter().copied().find(|runtime| runtime.libraries().iter().any(is_needed))
}
