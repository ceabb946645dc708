//! The kernel side of ugc: one uprobe program that follows a recipe and reports what it read, and
//! a small one that guards programs which copy their own code.
//!
//! It runs on the target's thread, so it decides nothing that userspace can decide later, and it
//! never writes to the target. It calls as few helpers as it can: on a CPU whose returns are
//! hardened against speculation, each costs more than all the instructions around it.

#![no_std]
#![no_main]
// The BPF target has an atomic add, but `core` offers it only as an intrinsic.
#![feature(core_intrinsics)]
#![feature(asm_experimental_arch)]
#![allow(internal_features)]

mod capture;
mod kernel;
mod listing;
mod rationing;
mod registers;
mod ring;
mod roster;
mod sample;
mod scheduler;
mod settings;
mod tripwire;
mod words;

use core::mem::MaybeUninit;

use aya_ebpf::{
    helpers::generated::{bpf_get_attach_cookie, bpf_ktime_get_ns},
    macros::{map, raw_tracepoint, uprobe},
    maps::Array,
    programs::{ProbeContext, RawTracePointContext},
};
use aya_log_ebpf::debug;
use ugc_common::{Cookie, MAX_RECIPES, RawHit, Recipe};

use self::{registers::Registers, settings::setting};

#[map]
static RECIPES: Array<Recipe> = Array::with_max_entries(MAX_RECIPES as u32, 0);

#[uprobe]
fn ugc_hit(context: ProbeContext) -> u32 {
    // SAFETY: the helpers only read the clock and this program's own context.
    let (time, cookie) =
        unsafe { (bpf_ktime_get_ns(), bpf_get_attach_cookie(context.regs.cast())) };
    let cookie: Cookie = bytemuck::cast(cookie);
    let Some(recipe) = RECIPES.get(cookie.recipe.into()) else { return 0 };

    let mut storage = MaybeUninit::uninit();
    let hit: &mut RawHit = words::zero(&mut storage, time);
    (hit.time, hit.cookie) = (time, cookie);
    if setting!(sampling) != 0 && recipe.sample != 0 {
        sample::take(hit);
    }
    hit.tid = kernel::tid(recipe.namespace_depth);
    let mut storage = MaybeUninit::uninit();
    let registers = Registers::copy(&context, &mut storage);
    hit.stack_pointer =
        registers.get(setting!(stack_pointer)).wrapping_add_signed(recipe.stack_shift.into());
    capture::values(&registers, recipe, hit);

    if !ring::send(recipe, hit, registers.get(setting!(instruction_pointer))) {
        debug!(&context, "the ring buffer is full: lost a hit of site {}", cookie.site);
    }
    0
}

/// Its attach cookie is the attachment whose probes it guards.
#[uprobe]
fn ugc_tripwire(context: ProbeContext) -> u32 {
    // SAFETY: the helper only reads this program's own context.
    let attachment = unsafe { bpf_get_attach_cookie(context.regs.cast()) } as u32;
    let mut storage = MaybeUninit::uninit();
    tripwire::check(attachment, &Registers::copy(&context, &mut storage));
    0
}

/// Never attached: ugc runs it on its own thread. See [`scheduler::calibrate`].
#[raw_tracepoint(tracepoint = "none")]
fn ugc_calibrate(_: RawTracePointContext) -> u32 {
    scheduler::calibrate();
    0
}

/// Never attached either. See [`listing`].
#[raw_tracepoint(tracepoint = "none")]
fn ugc_list(_: RawTracePointContext) -> u32 {
    listing::fill();
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program in which this can be reached.
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
