//! Whether anything in a file leads to a function.
//!
//! A compiler that has inlined a function into all its callers keeps a copy if other files might
//! call it. That copy has the symbol, and a probe on it attaches, but never fires.

use anyhow::Result;

use super::{Function, cpu, scan};
use crate::{
    binary::Binary,
    code::arch::{Pattern, Use},
};

/// A caller is usually in the same source file, and so this close.
const NEARBY_BYTES: u64 = 128 << 10;

/// Whether other code in its file calls `function`, or has a pointer to it. The cheap searches come
/// first. None decodes what it finds, so bytes that match by chance count as a use.
pub fn is_reached(binary: &Binary, function: &Function) -> Result<bool> {
    let entry = function.start..function.start.saturating_add(1);
    let uses = |kind, address, bytes: &[u8]| {
        let places = cpu(binary).prefilter(Pattern::Use(kind, &entry), bytes, address, binary);
        places.iter().any(|place| !function.contains(place))
    };
    let is_used = |kind| scan::in_any_piece(binary, |address, bytes| uses(kind, address, bytes));
    let is_called_nearby = binary.code().any(|section| {
        let from = function.start.saturating_sub(NEARBY_BYTES).max(section.address);
        section.range().contains(&function.start)
            && (binary.read_up_to(from, 2 * NEARBY_BYTES))
                .is_some_and(|bytes| uses(Use::Branch, from, &bytes))
    });
    let has_pointer_in = |sections| !binary.pointers_in(sections, &[function.start]).is_empty();
    Ok(is_called_nearby
        || binary.uses_own_export(function.start)
        || has_pointer_in(&[".data.rel.ro", ".data"])
        || is_used(Use::Branch)?
        || is_used(Use::Pointer)?
        || binary.has_fixed_address() && (is_used(Use::Constant)? || has_pointer_in(&[".rodata"])))
}
