//! Go's table of functions, `.gopclntab`. The runtime needs it to unwind, so stripping leaves it.
//!
//! Neither its section nor its own header can be relied on: a C linker may merge the section into
//! another, and from 1.26 the header no longer says where the code starts. So it is found as the
//! runtime finds it, through the `moduledata` structure.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Elf, Symbol, elf::c_string};

const MAX_NAME_BYTES: usize = 256;
/// Data that looks like a `moduledata` is rare, and checking each candidate costs a read of the
/// table.
const MAX_CANDIDATES: usize = 64;

/// What differs between the table's formats. Positions are in words.
struct Format {
    magics: &'static [u32],
    /// Where the header has the offsets of the names and of the index. In the first format the
    /// index follows the header, and all other offsets count from the table's start.
    parts: Option<[usize; 2]>,
    /// The size of each number in the index: 8 bytes for an address, or 4 for an offset in the
    /// code.
    width: usize,
    module: Module,
}

/// The start of a `moduledata`: the table's address, and slices, each an address, a length and a
/// capacity. After those come a word that is not read here, and the bounds and the start of the
/// code.
#[derive(Clone, Copy)]
struct Module {
    /// In the first format, the table's address is itself the start of a slice.
    first_slice: usize,
    slice_count: usize,
    /// The position of the slice that ends the part of the table that is read here.
    functions: usize,
}

const MODULE_1_2: Module = Module { first_slice: 0, slice_count: 3, functions: 0 };
const MODULE_1_16: Module = Module { first_slice: 1, slice_count: 6, functions: 13 };

/// The formats of Go 1.2, of 1.16, and of 1.18 and 1.20. The last two agree in all that is read
/// here.
const FORMATS: [Format; 3] = [
    Format { magics: &[0xffff_fffb], parts: None, width: 8, module: MODULE_1_2 },
    Format { magics: &[0xffff_fffa], parts: Some([3, 7]), width: 8, module: MODULE_1_16 },
    Format {
        magics: &[0xffff_fff0, 0xffff_fff1],
        parts: Some([4, 8]),
        width: 4,
        module: MODULE_1_16,
    },
];
const FUNCTION_COUNT: usize = 1;
const HEADER_WORDS: usize = 9;

impl Format {
    /// After the magic come padding, the size of the shortest instruction, and that of a pointer.
    fn of(header: [u8; 8]) -> Result<&'static Self> {
        let magic = u64::from_le_bytes(header) as u32;
        let format = FORMATS.iter().find(|format| format.magics.contains(&magic));
        format.filter(|_| matches!(header[4..], [0, 0, 1 | 4, 8])).context("its format is unknown")
    }
}

impl Module {
    fn slices(self) -> Range<usize> {
        self.first_slice..self.first_slice + 3 * self.slice_count
    }
}

pub struct GoTable {
    /// The address of its `moduledata`.
    pub(super) module: u64,
    pub(super) bytes: Vec<u8>,
    pub(super) width: usize,
    /// The address from which the index counts its entries.
    code: u64,
    /// Where in `bytes` the offsets of names, and of records, count from.
    pub(super) names: usize,
    records: usize,
    /// Two numbers for each function: its entry, and the offset of its record. One more entry marks
    /// the end of the code.
    pub(super) index: usize,
    pub(super) count: usize,
}

