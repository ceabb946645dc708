//! Reads what a recipe names from the target's registers and memory.

use aya_ebpf::{
    helpers::generated::{bpf_probe_read_user, bpf_probe_read_user_str},
    macros::map,
    maps::LruHashMap,
};
use ugc_common::{
    BLOCK_BYTES, Blocks, Capture, MAX_BLOCKS, MAX_LOADS, MAX_VALUES, RawHit, RawHitWith, Recipe,
    TEXT_BYTES, Texts,
};

use crate::{
    registers::Registers,
    verifier::{non_null, non_null_mut, opaque, reload, rolled},
};

/// A call in progress: its attachment and stack pointer, the same at its entry and at its `ret`.
type Call = [u64; 2];

/// Arguments that outlive their registers. Old entries are pushed out by new ones.
#[map]
static KEPT: LruHashMap<Call, u64> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
pub fn values(registers: &Registers, recipe: &Recipe, hit: &mut RawHit) {
    let call = [hit.cookie.attachment.into(), hit.stack_pointer];
    if recipe.keep != Capture::NONE && KEPT.insert(call, registers.get(recipe.keep), 0).is_err() {
        // What depends on it must be absent, and not taken from an earlier call.
        let _ = KEPT.remove(call);
    }

    for i in rolled(MAX_VALUES) {
        if i >= usize::from(reload(&recipe.values)) {
            break;
        }
        let read = evaluate(registers, &call, &recipe.captures[i], &mut hit.values[i]);
        hit.present |= u8::from(read) << i;
    }
}

/// `site` is the address of the probed instruction.
#[inline(always)]
pub fn texts(recipe: &Recipe, site: u64, RawHitWith { hit, contents }: &mut RawHitWith<Texts>) {
    for (i, text) in contents.iter_mut().enumerate() {
        if i >= usize::from(recipe.texts) {
            break;
        }
        let text = text.as_mut_ptr().cast();
        // SAFETY: `text` has room for TEXT_BYTES, and the helper checks the source.
        if unsafe { bpf_probe_read_user_str(text, TEXT_BYTES as u32, hit.values[i] as _) } > 0 {
            hit.followed |= 1 << i;
        } else {
            hit.values[i] = hit.values[i].wrapping_sub(site);
        }
    }
}

#[inline(always)]
pub fn blocks(recipe: &Recipe, RawHitWith { hit, contents }: &mut RawHitWith<Blocks>) {
    for i in rolled(MAX_BLOCKS) {
        let mut length = u32::from(recipe.block_lengths[i]);
        if i == 0 && recipe.item_bytes != 0 {
            // The memory behind an array may not be mapped.
            length = length.min((hit.values[1] as u32).wrapping_mul(recipe.item_bytes.into()));
        }
        let length = opaque(length.into()).min(BLOCK_BYTES as u64) as u32;
        let block = contents[i].as_mut_ptr().cast();
        // SAFETY: `block` has room for `length` bytes, and the helper checks the source.
        if unsafe { bpf_probe_read_user(block, length, hit.values[i] as _) } == 0 {
            hit.followed |= 1 << i;
        }
    }
}

/// Returns false if the value cannot be read.
#[unsafe(no_mangle)]
#[inline(never)]
pub fn evaluate(registers: &Registers, call: &Call, capture: &Capture, result: &mut u64) -> bool {
    let (Some(registers), Some(call), Some(capture), Some(result)) =
        (non_null(registers), non_null(call), non_null(capture), non_null_mut(result))
    else {
        return false;
    };
    let mut value = match capture.base {
        Capture::NONE => 0,
        Capture::UNREADABLE => return false,
        // Linux 6.1 takes no argument of a global function as a key, so the key is a copy.
        // SAFETY: only this thread writes the entry of its own call.
        Capture::KEPT => match unsafe { KEPT.get([reload(&call[0]), reload(&call[1])]) } {
            Some(kept) => *kept,
            None => return false,
        },
        register => registers.get(register),
    };
    if capture.index != Capture::NONE {
        value = value.wrapping_add(registers.get(capture.index) << (capture.scale & 3));
    }
    value = value.wrapping_add_signed(capture.displacement);

    let size = u32::from(capture.size).min(8);
    for load in rolled(MAX_LOADS) {
        if load >= usize::from(reload(&capture.loads)) {
            break;
        }
        let address = value.wrapping_add_signed(capture.offsets[load].into());
        // The load before this took 8 bytes, of which a 32-bit program's pointer is the first 4.
        let address = address & (u64::MAX >> (capture.unused_address_bits & 63));
        // The last load takes no more than it needs: the next page may not be mapped.
        let length = if load + 1 == usize::from(reload(&capture.loads)) { size } else { 8 };
        // SAFETY: `value` has room for `length` bytes, and the helper checks the source.
        if unsafe { bpf_probe_read_user((&raw mut value).cast(), length, address as _) } != 0 {
            return false;
        }
    }

    let unused = (64 - size * 8) & 63;
    value = (value >> (capture.shift & 63)) << unused;
    *result = if capture.signed != 0 { (value as i64 >> unused) as u64 } else { value >> unused };
    true
}
