//! Stops a process that is about to copy its own code, so that ugc can take its probes out first.
//! A breakpoint in a copy is unknown to the kernel, which would answer it with a fatal `SIGTRAP`.

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_RB_FORCE_WAKEUP},
    helpers::generated::bpf_send_signal_thread,
    macros::map,
    maps::{HashMap, RingBuf},
};
use ugc_common::{MAX_TRIPWIRES, RawCondition, Trigger};

use crate::{capture, registers::Registers};

const SIGSTOP: u32 = 19;

/// By attachment.
#[map]
static TRIGGERS: HashMap<u32, Trigger> =
    HashMap::with_max_entries(MAX_TRIPWIRES, BPF_F_NO_PREALLOC);

/// The attachments whose processes have been stopped. An entry takes 16 bytes, so all of them fit.
#[map]
static TRIPS: RingBuf = RingBuf::with_byte_size(MAX_TRIPWIRES * 16, 0);

#[inline(always)]
pub fn check(attachment: u32, registers: &Registers) {
    // SAFETY: the entry outlives this run, and userspace only reads it.
    let trigger = TRIGGERS.get_ptr_mut(attachment).map(|trigger| unsafe { &mut *trigger });
    let Some(trigger) = trigger.filter(|trigger| trigger.has_fired == 0) else { return };
    for condition in &trigger.conditions {
        if !holds(condition, registers) {
            return;
        }
    }
    trigger.has_fired = 1;
    if TRIPS.output::<u32>(attachment, BPF_RB_FORCE_WAKEUP.into()).is_ok() {
        // SAFETY: the helper takes no address.
        unsafe { bpf_send_signal_thread(SIGSTOP) };
    }
}

/// A needless stop costs a moment, and a missed one the process. So what cannot be read holds.
#[inline(always)]
fn holds(condition: &RawCondition, registers: &Registers) -> bool {
    let mut value = 0;
    !capture::evaluate(registers, &[0; 2], &condition.value, &mut value)
        || (value & condition.mask == condition.expected) != (condition.negated != 0)
}
