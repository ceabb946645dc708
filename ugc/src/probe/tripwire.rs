//! Guards a program that moves its own code to large pages while it starts, as Node and PHP can.
//!
//! It copies the code from memory, with any breakpoints in it. The kernel does not know those in
//! the copy, so the first one that is reached kills the program with `SIGTRAP`. Attaching late is
//! not enough, because the kernel puts a process's probes back after its `exec`.
//!
//! Such a file therefore gets a tripwire: a probe shortly before the copy, which stops the process
//! so that ugc can remove all its probes first.

use anyhow::{Context, Result, ensure};
use bytemuck::Zeroable;
use ugc_common::{MAX_CONDITIONS, RawCondition, Trigger};

use super::reads::capture;
use crate::{
    binary::Binary,
    code::{arch::Abi, locate},
    probe::Value,
};

/// A place in a file that is reached before code is copied.
#[derive(Clone)]
pub struct Tripwire {
    /// The tripwire's instruction, as an address and as an offset in the file.
    pub address: u64,
    pub offset: u64,
    /// The conditions that hold at that instruction if a copy will follow.
    pub trigger: Trigger,
    /// The address of a byte that is zero until the program is past the time for copying.
    pub started_flag: Option<u64>,
    abi: &'static Abi,
}

impl Tripwire {
    pub fn new(
        binary: &Binary,
        address: u64,
        conditions: &[Condition],
        started_flag: Option<u64>,
    ) -> Result<Self> {
        let offset = binary.code_offset(address);
        let offset =
            offset.context("the instruction that ugc would watch is not in the file's code")?;
        let cpu = locate::cpu(binary);
        cpu.check_probe(address, binary)
            .context("the instruction that ugc would watch cannot be probed safely")?;
        ensure!(conditions.len() <= MAX_CONDITIONS, "it takes too many conditions");
        let (trigger, abi) = (Trigger::zeroed(), cpu.abi());
        Ok(Self { address, offset, trigger, started_flag, abi }.with_conditions(conditions))
    }

    pub(super) fn with_conditions(&self, conditions: &[Condition]) -> Self {
        let mut trigger = Trigger::zeroed();
        for (slot, condition) in trigger.conditions.iter_mut().zip(conditions) {
            *slot = condition.for_probe_at(self.abi, self.address);
        }
        Self { trigger, ..*self }
    }
}

pub enum Condition {
    Is(Value, u64),
    IsNot(Value, u64),
    /// At least one of these bits is set.
    HasAnyOf(Value, u64),
}

impl Condition {
    fn for_probe_at(&self, abi: &Abi, address: u64) -> RawCondition {
        let (value, mask, expected, negated) = match self {
            Self::Is(value, expected) => (value, u64::MAX, *expected, false),
            Self::IsNot(value, other) => (value, u64::MAX, *other, true),
            Self::HasAnyOf(value, bits) => (value, *bits, 0, true),
        };
        RawCondition {
            value: capture(abi, &abi.resolve(value.clone()), address),
            mask,
            expected,
            negated: negated.into(),
        }
    }
}
