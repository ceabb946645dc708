//! Go's table of functions, `.gopclntab`. The runtime needs it to unwind, so stripping leaves it.
//!
//! Neither its section nor its own header can be relied on: a C linker may merge the section into
//! another, and from 1.26 the header no longer says where the code starts. So it is found as the
//! runtime finds it, through the `moduledata` structure.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Elf, Symbol, elf::c_string};

/// The formats of Go 1.18 and of 1.20, which agree in all that is read here.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
const MAX_NAME_BYTES: usize = 256;
/// Data that looks like a `moduledata` is rare, and checking each candidate costs a search of the
/// relocations.
const MAX_CANDIDATES: usize = 64;

/// The positions of fields, in words.
mod header {
    pub const FUNCTION_COUNT: usize = 1;
    pub const NAMES: usize = 4;
    pub const FUNCTIONS: usize = 8;
    pub const WORDS: usize = 9;
}

mod module {
    pub const HEADER: usize = 0;
    /// Six slices follow the header's address: each an address, a length and a capacity.
    pub const SLICES: std::ops::Range<usize> = 1..19;
    /// The slice that ends the part of the table that is read here.
    pub const FUNCTIONS: usize = 13;
    pub const MIN_PC: usize = 20;
    pub const MAX_PC: usize = 21;
    pub const TEXT: usize = 22;
    pub const WORDS: usize = 23;
}

pub struct GoTable {
    bytes: Vec<u8>,
    /// The address from which functions' offsets count.
    text: u64,
    names: usize,
    /// Two `u32` for each function: the offsets of its code and of its record, which counts from
    /// the start of this index. One more pair marks the end of the code.
    index: Range<usize>,
}

impl GoTable {
    pub fn read(elf: &Elf) -> Result<Self> {
        let mut failure = None;
        for module in candidate_modules(elf).take(MAX_CANDIDATES) {
            match Self::of_module(elf, module) {
                Ok(table) => return Ok(table),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| anyhow::anyhow!("nothing in its data points at one")))
    }

    fn of_module(elf: &Elf, module: u64) -> Result<Self> {
        let field = |position: usize| {
            let address = module.checked_add(8 * position as u64);
            address.and_then(|address| elf.pointer_at(address)).context("its module is incomplete")
        };
        let start = field(module::HEADER)?;
        let end = field(module::FUNCTIONS)?.saturating_add(field(module::FUNCTIONS + 1)?);
        let magic = elf.value_at::<u32>(start);
        ensure!(magic.is_some_and(|magic| MAGICS.contains(&magic)), "its format is unknown");
        let bytes = elf.read(start, end.saturating_sub(start)).context("it is not in the file")?;
        let table = Self::parse(bytes, field(module::TEXT)?)?;

        // The runtime makes the same check before it trusts the table.
        let code = (Some(field(module::MIN_PC)?), Some(field(module::MAX_PC)?));
        ensure!((table.entry(0), table.entry(table.count())) == code, "it is of other code");
        Ok(table)
    }

    /// Takes the table from its header on, and the address at which Go's code starts.
    pub fn parse(bytes: Vec<u8>, text: u64) -> Result<Self> {
        let words = bytes.get(..8 * header::WORDS).context("it is truncated")?;
        let words: [usize; header::WORDS] = bytemuck::pod_read_unaligned(words);
        // After the magic: padding, the shortest instruction and the size of a pointer.
        let is_known = MAGICS.contains(&(words[0] as u32)) && bytes[4..8] == [0, 0, 1, 8];
        ensure!(is_known, "its format is unknown");

        let start = words[header::FUNCTIONS];
        let room = bytes.len().saturating_sub(start) / 8;
        let count = words[header::FUNCTION_COUNT];
        ensure!(count < room, "it has no room for {count} functions");
        let index = start..start + 8 * (count + 1);
        Ok(Self { bytes, text, names: words[header::NAMES], index })
    }

    fn count(&self) -> usize {
        self.index.len() / 8 - 1
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        self.bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn entry(&self, n: usize) -> Option<u64> {
        self.text.checked_add(self.u32_at(self.index.start + 8 * n)?.into())
    }

    fn function_if_prefixed(&self, n: usize, prefix: &str) -> Option<Symbol<'_>> {
        let pair = self.index.start + 8 * n;
        let record = self.index.start + self.u32_at(pair + 4)? as usize;
        let name = self.bytes.get(self.names..)?.get(self.u32_at(record + 4)? as usize..)?;
        // A valid record starts with the same code offset as its entry in the index.
        if !name.starts_with(prefix.as_bytes()) || self.u32_at(record) != self.u32_at(pair) {
            return None;
        }
        let name = c_string(&name[..name.len().min(MAX_NAME_BYTES)])?;
        let address = self.entry(n)?;
        let size = self.entry(n + 1)?.checked_sub(address)?;
        Some(Symbol { name, address, size, is_function: true })
    }

