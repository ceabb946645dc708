//! Whether anything in a file leads to a function.
//!
//! A compiler that has inlined a function into all its callers keeps a copy if other files might
//! call it. That copy has the symbol, and a probe on it attaches, but never fires.

use super::{Function, cpu};
use crate::{
    binary::Binary,
    code::arch::{MAX_INSTRUCTION_BYTES, Pattern, Use},
};

/// A caller is usually in the same source file, and so this close.
const NEARBY_BYTES: u64 = 64 << 10;
const PIECE_BYTES: u64 = 32 << 10;
/// Bounds the work for a file whose headers lie.
const MAX_CODE_BYTES: u64 = 4 << 30;

/// Whether other code in its file calls `function`, or has a pointer to it. The cheap searches come
/// first. None decodes what it finds, so bytes that match by chance count as a use.
pub fn is_reached(binary: &Binary, function: &Function) -> bool {
    let entry = function.start..function.start.saturating_add(1);
    let is_used = |kind, distance| {
        code_around(binary, function.start, distance).any(|(address, bytes)| {
            let places = cpu(binary).prefilter(Pattern::Use(kind, &entry), &bytes, address, binary);
            places.iter().any(|place| !function.contains(place))
        })
    };
    let has_pointer_in = |sections| !binary.pointers_in(sections, &[function.start]).is_empty();
    is_used(Use::Branch, NEARBY_BYTES)
        || binary.uses_own_export(function.start)
        || binary.has_relocation_to(function.start)
        || is_used(Use::Branch, u64::MAX)
        || is_used(Use::Pointer, u64::MAX)
        || has_pointer_in(&[".data.rel.ro", ".data"])
        || binary.has_fixed_address()
            && (is_used(Use::Constant, u64::MAX) || has_pointer_in(&[".rodata"]))
}

/// The file's code within `distance` of `address`, in pieces, the nearest first.
fn code_around(
    binary: &Binary,
    address: u64,
    distance: u64,
) -> impl Iterator<Item = (u64, Vec<u8>)> {
    let starts = binary.code().flat_map(|section| section.range().step_by(PIECE_BYTES as usize));
    let distance_to = |start: &u64| start.saturating_add(PIECE_BYTES / 2).abs_diff(address);
    let starts = starts.take((MAX_CODE_BYTES / PIECE_BYTES) as usize);
    let mut starts = Vec::from_iter(starts.filter(|start| distance_to(start) <= distance));
    starts.sort_unstable_by_key(distance_to);
    let read =
        |start| Some((start, binary.read_up_to(start, PIECE_BYTES + MAX_INSTRUCTION_BYTES)?));
    starts.into_iter().filter_map(read)
}
