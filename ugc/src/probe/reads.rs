//! What one probe reads, and the recipe that tells the kernel program so.

use std::fmt;

use anyhow::{Result, ensure};
use bytemuck::Zeroable;
use ugc_common::{BLOCK_BYTES, Capture, MAX_BLOCKS, MAX_LOADS, MAX_TEXTS, MAX_VALUES, Recipe};

use super::{Array, Field, FieldType, field::Pointee};
use crate::{
    code::arch::Abi,
    probe::{Base, Value},
};

/// What to read when a probe fires.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// The kernel program follows pointers only in its first slots, so those come first.
    slots: Vec<Slot>,
    /// An argument to keep, for [`Value::KEPT`] at the function's exits.
    pub(super) keep: Option<Value>,
    /// Whether to read the scheduler's counters too.
    pub sample: bool,
    /// Whether to take the thread's stack first.
    pub stack: bool,
}

#[derive(Clone, Debug)]
struct Slot {
    name: &'static str,
    value: Value,
    pointee: Option<Pointee>,
}

impl Reads {
    pub(super) fn sampled() -> Self {
        Self { sample: true, ..Self::default() }
    }

    pub(super) fn add<T: FieldType>(&mut self, field: Field<T>, value: Value) {
        self.slots.push(Slot { name: field.name, value, pointee: T::POINTEE });
        self.slots.sort_by_key(|slot| slot.pointee.is_none());
    }

    /// The kernel program expects the array in the first slot, and its length in the second.
    pub(super) fn add_array<const ITEM: usize, const MAX: usize>(
        &mut self,
        field: Field<Array<ITEM, MAX>>,
        address: Value,
        length: Value,
    ) {
        self.slots.insert(0, Slot { name: "array_length", value: length, pointee: None });
        self.add(field, address);
    }

    pub(super) fn reads_memory(&self) -> bool {
        self.slots.iter().any(|slot| slot.pointee.is_some() || !slot.value.loads.is_empty())
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.slots.iter_mut().map(|slot| &mut slot.value).chain(&mut self.keep)
    }

    /// The name of the field in each slot of a hit.
    pub fn names(&self) -> [&'static str; MAX_VALUES] {
        std::array::from_fn(|i| self.slots.get(i).map_or("", |slot| slot.name))
    }

    /// How many of the first slots point at strings.
    pub fn texts(&self) -> usize {
        self.slots.iter().take_while(|slot| slot.pointee == Some(Pointee::Text)).count()
    }

    fn block_lengths(&self) -> impl Iterator<Item = usize> {
        self.slots.iter().filter_map(|slot| match slot.pointee? {
            Pointee::Block { bytes } | Pointee::Array { bytes, .. } => Some(bytes),
            Pointee::Text => None,
        })
    }

    /// The size of the items of its array, if it reads one.
    fn item_bytes(&self) -> Option<u8> {
        self.slots.iter().find_map(|slot| match slot.pointee? {
            Pointee::Array { item_bytes, .. } => Some(item_bytes),
            _ => None,
        })
    }

    /// Fails if a hit has no room for all of it, or if a pairing could not tell two fields apart.
    pub(super) fn check(&self) -> Result<()> {
        let pointers = self.slots.iter().filter(|slot| slot.pointee.is_some()).count();
        let (texts, blocks) = (self.texts(), self.block_lengths().count());
        ensure!(blocks == 0 || blocks == pointers, "a hit holds strings or blocks, not both");
        ensure!(self.item_bytes().is_none() || pointers == 1, "an array is a hit's only block");
        for (what, count, limit) in [
            ("values", self.slots.len(), MAX_VALUES),
            ("strings", texts, MAX_TEXTS),
            ("blocks", blocks, MAX_BLOCKS),
        ] {
            ensure!(count <= limit, "it reads {count} {what}, and a hit holds {limit}");
        }
        for (i, Slot { name, value, pointee }) in self.slots.iter().enumerate() {
            ensure!(self.slots[..i].iter().all(|slot| slot.name != *name), "it reads {name} twice");
            let loads = value.loads.len();
            ensure!(loads <= MAX_LOADS, "{name} takes {loads} loads, and the limit is {MAX_LOADS}");
            if let Some(Pointee::Block { bytes } | Pointee::Array { bytes, .. }) = pointee {
                ensure!(
                    (1..=BLOCK_BYTES).contains(bytes),
                    "{name} has {bytes} bytes, and a block holds 1 to {BLOCK_BYTES}"
                );
            }
        }
        Ok(())
    }

