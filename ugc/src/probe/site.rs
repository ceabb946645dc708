//! One probe: where it goes, and what it reads there.

use std::{any::Any, fmt, sync::Arc};

use ugc_common::Recipe;

use super::{Array, Field, FieldType, LOAD_ADDRESS, reads::Reads};
use crate::{code::arch::Abi, probe::Value};

/// A role, and what to read for it.
#[derive(Clone)]
pub struct Probe<R> {
    pub(super) role: R,
    pub(super) reads: Reads,
    pub(super) is_anchored_at_entry: bool,
}

impl<R> Probe<R> {
    pub fn new(role: R) -> Self {
        Self { role, reads: Reads::default(), is_anchored_at_entry: false }
    }

    /// A probe at which a pause may begin or end. It also samples the scheduler's counters, if the
    /// output wants them.
    pub fn edge(role: R) -> Self {
        Self { reads: Reads::sampled(), ..Self::new(role) }
    }

    /// Reads `field` from `value`. Given `None`, the field is absent from this probe's hits.
    pub fn read<T: FieldType>(mut self, field: Field<T>, value: impl Into<Option<Value>>) -> Self {
        if let Some(value) = value.into() {
            self.reads.add(field, value);
        }
        self
    }

    /// Also reads [`LOAD_ADDRESS`].
    pub fn with_load_address(self) -> Self {
        self.read(LOAD_ADDRESS, Value::address(0))
    }

    /// Reads the `length` items at `address`, and no byte beyond them.
    pub fn read_array<const ITEM: usize, const MAX: usize>(
        mut self,
        field: Field<Array<ITEM, MAX>>,
        address: Value,
        length: Value,
    ) -> Self {
        self.reads.add_array(field, address, length);
        self
    }

    /// Also takes the thread's stack, if the plan has a walker. The walk comes before the hit's
    /// time is read, so it does not count towards a pause that begins here.
    pub fn walked(mut self) -> Self {
        self.reads.stack = true;
        self
    }

    /// Keeps `argument`, whose register will be overwritten before the function returns.
    pub fn keeping(mut self, argument: Value) -> Self {
        self.reads.keep = Some(argument);
        self
    }
}

/// What a probe means to its runtime's pairing.
pub trait AnyRole: Any + fmt::Debug + Send + Sync {}

impl<R: Any + fmt::Debug + Send + Sync> AnyRole for R {}

/// One instruction to probe.
#[derive(Clone, Debug)]
pub struct Site {
    pub name: String,
    pub(super) role: Arc<dyn AnyRole>,
    /// Whether this is a function's exit that lies in other code, which it reaches by a jump. That
    /// code may have other callers, so a hit without a matching entry is normal.
    pub(super) is_shared_exit: bool,
    pub address: u64,
    /// The instruction that the runtime chose, from which the probe may have been moved.
    pub(super) origin: u64,
    /// What to add to the stack pointer here, to get the one that the pairing expects.
    pub(super) stack_shift: i32,
    /// Where the instruction, and its semaphore, lie in the file.
    pub offset: u64,
    pub semaphore: Option<u64>,
    pub reads: Reads,
    pub(super) abi: &'static Abi,
}

impl Site {
    pub fn role_name(&self) -> String {
        format!("{:?}", self.role)
    }

    pub fn recipe(&self) -> Recipe {
        Recipe { stack_shift: self.stack_shift, ..self.reads.recipe(self.abi, self.address) }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#010x} {} as {:?}", self.offset, self.name, self.role)?;
        if let Some(semaphore) = self.semaphore {
            write!(f, ", semaphore {semaphore:#x}")?;
        }
        if self.address != self.origin {
            write!(f, ", moved {:+} bytes", self.address.wrapping_sub(self.origin) as i64)?;
        }
        write!(f, "{}", self.reads)
    }
}