impl GoTable {
    pub fn read(elf: &Elf) -> Result<Self> {
        let mut failure = None;
        let candidates =
            [MODULE_1_16, MODULE_1_2].into_iter().flat_map(|it| candidate_modules(elf, it));
        for module in candidates.take(MAX_CANDIDATES) {
            match Self::of_module(elf, module) {
                Ok(table) => return Ok(table),
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        Err(failure.unwrap_or_else(|| anyhow::anyhow!("nothing in its data points at one")))
    }

    /// The size of the shortest instruction, in which its tables count addresses.
    pub(super) fn quantum(&self) -> u64 {
        self.bytes[6].into()
    }

    fn of_module(elf: &Elf, address: u64) -> Result<Self> {
        let field = |position: usize| {
            let field = address.checked_add(8 * position as u64);
            field.and_then(|field| elf.pointer_at(field)).context("its module is incomplete")
        };
        let start = field(0)?;
        let Format { module, width, .. } = Format::of(elf.value_at(start).unwrap_or_default())?;
        let end = field(module.functions)?.saturating_add(field(module.functions + 1)?);
        let mut bytes =
            elf.read(start, end.saturating_sub(start)).context("it is not in the file")?;
        if *width == 8 {
            elf.relocate(start, &mut bytes);
        }
        let [min_pc, max_pc, text] = [1, 2, 3].map(|n| field(module.slices().end + n));
        let table = Self::parse(bytes, text?)?;

        // The runtime makes the same check before it trusts the table.
        let code = (Some(min_pc?), Some(max_pc?));
        ensure!(
            (table.entry(0), table.entry(table.count)) == code,
            "it does not match the file's code"
        );
        Ok(Self { module: address, ..table })
    }

    /// Takes the table from its header on, and the address at which Go's code starts.
    pub fn parse(bytes: Vec<u8>, text: u64) -> Result<Self> {
        let header = bytes.get(..8 * HEADER_WORDS).context("it is truncated")?;
        let header: [usize; HEADER_WORDS] = bytemuck::pod_read_unaligned(header);
        let &Format { parts, width, .. } = Format::of(header[0].to_le_bytes())?;
        let (names, index, records) = match parts {
            Some([names, index]) => (header[names], header[index], header[index]),
            None => (0, 8 * (FUNCTION_COUNT + 1), 0),
        };
        let (count, room) =
            (header[FUNCTION_COUNT], bytes.len().saturating_sub(index) / (2 * width));
        ensure!(count < room, "it has no room for {count} functions");
        Ok(Self {
            module: 0,
            bytes,
            width,
            code: if width == 8 { 0 } else { text },
            names,
            records,
            index,
            count,
        })
    }

    pub(super) fn number_at(&self, offset: usize, width: usize) -> Option<u64> {
        let mut number = [0; 8];
        number[..width].copy_from_slice(self.bytes.get(offset..)?.get(..width)?);
        Some(u64::from_le_bytes(number))
    }

    fn in_index(&self, position: usize) -> Option<u64> {
        self.number_at(self.index + self.width * position, self.width)
    }

    pub(super) fn entry(&self, n: usize) -> Option<u64> {
        self.code.checked_add(self.in_index(2 * n)?)
    }

    /// Where in `bytes` the record of function `n` is, if that is within them.
    pub(super) fn record(&self, n: usize) -> Option<usize> {
        let record = self.records.checked_add(self.in_index(2 * n + 1)? as usize);
        record.filter(|&record| record < self.bytes.len())
    }

    /// The number of the function that holds `address`.
    pub(super) fn function_at(&self, address: u64) -> Option<usize> {
        let (mut first, mut end) = (0, self.count);
        (self.entry(first)?..self.entry(end)?).contains(&address).then_some(())?;
        while end - first > 1 {
            let middle = first.midpoint(end);
            *if self.entry(middle)? <= address { &mut first } else { &mut end } = middle;
        }
        Some(first)
    }

    fn function_if_prefixed(&self, n: usize, prefix: &str) -> Option<Symbol<'_>> {
        // A record starts with the same entry as the index has, and then the offset of its name.
        let record = self.record(n)?;
        let entry = self.number_at(record, self.width)?;
        let name = self.number_at(record + self.width, 4)?;
        let name = self.bytes.get(self.names..)?.get(name as usize..)?;
        if !name.starts_with(prefix.as_bytes()) || entry != self.in_index(2 * n)? {
            return None;
        }
        let name = c_string(&name[..name.len().min(MAX_NAME_BYTES)])?;
        let address = self.entry(n)?;
        let size = self.entry(n + 1)?.checked_sub(address)?;
        Some(Symbol { name, address, size, is_function: true, is_global: true })
    }

    /// The functions whose names start with `prefix`. Each extends to the next, padding included.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.count).filter_map(move |n| self.function_if_prefixed(n, prefix))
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
fn candidate_modules(elf: &Elf, module: Module) -> impl Iterator<Item = u64> {
    let sections = [".go.module", ".noptrdata"].into_iter().filter_map(|name| elf.section(name));
    sections.flat_map(move |section| {
        let bytes = elf.contents(section).unwrap_or_default();
        let slices = 8 * module.slices().start..8 * module.slices().end;
        let offsets = (0..bytes.len().saturating_sub(slices.end)).step_by(8);
        let is_module = move |&offset: &usize| {
            bytes[offset..][slices.clone()].chunks_exact(24).all(|slice| {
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

        let mut words = [0; HEADER_WORDS];
        words[0] = 0x0801_0000_ffff_fff1;
        words[FUNCTION_COUNT] = functions.len();
        let [names_at, index_at] = FORMATS[2].parts.unwrap();
        words[names_at] = size_of_val(&words);
        words[index_at] = size_of_val(&words) + names.len();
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
