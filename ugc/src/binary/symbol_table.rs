//! One table of symbols. Node's has 100,000 entries and 7 MiB of names, of which ugc needs a dozen.
//!
//! So the names stay in the file. Each entry keeps the hashes of a few prefixes of its name, and a
//! search reads only the names whose hashes match.

use std::{iter::zip, ops::Range};

use bumpalo::Bump;
use memchr::memmem;
use object::{
    LittleEndian as LE,
    elf::{self, Sym32, Sym64},
    pod,
    read::elf::Sym,
};

use super::{
    Machine, Symbol,
    elf::{Elf, MAX_TABLE_BYTES, c_string},
    table::{Table, Window},
};

/// A symbol with a longer name is left out.
const MAX_NAME_BYTES: usize = 4 << 10;
/// How much is read at once: when going through a whole table, and when picking out a few names.
const LONG_READ: usize = 64 << 10;
const SHORT_READ: usize = 2 * MAX_NAME_BYTES;
/// The lengths of the prefixes that are hashed. C++ names have long prefixes in common.
const HASHED_LENGTHS: [usize; 6] = [4, 8, 16, 24, 32, 40];
const LONGEST_HASHED: usize = HASHED_LENGTHS[HASHED_LENGTHS.len() - 1];

/// A byte for each of [`HASHED_LENGTHS`].
type Hashes = [u8; HASHED_LENGTHS.len()];

struct Entry {
    address: u64,
    size: u32,
    hashes: Hashes,
    /// The offset of its name.
    name: u32,
    is_function: bool,
    is_global: bool,
}

#[derive(Default)]
pub struct SymbolTable {
    /// The functions and variables that the file defines, sorted by the offsets of their names, so
    /// that a search reads the file forwards.
    entries: Vec<Entry>,
    /// The number of entries in the file's table, which also lists imports.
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
            match elf.machine() {
                Machine::I386 => Self::index::<Sym32<LE>>(&elf.table(section)?, names),
                _ => Self::index::<Sym64<LE>>(&elf.table(section)?, names),
            }
        };
        read().unwrap_or_default()
    }

    fn index<S: Sym<Endian = LE>>(table: &Table, names: Table) -> Option<Self> {
        let length = table.len() / size_of::<S>();
        let (mut entries, mut window) = (Vec::with_capacity(length), table.window(LONG_READ));
        for position in (0..length).map(|n| n * size_of::<S>()) {
            let (symbol, _) = pod::from_bytes::<S>(window.at(position, size_of::<S>())?).ok()?;
            entries.extend(Entry::of(symbol));
        }
        entries.sort_unstable_by_key(|entry| entry.name);
        let mut window = names.window(LONG_READ);
        for entry in &mut entries {
            let start = window.at(entry.name as usize, LONGEST_HASHED).unwrap_or_default();
            entry.hashes = hashes(start);
        }
        // The names of a hostile file may overlap, and so add up to far more than the file.
        let returned = Bump::new();
        returned.set_allocation_limit(Some(MAX_TABLE_BYTES as usize));
        Some(Self { entries, length, names, returned })
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol<'_>> {
        let mut window = self.names.window(LONG_READ);
        self.entries.iter().filter_map(move |entry| self.symbol(entry, &mut window, ""))
    }

    pub fn has(&self, name: &str) -> bool {
        self.with_prefix(name).any(|symbol| symbol.name == name)
    }

    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = Symbol<'_>> {
        let covered = HASHED_LENGTHS.partition_point(|&length| length <= prefix.len());
        let sought = hashes(prefix.as_bytes());
        // The last hash rules out most entries by itself.
        let fits = move |entry: &&Entry| {
            (covered == 0 || entry.hashes[covered - 1] == sought[covered - 1])
                && entry.hashes.starts_with(&sought[..covered])
        };
        let candidates = self.entries.iter().filter(fits);
        let mut window = self.names.window(SHORT_READ);
        candidates.filter_map(move |entry| self.symbol(entry, &mut window, prefix))
    }

    /// Whether `text` is among the names, those of imports and versions included.
    pub fn mentions(&self, text: &str) -> bool {
        let (finder, mut window) = (memmem::Finder::new(text), self.names.window(LONG_READ));
        (0..self.names.len()).step_by(LONG_READ).any(|position| {
            let piece = window.at(position, LONG_READ + text.len());
            piece.is_some_and(|piece| finder.find(piece).is_some())
        })
    }

    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        let entry = self.entry_around(address)?;
        Some(entry.address..entry.address.saturating_add(entry.size.into()))
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        self.entries.iter().any(|entry| entry.address == address)
    }

    pub fn symbol_around(&self, address: u64) -> Option<Symbol<'_>> {
        self.symbol(self.entry_around(address)?, &mut self.names.window(SHORT_READ), "")
    }

    fn entry_around(&self, address: u64) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|it| address.wrapping_sub(it.address) < it.size.into() && it.is_function)
    }

    /// The symbol of `entry`, if its name starts with `prefix`.
    fn symbol(&self, entry: &Entry, names: &mut Window, prefix: &str) -> Option<Symbol<'_>> {
        let name = names.at(entry.name as usize, MAX_NAME_BYTES)?;
        let name = c_string(Some(name).filter(|name| name.starts_with(prefix.as_bytes()))?)?;
        let Entry { address, size, is_function, is_global, .. } = *entry;
        let unversioned = name.split_once('@').map_or(name, |(name, _)| name);
        let name = self.returned.try_alloc_str(unversioned).ok()?;
        Some(Symbol { name, address, size: size.into(), is_function, is_global })
    }
}