    /// The functions whose names start with `prefix`. Each extends to the next, padding included.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.count()).filter_map(move |n| self.function_if_prefixed(n, prefix))
    }

    pub fn function(&self, name: &str) -> Result<Symbol<'_>> {
        let mut found = self.with_prefix(name).filter(|function| function.name == name);
        match (found.next(), found.next()) {
            (Some(function), None) => Ok(function),
            (None, _) => bail!("no function {name}"),
            _ => bail!("several functions are called {name}"),
        }
    }
}

/// The addresses of data with the shape of a `moduledata`. Only lengths are compared, because
/// addresses may be blank until the file is relocated.
fn candidate_modules(elf: &Elf) -> impl Iterator<Item = u64> {
    let sections = [".go.module", ".noptrdata"].into_iter().filter_map(|name| elf.section(name));
    sections.flat_map(|section| {
        let bytes = elf.contents(section).unwrap_or_default();
        let offsets = (0..(bytes.len() + 1).saturating_sub(8 * module::WORDS)).step_by(8);
        let is_module = move |&offset: &usize| {
            let slices = &bytes[offset..][8 * module::SLICES.start..8 * module::SLICES.end];
            slices.chunks_exact(24).all(|slice| {
                let [address, length, capacity]: [u64; 3] = bytemuck::pod_read_unaligned(slice);
                length != 0 && length == capacity && length != address
            })
        };
        offsets.filter(is_module).map(|offset| section.address.wrapping_add(offset as u64))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// A table of functions with these names and sizes, one after another.
    fn encode(functions: &[(String, u32)]) -> Vec<u8> {
        let (mut names, mut index, mut records) = (Vec::new(), Vec::new(), Vec::new());
        let mut entry = 0;
        for (name, size) in functions {
            index.extend([entry, 8 * (functions.len() as u32 + 1) + 4 * records.len() as u32]);
            records.extend([entry, names.len() as u32]);
            names.extend(name.bytes().chain([0]));
            entry += size;
        }
        index.extend([entry, 0]);

        let mut words = [0; header::WORDS];
        words[0] = 0x0801_0000_ffff_fff1;
        words[header::FUNCTION_COUNT] = functions.len();
        words[header::NAMES] = size_of_val(&words);
        words[header::FUNCTIONS] = size_of_val(&words) + names.len();
        index.extend(records);
        [bytemuck::cast_slice(&words), &names[..], bytemuck::cast_slice(&index)].concat()
    }

    fn functions() -> impl Strategy<Value = Vec<(String, u32)>> {
        prop::collection::vec(("[a-z.]{1,12}", 1..5000u32), 0..12)
    }

    #[test]
    fn a_name_must_match_whole_and_once() {
        let functions = ["a.f.func1", "a.f", "a.g", "a.g"].map(|name| (name.to_owned(), 32));
        let table = GoTable::parse(encode(&functions), 0x1000).unwrap();
        assert_eq!(table.function("a.f").unwrap().range(), 0x1020..0x1040);
        assert!(table.function("a.g").is_err() && table.function("a.").is_err());
    }

    #[test]
    fn another_format_or_an_absurd_count_is_refused() {
        let table = encode(&[("f".to_owned(), 32)]);
        for (position, bytes) in [(0, &[0xf2][..]), (7, &[4]), (8, &[0xff; 8])] {
            let mut table = table.clone();
            table[position..][..bytes.len()].copy_from_slice(bytes);
            assert!(GoTable::parse(table, 0).is_err(), "at {position}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_table_round_trips(functions in functions(), text in 0..1u64 << 47) {
            let table = GoTable::parse(encode(&functions), text).unwrap();
            let (mut found, mut next) = (Vec::new(), text);
            for function in table.with_prefix("") {
                prop_assert_eq!(function.address, next);
                next = function.range().end;
                found.push((function.name.to_owned(), function.size as u32));
            }
            prop_assert_eq!(found, functions);
        }

        #[test]
        fn a_damaged_table_never_panics_or_outgrows_its_bytes(
            functions in functions(),
            damage in prop::collection::vec((any::<prop::sample::Index>(), 1..9usize, any::<u8>()), 0..4),
            cut in 0..40usize,
            text in prop_oneof![any::<u64>(), u64::MAX - 9999..],
        ) {
            let mut bytes = encode(&functions);
            for (position, length, byte) in damage {
                let position = position.index(bytes.len());
                bytes.iter_mut().skip(position).take(length).for_each(|old| *old = byte);
            }
            bytes.truncate(bytes.len() - cut);
            let room = bytes.len() / 8;
            if let Ok(table) = GoTable::parse(bytes, text) {
                prop_assert!(table.with_prefix("").count() < room);
            }
        }
    }
}
