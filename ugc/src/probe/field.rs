//! The names and types of the values that probes read.
//!
//! A runtime declares each [`Field`] once, as a constant. Its plan says where a probe finds the
//! field, and its pairing asks a hit for the same constant, so neither depends on the order in
//! which the kernel program sends values.

use std::marker::PhantomData;

use super::Hit;

/// A value that a probe reads from the target, and that a pairing gets as a `T`.
pub struct Field<T> {
    pub name: &'static str,
    read_as: PhantomData<T>,
}

impl<T> Field<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, read_as: PhantomData }
    }
}

/// Where the target has loaded the probed file.
pub const LOAD_ADDRESS: Field<Word> = Field::new("load_address");

/// What the kernel program copies from the address that a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    Text,
    Block {
        bytes: usize,
    },
    /// A block that ends with its last item, or else after `bytes`.
    Array {
        bytes: usize,
        item_bytes: u8,
    },
}

/// How a field is read from the target, and what a pairing gets for it.
pub trait FieldType {
    type Decoded<'a>;
    const POINTEE: Option<Pointee> = None;

    fn decode<'a>(hit: &'a Hit, slot: usize) -> Option<Self::Decoded<'a>>;
}

/// Any 64 bits, such as an address, an enum or a set of flags.
pub enum Word {}
/// A size or a number of things. Runtimes use negative values for "unknown", so those are absent.
pub enum Count {}
pub enum Signed {}
/// A C `double`.
pub enum Float {}
/// A C `bool`, or an integer that is used as one.
pub enum Flag {}
/// A pointer to a string that ends with a NUL.
pub enum Str {}
/// A pointer to `BYTES` bytes of memory.
pub enum Block<const BYTES: usize> {}
/// A pointer to items of `ITEM` bytes each. It is absent if there are more than `MAX`.
pub enum Array<const ITEM: usize, const MAX: usize> {}

impl FieldType for Word {
    type Decoded<'a> = u64;

    fn decode(hit: &Hit, slot: usize) -> Option<u64> {
        hit.values[slot]
    }
}

impl FieldType for Count {
    type Decoded<'a> = u64;

    fn decode(hit: &Hit, slot: usize) -> Option<u64> {
        Signed::decode(hit, slot)?.try_into().ok()
    }
}

impl FieldType for Signed {
    type Decoded<'a> = i64;

    fn decode(hit: &Hit, slot: usize) -> Option<i64> {
        hit.values[slot].map(u64::cast_signed)
    }
}

impl FieldType for Float {
    type Decoded<'a> = f64;

    fn decode(hit: &Hit, slot: usize) -> Option<f64> {
        hit.values[slot].map(f64::from_bits)
    }
}

impl FieldType for Flag {
    type Decoded<'a> = bool;

    fn decode(hit: &Hit, slot: usize) -> Option<bool> {
        hit.values[slot].map(|value| value != 0)
    }
}

impl FieldType for Str {
    type Decoded<'a> = &'a str;
    const POINTEE: Option<Pointee> = Some(Pointee::Text);

    fn decode<'a>(hit: &'a Hit, slot: usize) -> Option<&'a str> {
        hit.texts.get(slot)?.as_deref()
    }
}

impl<const BYTES: usize> FieldType for Block<BYTES> {
    type Decoded<'a> = &'a [u8];
    const POINTEE: Option<Pointee> = Some(Pointee::Block { bytes: BYTES });

    fn decode<'a>(hit: &'a Hit, slot: usize) -> Option<&'a [u8]> {
        (*hit.blocks.get(slot)?)?.get(..BYTES)
    }
}

impl<const ITEM: usize, const MAX: usize> FieldType for Array<ITEM, MAX> {
    type Decoded<'a> = &'a [[u8; ITEM]];
    const POINTEE: Option<Pointee> = {
        assert!(0 < ITEM && ITEM <= u8::MAX as usize);
        Some(Pointee::Array { bytes: ITEM * MAX, item_bytes: ITEM as u8 })
    };

    fn decode<'a>(hit: &'a Hit, slot: usize) -> Option<&'a [[u8; ITEM]]> {
        let length = usize::try_from((*hit.values.get(slot + 1)?)?).ok().filter(|&n| n <= MAX)?;
        (*hit.blocks.get(slot)?)?.as_chunks().0.get(..length)
    }
}

impl Hit<'_> {
    /// The value of `field`, unless this probe does not read it or the read failed.
    pub fn get<T: FieldType>(&self, field: Field<T>) -> Option<T::Decoded<'_>> {
        T::decode(self, self.slot(field.name)?)
    }

    /// The address in the probed file that `field` points at. The probe must read
    /// [`LOAD_ADDRESS`] too.
    pub fn file_address(&self, field: Field<Word>) -> Option<u64> {
        Some(self.get(field)?.wrapping_sub(self.get(LOAD_ADDRESS)?))
    }

    /// Identifies a string by where it lies in the target, even if its text could not be read.
    pub fn address(&self, field: Field<Str>) -> Option<u64> {
        self.values[self.slot(field.name)?]
    }

    fn slot(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|&other| other == name)
    }
}
