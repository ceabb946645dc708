//! One probe: where it goes, and what it reads there.

use std::fmt;

use bytemuck::Zeroable;
use ugc_common::Recipe;

use crate::{
    arch,
    value::{Base, Value},
};

/// What to read when a probe fires.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    pub values: Vec<Value>,
    /// This many of the first values point at strings.
    pub texts: usize,
    /// Or they point at blocks of these lengths.
    pub blocks: Vec<u16>,
    /// An argument to keep, for [`Value::KEPT`] at the function's exits.
    pub keep: Option<arch::Register>,
    pub sample: bool,
}

/// A role, and what to read for it.
#[derive(Clone)]
pub struct Probe<R> {
    pub(super) role: R,
    pub(super) capture: Capture,
}

impl<R> Probe<R> {
    pub fn new(role: R) -> Self {
        Self { role, capture: Capture::default() }
    }

    /// A probe that may be where a pause begins or ends.
    pub fn edge(role: R) -> Self {
        Self { role, capture: Capture { sample: true, ..Capture::default() } }
    }

    pub fn values(mut self, values: impl IntoIterator<Item = Value>) -> Self {
        self.capture.values.extend(values);
        self
    }

    /// Reads the string that `pointer` points at. Strings come before other values.
    pub fn text(mut self, pointer: Value) -> Self {
        self.capture.texts += 1;
        self.values([pointer])
    }

    /// Reads `length` bytes from `pointer`. Blocks come before other values.
    pub fn block(mut self, pointer: Value, length: u16) -> Self {
        self.capture.blocks.push(length);
        self.values([pointer])
    }

    /// Keeps argument `n`, whose register will be overwritten before the function returns.
    pub fn keeping(mut self, n: usize) -> Self {
        if let Value { base: Base::Register(register), loads, .. } = arch::argument(n) {
            self.capture.keep = loads.is_empty().then_some(register);
        }
        self
    }
}

/// One instruction to probe.
#[derive(Clone, Debug)]
pub struct Site {
    pub name: String,
    pub(super) role: String,
    pub address: u64,
    /// Where the instruction, and its semaphore, lie in the file.
    pub offset: u64,
    pub semaphore: Option<u64>,
    pub capture: Capture,
}

impl Site {
    pub fn recipe(&self) -> Recipe {
        let Capture { values, texts, blocks, keep, sample } = &self.capture;
        let mut recipe = Recipe {
            block_lengths: std::array::from_fn(|i| blocks.get(i).copied().unwrap_or(0)),
            values: values.len() as u8,
            texts: *texts as u8,
            keep: keep.map_or(ugc_common::Capture::NONE, arch::Register::offset),
            sample: (*sample).into(),
            ..Recipe::zeroed()
        };
        for (slot, value) in recipe.captures.iter_mut().zip(values) {
            *slot = value.capture(self.address);
        }
        recipe
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#010x} {} as {}", self.offset, self.name, self.role)?;
        if let Some(semaphore) = self.semaphore {
            write!(f, ", semaphore {semaphore:#x}")?;
        }
        for (i, value) in self.capture.values.iter().enumerate() {
            f.write_str(if i == 0 { ", reads " } else { " " })?;
            if i < self.capture.texts { write!(f, "str({value})") } else { write!(f, "{value}") }?;
        }
        Ok(())
    }
}
