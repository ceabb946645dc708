//! The place at which glibc's dynamic loader preloads a library.
//!
//! A preloaded library can move any program's code to large pages, in its constructor. ugc waits
//! for those before it attaches. But the kernel puts probes back after an `exec`, ahead of the new
//! program's constructors. So the loader gets a tripwire, like a program that [copies](Tripwire)
//! itself.

use anyhow::Result;
use ugc_common::MAX_CONDITIONS;

use super::tripwire::{Condition, Tripwire};
use crate::{binary::Binary, code::locate, probe::argument};

/// `do_preload`, in glibc's `elf/rtld.c`. Its first argument is the name of the library.
pub struct PreloadTripwire(Tripwire);

impl PreloadTripwire {
    /// `None` if `binary` is not glibc's loader.
    pub fn in_file(binary: &Binary) -> Option<Result<Self>> {
        binary.exports("_rtld_global").then(|| {
            let do_preload = locate::users_of(binary, "cannot be preloaded").one()?;
            // If it were inlined, this would be `dl_main`, which runs at every start.
            do_preload.callers().between(1..=3)?;
            Tripwire::new(binary, do_preload.as_symbol().address, &[], None).map(Self)
        })
    }

    /// The tripwire for a process that already runs with the libraries that `preloaded` lists.
    /// Those have left its code in place, so it is not stopped for them again. It is for those
    /// beyond the first [`MAX_CONDITIONS`], which only costs a brief stop.
    pub fn for_process(&self, preloaded: &str) -> Tripwire {
        let others = preloaded.split([' ', '\t', '\n', ':']).filter_map(is_other_than);
        self.0.with_conditions(&Vec::from_iter(others.take(MAX_CONDITIONS)))
    }
}

impl AsRef<Tripwire> for PreloadTripwire {
    fn as_ref(&self) -> &Tripwire {
        &self.0
    }
}

/// A condition compares only one word, so this one compares the first 8 bytes of the base name.
fn is_other_than(path: &str) -> Option<Condition> {
    let terminated = [path.as_bytes(), b"\0"].concat();
    let name = path.rfind('/').map_or(0, |slash| slash + 1);
    let start = name.min(terminated.len().checked_sub(8)?);
    let word = u64::from_le_bytes(*terminated[start..].first_chunk()?);
    Some(Condition::IsNot(argument(0).load(start.try_into().ok()?), word))
}
