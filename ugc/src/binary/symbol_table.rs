//! One table of symbols. Node's has 100,000 entries and 7 MiB of names, of which ugc needs a dozen.
//!
//! So the names stay in the file. The table keeps the hashes of a few prefixes of each, and a
//! search reads only the names whose hashes match.

use std::{array, ops::Range};

use bumpalo::Bump;
use memchr::{memchr_iter, memchr2_iter};
use object::{
    LittleEndian as LE,
    elf::{self, Sym32, Sym64},
    read::elf::Sym,
};

use super::{
    elf::{Elf, MAX_TABLE_BYTES, c_string},
    machine::Machine,
    symbols::Symbol,
    table::{LONG_READ, Table, Window},
};

/// A symbol with a longer name is left out.
const MAX_NAME_BYTES: usize = 4 << 10;
/// Nearly all names are shorter than this, so it is read first.
const USUAL_NAME_BYTES: usize = 256;
/// Addresses are grouped in blocks of this size, which nearly all functions are shorter than.
const BLOCK_BYTES: u64 = 16 << 10;
/// The lengths of the prefixes that are hashed. C++ names have long prefixes in common.
const HASHED_LENGTHS: [usize; 6] = [4, 6, 8, 16, 32, 40];
const LONGEST_HASHED: usize = 40;

#[derive(Clone, Copy, Default)]
struct Entry {
    address: u64,
    size: u32,
    /// The offset of its name.
    name: u32,
}

#[derive(Clone, Copy, Default)]
struct Kind {
    is_function: bool,
    is_global: bool,
}

/// The functions and variables that a file defines. It keeps them in columns, so that a search
/// scans one byte for each.
#[derive(Default)]
pub struct SymbolTable {
    entries: Vec<Entry>,
    kinds: Vec<Kind>,
    /// A column for each of [`HASHED_LENGTHS`].
    hashes: [Vec<u8>; HASHED_LENGTHS.len()],
    /// The [`block_of`] each address.
    blocks: Vec<u8>,
    /// The entries that are longer than a block.
    long: Vec<usize>,
    /// The offsets of the names that the file uses and does not define.
    imports: Vec<u32>,
    /// The number of entries in the file's table, of whatever kind.
    length: usize,
    names: Table,
    /// Holds the names that searches have returned.
    returned: Bump,
}

impl SymbolTable {
    /// The file's table of this kind; empty if it has none that can be read.
    pub fn read(elf: &Elf, kind: u32) -> Self {
        let read = || {
            let section = elf.sections().iter().find(|section| section.kind == kind)?;
            let names = elf.table(elf.sections().get(section.link as usize)?)?;
            Some(match elf.machine() {
                Machine::I386 => Self::index::<Sym32<LE>>(&elf.table(section)?, names),
                _ => Self::index::<Sym64<LE>>(&elf.table(section)?, names),
            })
        };
        read().unwrap_or_default()
    }

