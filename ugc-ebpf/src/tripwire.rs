//! Stops a process that is about to copy its own code, so that ugc can take its probes out first.
//! A breakpoint in a copy is unknown to the kernel, which would answer it with a fatal `SIGTRAP`.

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_RB_FORCE_WAKEUP},
    helpers::generated::bpf_send_signal_thread,
    macros::map,
    maps::{HashMap, RingBuf},
};
use ugc_common::{MAX_CONDITIONS, MAX_TRIPWIRES, RawCondition, TRIPS_BYTES, Trigger};

use crate::{
    capture,
    registers::Registers,
    verifier::{opaque, rolled},
};

const SIGSTOP: u32 = 19;

/// By the id of their tripwire.
#[map]
static TRIGGERS: HashMap<u32, Trigger> =
    HashMap::with_max_entries(MAX_TRIPWIRES, BPF_F_NO_PREALLOC);

/// The tripwires that have fired.
#[map]
static TRIPS: RingBuf = RingBuf::with_byte_size(TRIPS_BYTES, 0);

#[inline(always)]
pub fn check(id: u32, registers: &Registers) {
    // SAFETY: the entry outlives this run, and userspace only reads it.
    let trigger = TRIGGERS.get_ptr_mut(id).map(|trigger| unsafe { &mut *trigger });
    let Some(trigger) = trigger.filter(|trigger| trigger.has_fired == 0) else { return };
    for i in rolled(MAX_CONDITIONS) {
        if !holds(&trigger.conditions[i], registers) {
            return;
        }
    }
    trigger.has_fired = 1;
    if TRIPS.output::<u32>(id, BPF_RB_FORCE_WAKEUP.into()).is_ok() {
        // SAFETY: the helper takes no address.
        unsafe { bpf_send_signal_thread(SIGSTOP) };
    }
}

/// A condition that cannot be read counts as true: a needless stop is brief, but a missed one kills
/// the process.
#[inline(always)]
fn holds(condition: &RawCondition, registers: &Registers) -> bool {
    // The verifier takes a global function to write to its arguments, so none may be a constant.
    let (mut value, no_call) = (0, [opaque(0); 2]);
    !capture::evaluate(registers, &no_call, &condition.value, &mut value)
        || (value & condition.mask == condition.expected) != (condition.negated != 0)
}
