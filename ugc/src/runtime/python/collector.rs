//! Finds the function that all collections go through, and any copies that the compiler made of it.

use anyhow::Result;

use crate::{
    binary::Binary,
    code::locate::{self, Found},
};

/// The helpers on the way to the collector are all smaller than this, in bytes.
const SMALLEST_COLLECTOR: u64 = 700;

fn names(release: (u32, u32)) -> &'static [&'static str] {
    if release < (3, 10) { &["collect"] } else { &["gc_collect_main", "_PyGC_Collect"] }
}

pub fn named(binary: &Binary, release: (u32, u32)) -> Option<Vec<Found<'_>>> {
    // In 3.13, `_PyGC_Collect` is only a small wrapper, and may be exported from a build whose real
    // collector is stripped.
    let clones = (names(release).iter().filter_map(|name| binary.function_with_clones(name).ok()))
        .find(|clones| clones.iter().any(|clone| clone.size >= SMALLEST_COLLECTOR))?;
    Some(clones.iter().map(|clone| Found::of(binary, clone)).collect())
}

/// Finds the collector in a stripped build, by a message of `gc.set_debug` that it prints itself.
pub fn unnamed(binary: &Binary, release: (u32, u32)) -> Result<Vec<Found<'_>>> {
    let is_large = |it: &Found| it.as_symbol().size >= SMALLEST_COLLECTOR;
    let printers = locate::users_of(binary, "gc: collecting generation");
    let collectors = printers.that("is no small helper", is_large).between(1..=3)?;
    Ok(collectors.into_iter().map(|it| it.named(&names(release).join(" or "))).collect())
}