impl Entry {
    fn of(symbol: &impl Sym<Endian = LE>) -> Option<Self> {
        let is_defined = symbol.st_shndx(LE) != elf::SHN_UNDEF
            && matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_OBJECT);
        is_defined.then(|| Self {
            address: symbol.st_value(LE).into(),
            size: symbol.st_size(LE).into().try_into().unwrap_or(u32::MAX),
            hashes: Hashes::default(),
            name: symbol.st_name(LE),
            is_function: symbol.st_type() == elf::STT_FUNC,
            is_global: symbol.st_bind() != elf::STB_LOCAL,
        })
    }
}

/// `text` may run on past the end of the name. A search compares only the hashes that its prefix
/// covers, and a name that starts with the prefix is at least that long.
fn hashes(text: &[u8]) -> Hashes {
    const MIXER: u32 = 0x9e37_79b1;
    let (mut words, mut state) = (text.as_chunks::<4>().0.iter(), 0u32);
    let (mut hashes, mut hashed) = (Hashes::default(), 0);
    for (hash, length) in zip(&mut hashes, HASHED_LENGTHS) {
        for &word in words.by_ref().take((length - hashed) / 4) {
            state = (state.rotate_left(5) ^ u32::from_le_bytes(word)).wrapping_mul(MIXER);
        }
        (*hash, hashed) = (state.to_be_bytes()[0], length);
    }
    hashes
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
        let long = all.iter().filter(|name| name.len() > 60).step_by(all.len() / 2);
        for prefix in
            long.flat_map(|name| [3, 4, 7, 8, 15, 16, 24, 31, 40, 59].map(|length| &name[..length]))
        {
            let found = table.with_prefix(prefix).map(|symbol| symbol.name);
            assert!(found.eq(all.iter().copied().filter(|it| it.starts_with(prefix))), "{prefix}");
        }
    }

    #[test]
    fn a_name_is_mentioned_even_where_two_reads_meet() {
        let table = own_table();
        let mut window = table.names.window(LONG_READ);
        let across = window.at(LONG_READ - 100, 200).unwrap()[..200].to_vec();
        assert!(table.mentions(str::from_utf8(&across).unwrap()));
        assert!(!table.mentions("no name has spaces"));
    }
}
