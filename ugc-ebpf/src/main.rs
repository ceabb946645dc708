//! The kernel side of ugc: one uprobe program that follows a recipe and reports what it read.
//!
//! It runs on the target's thread, so it decides nothing that userspace can decide later, and it
//! never writes to the target.

#![no_std]
#![no_main]
// The BPF target has an atomic add, but `core` offers it only as an intrinsic.
#![feature(core_intrinsics)]
#![allow(internal_features)]

mod capture;
mod kernel;
mod ring;
mod sample;

use core::mem::MaybeUninit;

use aya_ebpf::{
    Global,
    bindings::BPF_F_NO_PREALLOC,
    helpers::generated::{bpf_get_attach_cookie, bpf_ktime_get_ns},
    macros::{map, raw_tracepoint, uprobe},
    maps::HashMap,
    programs::{ProbeContext, RawTracePointContext},
};
use aya_log_ebpf::debug;
use ugc_common::{Cookie, RawHit, Recipe, Settings};

#[unsafe(no_mangle)]
static SETTINGS: Global<Settings> = Global::new(Settings {
    namespace_device: 0,
    namespace_inode: 0,
    instruction_pointer: 0,
    stack_pointer: 0,
    sampling: 0,
    _padding: [0; 5],
});

#[map]
static RECIPES: HashMap<Cookie, Recipe> = HashMap::with_max_entries(1 << 16, BPF_F_NO_PREALLOC);

#[uprobe]
fn ugc_hit(context: ProbeContext) -> u32 {
    // SAFETY: the helpers only read the clock and this program's own context.
    let (time, cookie) =
        unsafe { (bpf_ktime_get_ns(), bpf_get_attach_cookie(context.regs.cast())) };
    let cookie = Cookie(cookie);
    // SAFETY: a recipe is never changed, and RCU keeps a removed one alive until we return.
    let Some(recipe) = (unsafe { RECIPES.get(cookie) }) else {
        return 0;
    };
    let settings = SETTINGS.load();

    let mut storage = MaybeUninit::uninit();
    let hit = zero(&mut storage);
    (hit.time, hit.cookie) = (time, cookie);
    if settings.sampling != 0 && recipe.sample != 0 {
        sample::take(time, &mut hit.sample);
    }
    hit.tid = kernel::tid(&settings, recipe.namespace_depth);
    capture::fill(&context, &settings, recipe, hit);

    if !ring::send(recipe, hit) {
        debug!(&context, "the ring buffer is full: lost a hit of site {}", cookie.site());
    }
    0
}

/// The compiler would call a `memset` that goes byte by byte.
#[inline(always)]
fn zero(hit: &mut MaybeUninit<RawHit>) -> &mut RawHit {
    let words = hit.as_mut_ptr().cast::<u64>();
    // SAFETY: a hit is a whole number of aligned words, and all zeros are a valid one.
    unsafe {
        (0..size_of::<RawHit>() / 8).for_each(|i| words.add(i).write_volatile(0));
        hit.assume_init_mut()
    }
}

/// Never attached: ugc runs it on its own thread. See [`sample::calibrate`].
#[raw_tracepoint(tracepoint = "none")]
fn ugc_calibrate(_: RawTracePointContext) -> u32 {
    sample::calibrate();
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
