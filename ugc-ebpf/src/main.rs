//! The kernel side of ugc: one uprobe program that follows a recipe and reports what it read, and
//! a small one that guards programs which copy their own code.
//!
//! It runs on the target's thread, so it decides nothing that userspace can decide later, and it
//! never writes to the target. It makes as few calls as it can: on a CPU whose returns are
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
mod rate_limit;
mod registers;
mod ring;
mod roster;
mod sample;
mod scheduler;
mod settings;
mod shared;
mod tripwire;
mod verifier;

use core::mem::MaybeUninit;

use aya_ebpf::{
    helpers::generated::bpf_get_attach_cookie,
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
    let mut storage = MaybeUninit::uninit();
    if let Some((recipe, hit)) = begin_hit(&context, &mut storage) {
        finish_hit(&context, recipe, hit);
    }
    0
}

/// Loaded instead of [`ugc_hit`] if any recipe will ask for a sample.
#[uprobe]
fn ugc_sampled_hit(context: ProbeContext) -> u32 {
    let mut storage = MaybeUninit::uninit();
    if let Some((recipe, hit)) = begin_hit(&context, &mut storage) {
        if recipe.sample != 0 {
            sample::take_sample(hit);
        }
        finish_sampled_hit(context, recipe, hit);
    }
    0
}

/// The stack has no room for the registers while a sample is taken, so they get a frame of their own.
#[unsafe(no_mangle)]
#[inline(never)]
fn finish_sampled_hit(context: ProbeContext, recipe: &Recipe, hit: &mut RawHit) -> u32 {
    finish_hit(&context, recipe, hit);
    0
}

#[inline(always)]
fn begin_hit<'a>(
    context: &ProbeContext,
    storage: &'a mut MaybeUninit<RawHit>,
) -> Option<(&'static Recipe, &'a mut RawHit)> {
    let time = kernel::now();
    let cookie: Cookie = bytemuck::cast(attach_cookie(context));
    let recipe = RECIPES.get(cookie.recipe.into())?;
    let hit = verifier::zero(storage, time);
    (hit.time, hit.cookie) = (time, cookie);
    Some((recipe, hit))
}

#[inline(always)]
fn finish_hit(context: &ProbeContext, recipe: &Recipe, hit: &mut RawHit) {
    hit.tid = kernel::tid(recipe.namespace_depth);
    let mut storage = MaybeUninit::uninit();
    let registers = Registers::copy(context, &mut storage);
    hit.stack_pointer =
        registers.get(setting!(stack_pointer)).wrapping_add_signed(recipe.stack_shift.into());
    capture::values(registers, recipe, hit);

    if !ring::send(recipe, hit, registers) {
        log_loss(hit.cookie.site);
    }
}

/// This is a quarter of the program, so ugc empties it unless it wants the log.
#[unsafe(no_mangle)]
#[inline(never)]
fn log_loss(site: u16) -> bool {
    debug!((), "the ring buffer is full: lost a hit of site {}", site);
    true
}

/// Its attach cookie is the tripwire's id.
#[uprobe]
fn ugc_tripwire(context: ProbeContext) -> u32 {
    let mut storage = MaybeUninit::uninit();
    tripwire::check(attach_cookie(&context) as u32, Registers::copy(&context, &mut storage));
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

#[inline(always)]
fn attach_cookie(context: &ProbeContext) -> u64 {
    // SAFETY: the helper only reads this program's own context.
    unsafe { bpf_get_attach_cookie(context.regs.cast()) }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program in which this can be reached.
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
