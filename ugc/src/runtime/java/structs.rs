//! The tables in which HotSpot describes its own structures to debuggers, read from libjvm's file.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::{
    binary::Binary,
    code::{arch::Statement, locate},
};

/// `VMStructEntry`, in `src/hotspot/share/runtime/vmStructs.hpp`. It starts with its class's name.
pub mod field_entry {
    pub const FIELD_NAME: u64 = 8;
    pub const TYPE_NAME: u64 = 16;
    pub const OFFSET: u64 = 32;
    pub const ADDRESS: u64 = 40;
    pub const BYTES: u64 = 48;
}

/// `VMTypeEntry`, in the same file. It starts with its type's name.
mod type_entry {
    pub const SIZE: u64 = 32;
    pub const BYTES: u64 = 40;
}

/// A JVM has under a thousand of each.
pub const MAX_ENTRIES: u64 = 4096;
const MAX_INITIALISERS: u64 = 4096;
/// No field that ugc reads lies this far into its structure.
const MAX_OFFSET: u64 = 1 << 14;

pub struct Structs<'a> {
    binary: &'a Binary,
    /// The address of each entry, by `Class::field` or by the name of its type.
    entries: HashMap<String, u64>,
    /// What the library's initialisers write into the entries, by address.
    written: HashMap<u64, u64>,
}

impl<'a> Structs<'a> {
    pub fn read(binary: &'a Binary) -> Result<Self> {
        let text = |at: u64| binary.literal_at(binary.pointer_at(at).filter(|&text| text != 0)?);
        let entries_of = |table: &str, bytes: u64| -> Result<_> {
            let start = binary.pointer_at(binary.symbol(table)?.address);
            let start = start.with_context(|| format!("{table} is empty"))?;
            Ok((0..MAX_ENTRIES).map(move |n| start.wrapping_add(n * bytes)))
        };
        let fields = entries_of("gHotSpotVMStructs", field_entry::BYTES)?.map_while(|at| {
            let (class, field) = (text(at)?, text(at.wrapping_add(field_entry::FIELD_NAME))?);
            Some((format!("{class}::{field}"), at))
        });
        let types =
            entries_of("gHotSpotVMTypes", type_entry::BYTES)?.map_while(|at| Some((text(at)?, at)));
        let entries = fields.chain(types).collect();

        let mut structs = Self { binary, entries, written: HashMap::new() };
        // This field is never the first of its class. So if the file gives its offset as 0, the
        // tables are filled in only at load time.
        let never_first =
            structs.entry(&["JavaThread::_anchor"])?.wrapping_add(field_entry::OFFSET);
        if binary.value_at(never_first) == Some(0u64) {
            structs.written = initialiser_of(binary, never_first)?;
        }
        Ok(structs)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// Fields move between classes, so each is looked up by all the names that it has had.
    fn entry(&self, names: &[&str]) -> Result<u64> {
        let entry = names.iter().find_map(|name| self.entries.get(*name)).copied();
        entry.with_context(|| format!("HotSpot's tables for debuggers do not list {}", names[0]))
    }

    fn number(&self, names: &[&str], field: u64) -> Result<u32> {
        let at = self.entry(names)?.wrapping_add(field);
        let number = self.written.get(&at).copied().or_else(|| self.binary.value_at(at));
        let number = number.filter(|&number| number < MAX_OFFSET);
        let implausible =
            || format!("HotSpot's tables for debuggers have no plausible entry for {}", names[0]);
        Ok(number.with_context(implausible)? as u32)
    }

    pub fn offset(&self, names: &[&str]) -> Result<u32> {
        self.number(names, field_entry::OFFSET)
    }

    pub fn size(&self, class: &str) -> Result<u32> {
        self.number(&[class], type_entry::SIZE)
    }

    /// A field's type, as the source spells it.
    pub fn type_of(&self, name: &str) -> Option<String> {
        let at = self.entries.get(name)?.wrapping_add(field_entry::TYPE_NAME);
        self.binary.literal_at(self.binary.pointer_at(at)?)
    }

    /// Where a static field lies in the file.
    pub fn address(&self, name: &str) -> Result<u64> {
        let address =
            self.binary.pointer_at(self.entry(&[name])?.wrapping_add(field_entry::ADDRESS));
        address.with_context(|| format!("gHotSpotVMStructs does not say where {name} is"))
    }
}

/// Most compilers do not treat HotSpot's `offset_of` as a constant, so the tables' offsets are
/// filled in when the library is loaded. This finds the initialiser that writes to `address`, and
/// returns all the constants that it writes, by their addresses.
fn initialiser_of(binary: &Binary, address: u64) -> Result<HashMap<u64, u64>> {
    let list = binary.section(".init_array").context("it has no initialisers")?;
    ensure!(list.size / 8 <= MAX_INITIALISERS, "it has too many initialisers");
    // They are in the order of their source files' names, and this one's is vmStructs.cpp.
    let mut constants = (0..list.size / 8).rev().filter_map(|n| {
        let function =
            binary.function_around(binary.pointer_at(list.address.wrapping_add(8 * n))?)?;
        let statements = locate::decode(binary, &function).ok()?.statements().into_iter();
        Some(HashMap::from_iter(statements.filter_map(|(_, statement)| match statement {
            Statement::Constant { value, to } => Some((to, value)),
            _ => None,
        })))
    });
    constants
        .find(|written| written.contains_key(&address))
        .context("cannot find the code that fills in gHotSpotVMStructs")
}