    /// The kernel program's form of these reads, for the probe at address `site`.
    pub(super) fn recipe(&self, abi: &Abi, site: u64) -> Recipe {
        let mut lengths = self.block_lengths();
        let kept = self.keep.as_ref().map(|it| capture(abi, it, site)).filter(|it| it.loads == 0);
        let mut recipe = Recipe {
            block_lengths: std::array::from_fn(|_| lengths.next().unwrap_or(0) as u16),
            values: self.slots.len() as u8,
            texts: self.texts() as u8,
            keep: kept.map_or(Capture::NONE, |it| it.base),
            sample: self.sample.into(),
            item_bytes: self.item_bytes().unwrap_or(0),
            ..Recipe::zeroed()
        };
        for (entry, slot) in recipe.captures.iter_mut().zip(&self.slots) {
            *entry = capture(abi, &slot.value, site);
        }
        recipe
    }
}

/// The kernel's form of `value`, which [`Abi::resolve`] has given, for the probe at `site`.
pub fn capture(abi: &Abi, value: &Value, site: u64) -> Capture {
    let mut displacement = value.displacement;
    let base = match value.base {
        Base::Zero => Capture::NONE,
        Base::Register(register) => register.position(),
        Base::File => {
            // The site's own address is the one address known both here and in the target.
            displacement = displacement.wrapping_sub(site as i64);
            abi.instruction_pointer.position()
        }
        Base::Returned => abi.result.position(),
        Base::Kept => Capture::KEPT,
        Base::Unreadable => Capture::UNREADABLE,
        Base::Argument(_) | Base::ReturnAddress => unreachable!("{value} is not resolved"),
    };
    Capture {
        displacement,
        offsets: std::array::from_fn(|i| value.loads.get(i).copied().unwrap_or(0)),
        base,
        index: value.index.map_or(Capture::NONE, |(register, _)| register.position()),
        scale: value.index.map_or(0, |(_, scale)| scale.trailing_zeros() as u8),
        loads: value.loads.len() as u8,
        shift: value.shift,
        size: value.size,
        signed: value.signed.into(),
        unused_address_bits: 64 - 8 * abi.word_bytes,
    }
}

/// The end of a site's line in the probe plan that `-v` prints.
impl fmt::Display for Reads {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (i, Slot { value, pointee, .. }) in self.slots.iter().enumerate() {
            f.write_str(if i == 0 { ", reads " } else { " " })?;
            match pointee {
                Some(Pointee::Text) => write!(f, "str({value})")?,
                _ => write!(f, "{value}")?,
            }
        }
        f.write_str(if self.stack { ", takes the stack" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::{Block, Str, Word};

    /// Adds `count` fields of type `T`, with different names.
    fn add<T: FieldType>(mut reads: Reads, count: usize) -> Reads {
        for _ in 0..count {
            let name = format!("f{}", reads.slots.len()).leak();
            reads.add(Field::<T>::new(name), Value::constant(1));
        }
        reads
    }

    fn of<T: FieldType>(count: usize) -> Reads {
        add::<T>(Reads::default(), count)
    }

    fn with_loads(loads: usize) -> Reads {
        let mut reads = of::<Word>(1);
        reads.slots[0].value.loads = vec![0; loads];
        reads
    }

    #[test]
    fn a_string_takes_the_first_slot_wherever_it_is_added() {
        let reads = add::<Str>(of::<Word>(2), 1);
        assert_eq!(reads.names()[..4], ["f2", "f0", "f1", ""]);
        let recipe = reads.recipe(crate::code::arch::NATIVE.abi(), 0);
        assert_eq!((recipe.texts, recipe.values), (1, 3));
    }

    #[test]
    fn all_that_a_hit_can_hold_is_allowed() {
        for full in [
            of::<Word>(MAX_VALUES),
            of::<Str>(MAX_TEXTS),
            of::<Block<BLOCK_BYTES>>(MAX_BLOCKS),
            with_loads(MAX_LOADS),
        ] {
            full.check().unwrap();
        }
    }

    #[test]
    fn more_than_a_hit_can_hold_is_an_error() {
        let mut repeated = of::<Word>(1);
        repeated.add(Field::<Word>::new("f0"), Value::constant(2));
        for (reads, cause) in [
            (of::<Word>(MAX_VALUES + 1), "9 values"),
            (of::<Str>(MAX_TEXTS + 1), "3 strings"),
            (of::<Block<8>>(MAX_BLOCKS + 1), "4 blocks"),
            (of::<Block<{ BLOCK_BYTES + 1 }>>(1), "f0 has 2561 bytes"),
            (add::<Str>(of::<Block<8>>(1), 1), "not both"),
            (with_loads(MAX_LOADS + 1), "f0 takes 5 loads"),
            (repeated, "f0 twice"),
        ] {
            let error = reads.check().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
