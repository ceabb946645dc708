//! Programs that move their own code to large pages while they start: Node and PHP.
//!
//! They copy the code from memory, with any breakpoints in it. The kernel does not know those in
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
    probe::{Value, argument},
};

const PHP_SETTING_HANDLER: &str = "OnUpdateBool";

/// A tripwire: a place in a file that is reached before code is copied.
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
    /// An error means that `binary` may copy itself, and cannot be guarded.
    pub fn in_file(binary: &Binary) -> Result<Option<Self>> {
        let found = match binary.section("lpstub") {
            Some(stub) => Some(Self::node(binary, stub.address)),
            None => binary.defines(PHP_SETTING_HANDLER).then(|| Self::php(binary)),
        };
        found.transpose().context("it may copy its own code, and ugc cannot tell when")
    }

    /// The function that copies has a section to itself, so that it is not among the code that it
    /// moves. Node calls it before it sets up V8, and only under `--use-largepages`.
    fn node(binary: &Binary, copying_function: u64) -> Result<Self> {
        let flag = binary.symbol("_ZN4node11per_process14v8_initializedE").ok();
        Self::new(binary, copying_function, &[], flag.map(|flag| flag.address))
    }

    /// OPcache copies right after it has registered its settings. It is often in another file, so
    /// the tripwire is on PHP's handler of Boolean settings, and waits for this one to be on.
    fn php(binary: &Binary) -> Result<Self> {
        const SETTING: &[u8; 23] = b"opcache.huge_code_pages";
        /// Offsets in a `zend_string`.
        const LENGTH: i32 = 16;
        const TEXT: i32 = 24;

        ensure!(
            locate::cpu(binary).abi().word_bytes == 8,
            "ugc can read PHP's settings only in a 64-bit build"
        );
        let flag = locate::symbol(binary, "php_get_module_initialized")?.global()?;
        let (name, new_value) = (argument(0).load(0), argument(1));
        let conditions = [
            Condition::Is(name.clone().load(LENGTH), SETTING.len() as u64),
            Condition::Is(name.load(TEXT + 8), bytemuck::pod_read_unaligned(&SETTING[8..16])),
            // PHP's parser has turned every word for "off" into "" or "0".
            Condition::HasAnyOf(new_value.load(TEXT).byte(), u64::from(!b'0')),
            // A pool of php-fpm may set it later, in its workers, to no effect.
            Condition::Is(Value::address(flag).load(0).byte(), 0),
        ];
        Self::new(binary, binary.symbol(PHP_SETTING_HANDLER)?.address, &conditions, Some(flag))
    }

    pub(super) fn new(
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

pub(super) enum Condition {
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
