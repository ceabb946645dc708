//! Reads the values and strings that a recipe names from the target's registers and memory.

use aya_ebpf::{
    helpers::generated::{bpf_probe_read_user, bpf_probe_read_user_str},
    macros::map,
    maps::LruHashMap,
    programs::ProbeContext,
};
use ugc_common::{Capture, MAX_LOADS, MAX_TEXTS, MAX_VALUES, RawHit, Recipe, Settings, TEXT_BYTES};

use crate::kernel;

/// A call in progress: its attachment and stack pointer, the same at its entry and at its `ret`.
type Call = [u64; 2];

/// Arguments that outlive their registers. Entries are never removed, only pushed out.
#[map]
static KEPT: LruHashMap<Call, u64> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
pub fn fill(context: &ProbeContext, settings: &Settings, recipe: &Recipe, hit: &mut RawHit) {
    let registers = context.regs as u64;
    hit.stack_pointer = kernel::read(registers, settings.stack_pointer.into());
    let call = [hit.cookie.attachment().into(), hit.stack_pointer];
    if recipe.keep != Capture::NONE {
        // If this fails, what depends on it is absent.
        let _ = KEPT.insert(call, kernel::read::<u64>(registers, recipe.keep.into()), 0);
    }

    for i in 0..MAX_VALUES {
        if i >= usize::from(recipe.values) {
            break;
        }
        let read = evaluate(registers, &call, &recipe.captures[i], &mut hit.values[i]);
        hit.present |= u8::from(read) << i;
    }

    for i in 0..MAX_TEXTS {
        if i >= usize::from(recipe.texts) {
            break;
        }
        let text = hit.texts[i].as_mut_ptr().cast();
        // SAFETY: `text` has room for TEXT_BYTES, and the helper checks the source.
        if unsafe { bpf_probe_read_user_str(text, TEXT_BYTES as u32, hit.values[i] as _) } > 0 {
            hit.followed |= 1 << i;
        } else {
            let site = kernel::read(registers, settings.instruction_pointer.into());
            hit.values[i] = hit.values[i].wrapping_sub(site);
        }
    }
}

#[inline(always)]
fn evaluate(registers: u64, call: &Call, capture: &Capture, result: &mut u64) -> bool {
    let mut value = match capture.base {
        Capture::NONE => 0,
        Capture::UNREADABLE => return false,
        // SAFETY: only this thread writes the entry of its own call.
        Capture::KEPT => match unsafe { KEPT.get(call) } {
            Some(kept) => *kept,
            None => return false,
        },
        register => kernel::read(registers, register.into()),
    };
    if capture.index != Capture::NONE {
        let index: u64 = kernel::read(registers, capture.index.into());
        value = value.wrapping_add(index << (capture.scale & 3));
    }
    value = value.wrapping_add_signed(capture.displacement);

    let size = u32::from(capture.size).min(8);
    for load in 0..MAX_LOADS {
        if load >= usize::from(capture.loads) {
            break;
        }
        let address = value.wrapping_add_signed(capture.offsets[load].into());
        // The last load takes no more than it needs: the next page may not be mapped.
        let length = if load + 1 == usize::from(capture.loads) { size } else { 8 };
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