    /// Groups the entries by the piece of the file that has their names, so that each piece is read
    /// once. Sorting them would take longer than all the rest.
    fn index<S: Sym<Endian = LE>>(table: &Table, names: Table) -> Self {
        let piece_of = |symbol: &S| symbol.st_name(LE) as usize / LONG_READ;
        let mut imports = Vec::new();
        let mut counts = vec![0; names.len().div_ceil(LONG_READ)];
        table.for_each(|symbol: &S| {
            if symbol.is_undefined(LE) {
                imports.push(symbol.st_name(LE));
            } else if let Some(count) = counts.get_mut(piece_of(symbol))
                && is_function_or_variable(symbol)
            {
                *count += 1;
            }
        });
        imports.sort_unstable();

        let mut total = 0;
        let groups = Vec::from_iter(counts.iter().map(|count| {
            total += count;
            total - count..total
        }));
        let (mut entries, mut kinds) =
            (vec![Entry::default(); total], vec![Kind::default(); total]);
        let mut free = groups.clone();
        table.for_each(|symbol: &S| {
            if is_function_or_variable(symbol)
                && let Some(n) = free.get_mut(piece_of(symbol)).and_then(Range::next)
            {
                (entries[n], kinds[n]) = (Entry::of(symbol), Kind::of(symbol));
            }
        });

        let mut hashes: [_; HASHED_LENGTHS.len()] = array::from_fn(|_| vec![0; total]);
        let mut window = names.window(0);
        for (piece, group) in groups.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            let text = window.at(piece * LONG_READ, LONG_READ + LONGEST_HASHED).unwrap_or_default();
            for n in group {
                let name = text.get(entries[n].name as usize % LONG_READ..).unwrap_or_default();
                let of_name = hashes_of(name);
                for column in 0..HASHED_LENGTHS.len() {
                    hashes[column][n] = of_name[column];
                }
            }
        }
        let (mut blocks, mut long) = (vec![0; total], Vec::new());
        for (n, entry) in entries.iter().enumerate() {
            blocks[n] = block_of(entry.address);
            if u64::from(entry.size) > BLOCK_BYTES {
                long.push(n);
            }
        }
        // The names of a hostile file may overlap, and so add up to far more than the file.
        let returned = Bump::new();
        returned.set_allocation_limit(Some(MAX_TABLE_BYTES as usize));
        let length = table.len() / size_of::<S>();
        Self { entries, kinds, hashes, blocks, long, imports, length, names, returned }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.with_prefix("")
    }

    pub fn has(&self, name: &str) -> bool {
        self.with_prefix(name).any(|symbol| symbol.name == name)
    }

    /// They come in the order of their names in the file, which is so read forwards.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = Symbol<'_>> {
        let covered = HASHED_LENGTHS.partition_point(|&length| length <= prefix.len());
        let sought = hashes_of(prefix.as_bytes());
        let mut candidates = match covered.checked_sub(1) {
            Some(last) => Vec::from_iter(memchr_iter(sought[last], &self.hashes[last])),
            None => Vec::from_iter(0..self.entries.len()),
        };
        for (column, hash) in self.hashes.iter().zip(sought).take(covered) {
            candidates.retain(|&n| column[n] == hash);
        }
        candidates.sort_by_key(|&n| self.entries[n].name);
        let mut names =
            self.names.window(if covered == 0 { LONG_READ } else { 2 * USUAL_NAME_BYTES });
        candidates.into_iter().filter_map(move |n| self.symbol(n, &mut names, prefix))
    }

    pub fn imports(&self, name: &str) -> bool {
        let mut names = self.names.window(MAX_NAME_BYTES);
        let is_it =
            |&at: &u32| names.at(at as usize, name.len() + 1).and_then(c_string) == Some(name);
        self.imports.iter().any(is_it)
    }

    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        let entry = self.entries[self.entry_around(address)?];
        Some(entry.address..entry.address.saturating_add(entry.size.into()))
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        memchr_iter(block_of(address), &self.blocks).any(|n| self.entries[n].address == address)
    }

    pub fn symbol_around(&self, address: u64) -> Option<Symbol<'_>> {
        self.symbol(self.entry_around(address)?, &mut self.names.window(0), "")
    }

    /// Of a function's several names, it takes the first in the file.
    fn entry_around(&self, address: u64) -> Option<usize> {
        let (own, previous) = (block_of(address), block_of(address).wrapping_sub(1));
        let candidates = memchr2_iter(own, previous, &self.blocks).chain(self.long.iter().copied());
        let holds_it = |&n: &usize| {
            let entry = self.entries[n];
            address.wrapping_sub(entry.address) < entry.size.into() && self.kinds[n].is_function
        };
        candidates.filter(holds_it).min_by_key(|&n| self.entries[n].name)
    }

    /// The symbol of entry `n`, if its name starts with `prefix`.
    fn symbol(&self, n: usize, names: &mut Window, prefix: &str) -> Option<Symbol<'_>> {
        let (Entry { address, size, name }, Kind { is_function, is_global }) =
            (self.entries[n], self.kinds[n]);
        let is_short = names.at(name as usize, USUAL_NAME_BYTES)?.contains(&0);
        let name =
            names.at(name as usize, if is_short { USUAL_NAME_BYTES } else { MAX_NAME_BYTES })?;
        let name = c_string(Some(name).filter(|name| name.starts_with(prefix.as_bytes()))?)?;
        let unversioned = name.split_once('@').map_or(name, |(name, _)| name);
        let name = self.returned.try_alloc_str(unversioned).ok()?;
        Some(Symbol { name, address, size: size.into(), is_function, is_global })
    }
}

