//! One symbol table, searched in place: Node's has 100,000 entries, and ugc needs a dozen.

use std::ops::Range;

use object::{
    LittleEndian as LE, U64,
    elf::{self, Sym32, Sym64},
    pod,
};

use super::{
    Machine,
    elf::{Elf, c_string},
};

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    pub is_function: bool,
    /// Whether other source files can name it, so that its compiler did not see all its uses.
    pub is_global: bool,
}

impl<'a> Symbol<'a> {
    /// A function that has no symbol. `name` stands for it in messages.
    pub fn unnamed(name: &'a str, code: &Range<u64>) -> Self {
        Self {
            name,
            address: code.start,
            size: code.end - code.start,
            is_function: true,
            is_global: false,
        }
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// The name without what the compiler appended: `collect` for `collect.constprop.0`.
    pub fn source_name(&self) -> &'a str {
        self.name.split_once('.').map_or(self.name, |(name, _)| name)
    }

    fn suffixes(&self) -> impl Iterator<Item = &'a str> {
        self.name.split('.').skip(1).filter(|part| !part.bytes().all(|b| b.is_ascii_digit()))
    }

    /// Whether it takes the arguments that the source declares, in their order.
    pub fn keeps_arguments(&self) -> bool {
        self.suffixes().all(|suffix| matches!(suffix, "lto_priv" | "llvm" | "__uniq"))
    }

    /// False for a part of a function that is only ever jumped to.
    pub fn is_entry_point(&self) -> bool {
        !self.suffixes().any(|suffix| matches!(suffix, "cold" | "warm"))
    }

    pub fn readable_name(&self) -> String {
        demangle(self.name)
    }
}

/// A C++ name, or the start of one, as its source spells it, without the arguments.
pub fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params();
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|s| s.demangle_with_options(&options).ok()).unwrap_or_else(|| name.to_owned())
}

/// A table of 32 bits, as one of 64.
fn widen(table: &[u8]) -> Option<Vec<u8>> {
    let wide = |it: &Sym32<LE>| Sym64 {
        st_name: it.st_name,
        st_info: it.st_info,
        st_other: it.st_other,
        st_shndx: it.st_shndx,
        st_value: U64::new(LE, it.st_value.get(LE).into()),
        st_size: U64::new(LE, it.st_size.get(LE).into()),
    };
    let entries = Vec::from_iter(pod::slice_from_all_bytes(table).ok()?.iter().map(wide));
    Some(pod::bytes_of_slice(&entries).to_vec())
}

#[derive(Default)]
pub struct SymbolTable {
    entries: Vec<u8>,
    names: Vec<u8>,
}

impl SymbolTable {
    /// The file's table of this kind; empty if it has none that can be read.
    pub fn read(elf: &Elf, kind: u32) -> Self {
        let read = || {
            let table = elf.sections().iter().find(|section| section.kind == kind)?;
            let names = elf.sections().get(table.link as usize)?;
            let entries = elf.contents(table)?;
            let entries = if elf.machine() == Machine::I386 { widen(&entries)? } else { entries };
            Some(Self { entries, names: elf.contents(names)? })
        };
        read().unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.entries.len() / size_of::<Sym64<LE>>()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn defined(&self) -> impl Iterator<Item = &Sym64<LE>> {
        let entries: &[Sym64<LE>] = pod::slice_from_all_bytes(&self.entries).unwrap_or_default();
        entries.iter().filter(|entry| {
            entry.st_shndx.get(LE) != elf::SHN_UNDEF
                && matches!(entry.st_type(), elf::STT_FUNC | elf::STT_OBJECT)
        })
    }

    fn symbol(&self, entry: &Sym64<LE>) -> Option<Symbol<'_>> {
        let name = c_string(self.names.get(entry.st_name.get(LE) as usize..)?)?;
        Some(Symbol {
            name: name.split_once('@').map_or(name, |(unversioned, _)| unversioned),
            address: entry.st_value.get(LE),
            size: entry.st_size.get(LE),
            is_function: entry.st_type() == elf::STT_FUNC,
            is_global: entry.st_bind() != elf::STB_LOCAL,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.defined().filter_map(|entry| self.symbol(entry))
    }

    pub fn has(&self, name: &str) -> bool {
        self.with_prefix(name).any(|symbol| symbol.name == name)
    }

    pub fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(&self.names, text.as_bytes()).is_some()
    }

    /// One search through the whole string table is many times faster than looking up the name of
    /// each entry.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = Symbol<'_>> + use<'_> {
        let starts: Vec<usize> = memchr::memmem::find_iter(&self.names, prefix).collect();
        let entries = self.defined().take(if starts.is_empty() { 0 } else { usize::MAX });
        entries
            .filter(move |entry| {
                let name = entry.st_name.get(LE) as usize;
                (starts[0]..=starts[starts.len() - 1]).contains(&name)
                    && starts.binary_search(&name).is_ok()
            })
            .filter_map(|entry| self.symbol(entry))
    }

    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        let entry = self.defined().find(|entry| {
            address.wrapping_sub(entry.st_value.get(LE)) < entry.st_size.get(LE)
                && entry.st_type() == elf::STT_FUNC
        })?;
        Some(self.symbol(entry)?.range())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_are_told_apart_by_their_suffixes() {
        for (name, keeps_arguments, is_entry_point) in [
            ("collect", true, true),
            ("collect.lto_priv.0", true, true),
            ("collect.llvm.12345", true, true),
            ("collect.constprop.0", false, true),
            ("collect.isra.0", false, true),
            ("collect.part.0", false, true),
            ("collect.cold", false, false),
            ("collect.lto_priv.0.cold", false, false),
        ] {
            let symbol = Symbol { name, address: 0, size: 1, is_function: true, is_global: true };
            assert_eq!(symbol.source_name(), "collect");
            assert_eq!(symbol.keeps_arguments(), keeps_arguments, "{name}");
            assert_eq!(symbol.is_entry_point(), is_entry_point, "{name}");
        }
    }
}