/// Only the low byte of the block's number, so blocks that are far apart can have the same.
fn block_of(address: u64) -> u8 {
    (address / BLOCK_BYTES) as u8
}

fn is_function_or_variable(symbol: &impl Sym<Endian = LE>) -> bool {
    !symbol.is_undefined(LE) && matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_OBJECT)
}

impl Entry {
    fn of(symbol: &impl Sym<Endian = LE>) -> Self {
        Self {
            address: symbol.st_value(LE).into(),
            size: symbol.st_size(LE).into().try_into().unwrap_or(u32::MAX),
            name: symbol.st_name(LE),
        }
    }
}

impl Kind {
    fn of(symbol: &impl Sym<Endian = LE>) -> Self {
        Self {
            is_function: symbol.st_type() == elf::STT_FUNC,
            is_global: symbol.st_bind() != elf::STB_LOCAL,
        }
    }
}

/// A byte for each of [`HASHED_LENGTHS`]. `text` may run on past the end of the name: a search
/// compares only the hashes that its prefix covers, and a name that starts with the prefix is at
/// least that long.
#[inline(always)]
fn hashes_of(text: &[u8]) -> [u8; HASHED_LENGTHS.len()] {
    let mut start = [0; LONGEST_HASHED];
    match text.first_chunk() {
        Some(whole) => start = *whole,
        None => start[..text.len()].copy_from_slice(text),
    }
    let words: [u64; LONGEST_HASHED / 8] = bytemuck::cast(start);
    let mix =
        |state: u64, word: u64| (state.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let of_first = |bytes: u32| mix(0, words[0] & (u64::MAX >> (64 - 8 * bytes)));
    let of_16 = mix(of_first(8), words[1]);
    let of_32 = mix(mix(of_16, words[2]), words[3]);
    [of_first(4), of_first(6), of_first(8), of_16, of_32, mix(of_32, words[4])]
        .map(|hash| (hash >> 56) as u8)
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    /// The symbols of the test program itself, whose mangled names have long prefixes in common.
    fn own_table() -> SymbolTable {
        let file = File::open(std::env::current_exe().unwrap()).unwrap();
        SymbolTable::read(&Elf::open(file).unwrap(), elf::SHT_SYMTAB)
    }

    #[test]
    fn a_prefix_of_any_length_finds_what_reading_every_name_does() {
        let table = own_table();
        let all = Vec::from_iter(table.all().map(|symbol| symbol.name));
        assert!(all.len() > 1000 && table.has("main") && !table.has("mai"));
        let long = all.iter().filter(|name| name.len() > 60).step_by(all.len() / 20);
        for prefix in
            long.flat_map(|name| [3, 4, 7, 8, 15, 16, 24, 31, 40, 59].map(|length| &name[..length]))
        {
            let found = table.with_prefix(prefix).map(|symbol| symbol.name);
            assert!(found.eq(all.iter().copied().filter(|it| it.starts_with(prefix))), "{prefix}");
        }
    }

    #[test]
    fn a_function_is_found_from_its_last_byte_however_long_it_is() {
        let table = own_table();
        let mut functions = Vec::from_iter(table.all().filter(|it| it.is_function && it.size > 0));
        functions.sort_by_key(|function| std::cmp::Reverse(function.size));
        assert!(functions[0].size > BLOCK_BYTES);
        for function in functions.iter().take(500) {
            assert_eq!(table.function_around(function.range().end - 1), Some(function.range()));
            assert!(table.has_symbol_at(function.address));
        }
    }

    #[test]
    fn imports_and_exports_are_told_apart() {
        let file = File::open(std::env::current_exe().unwrap()).unwrap();
        let table = SymbolTable::read(&Elf::open(file).unwrap(), elf::SHT_DYNSYM);
        assert!(table.imports("malloc") && !table.has("malloc") && !table.imports("mallo"));
    }
}
