//! An executable or a shared library: its code, symbols and USDT notes.
//!
//! The file belongs to the target, and ugc reads it as root. So it is read, never mapped (a file
//! cut short would raise `SIGBUS`), and every size in it is checked before anything is allocated.

mod debug_file;
mod dynamic;
mod elf;
pub mod go_lines;
pub mod go_table;
mod machine;
mod obstacle;
mod symbol_table;
mod symbols;
mod table;
mod unwind;
pub mod usdt;

use std::{
    cell::OnceCell,
    fs::File,
    io, iter,
    ops::{Deref, Range},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};

pub use self::{
    debug_file::Opener,
    dynamic::ThreadLocalAccess,
    elf::{Elf, Section},
    machine::Machine,
    obstacle::Obstacle,
    symbols::Symbol,
    unwind::{Frame, UnwindTable},
};
use self::{debug_file::Stripped, symbol_table::SymbolTable, table::ReadError, usdt::Note};

/// A file under analysis. Each table is read when it is first needed.
pub struct Binary {
    elf: Elf,
    path: PathBuf,
    /// Opens the separate debug file, if the symbols turn out to be in one.
    opener: Option<Opener>,
    read_error: ReadError,
    exported: OnceCell<SymbolTable>,
    internal: OnceCell<SymbolTable>,
    detached: OnceCell<SymbolTable>,
    unwind: OnceCell<Option<UnwindTable>>,
    notes: OnceCell<Vec<Note>>,
    bound_exports: OnceCell<Vec<u64>>,
}

impl Deref for Binary {
    type Target = Elf;

    fn deref(&self) -> &Elf {
        &self.elf
    }
}

impl Binary {
    pub fn open(file: File, path: &Path, opener: Option<Opener>) -> Result<Self> {
        let read_error = ReadError::default();
        Ok(Self {
            elf: Elf::open_noting(file, &read_error)?,
            read_error,
            path: path.to_owned(),
            opener,
            exported: OnceCell::new(),
            internal: OnceCell::new(),
            detached: OnceCell::new(),
            unwind: OnceCell::new(),
            notes: OnceCell::new(),
            bound_exports: OnceCell::new(),
        })
    }

    /// Fails if any read so far has, of this file or of its debug file.
    pub fn check_reads(&self) -> io::Result<()> {
        self.read_error.check()
    }

    /// The file's path, as the target sees it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn exported(&self) -> &SymbolTable {
        self.exported.get_or_init(|| SymbolTable::read(&self.elf, SHT_DYNSYM))
    }

    fn internal(&self) -> &SymbolTable {
        self.internal.get_or_init(|| SymbolTable::read(&self.elf, SHT_SYMTAB))
    }

    fn detached(&self) -> &SymbolTable {
        let Self { elf, path, opener, read_error, .. } = self;
        let stripped = Stripped { elf, path, opener: opener.as_ref(), read_error };
        self.detached.get_or_init(|| debug_file::symbols(&stripped))
    }

    /// The tables that together hold every symbol known for this file. The second, which is the
    /// larger, is read only if the caller gets to it.
    fn tables(&self) -> impl Iterator<Item = &SymbolTable> {
        let private = || match self.internal() {
            table if table.is_empty() => self.detached(),
            table => table,
        };
        iter::once(self.exported()).chain(iter::once_with(private))
    }

    /// Whether the file defines `name`. This is asked of every mapped file, so it looks beyond
    /// the exports only in a program that was not linked to export its functions.
    pub fn defines(&self, name: &str) -> bool {
        const FEW_EXPORTS: usize = 1000;
        self.exports(name)
            || (self.exported().len() < FEW_EXPORTS
                && self.is_program()
                && self.internal().has(name))
    }

    pub fn exports(&self, name: &str) -> bool {
        self.exported().has(name)
    }

    pub fn imports(&self, name: &str) -> bool {
        self.exported().imports(name)
    }

    pub fn calls_dlopen(&self) -> bool {
        self.imports("dlopen") || self.imports("dlmopen")
    }

    pub fn is_exported(&self, address: u64) -> bool {
        self.exported().function_around(address).is_some()
    }

    /// Whether it exports the function at `address`, and has the loader lead its own uses there.
    pub fn uses_own_export(&self, address: u64) -> bool {
        let bound = || self.bound_exports.get_or_init(|| self.exports_bound_by_name());
        self.is_exported(address) && bound().binary_search(&address).is_ok()
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        self.tables().any(|table| table.has_symbol_at(address))
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.tables().flat_map(SymbolTable::all)
    }

    /// The symbols whose names start with `prefix`, one for each address.
    pub fn symbols_with_prefix(&self, prefix: &str) -> Vec<Symbol<'_>> {
        distinct(self.tables().flat_map(|table| table.with_prefix(prefix)))
    }

    pub fn symbol(&self, name: &str) -> Result<Symbol<'_>> {
        self.only(name, |symbol| symbol.name == name)
    }

    /// The one function whose name starts with `prefix`. A mangled C++ name ends with the types of
    /// its parameters, which change between versions. Compiler-made clones are left out, because
    /// they may take different arguments.
    pub fn function_with_prefix(&self, prefix: &str) -> Result<Symbol<'_>> {
        self.only(prefix, |symbol| symbol.is_function && symbol.keeps_arguments())
    }

    /// The one symbol that starts with `prefix` and `fits`. An exported symbol is preferred to
    /// private ones, several of which may share a name.
    fn only(&self, prefix: &str, fits: impl Fn(&Symbol) -> bool) -> Result<Symbol<'_>> {
        let mut by_table =
            self.tables().map(|table| distinct(table.with_prefix(prefix).filter(&fits)));
        match by_table.find(|found| !found.is_empty()).as_deref() {
            Some(&[symbol]) => Ok(symbol),
            Some(several) => bail!("{} symbols match {}", several.len(), symbols::demangle(prefix)),
            None => bail!("no symbol {}", symbols::demangle(prefix)),
        }
    }

    /// The function `name` and the clones that the compiler made of it, which callers enter
    /// instead.
    pub fn function_with_clones(&self, name: &str) -> Result<Vec<Symbol<'_>>> {
        let mut functions = self.symbols_with_prefix(name);
        functions.retain(|s| s.is_function && s.source_name() == name && s.is_entry_point());
        if functions.is_empty() {
            bail!("no symbol {}", symbols::demangle(name));
        }
        Ok(functions)
    }

    /// The bounds of the function, or the cold part of one, that holds `address`.
    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        // PLT stubs have unwind entries, but they are not functions.
        if self.section_around(address).is_some_and(|name| name.starts_with(".plt")) {
            return None;
        }
        let by_symbol = self.tables().find_map(|table| table.function_around(address));
        by_symbol.or_else(|| self.unwind()?.function_around(address))
    }

    /// The symbol of the function, or the cold part of one, that holds `address`.
    pub fn symbol_around(&self, address: u64) -> Option<Symbol<'_>> {
        self.tables().find_map(|table| table.symbol_around(address))
    }

    pub fn unwind(&self) -> Option<&UnwindTable> {
        self.unwind.get_or_init(|| UnwindTable::read(&self.elf)).as_ref()
    }

    pub fn usdt_notes(&self) -> &[Note] {
        self.notes.get_or_init(|| usdt::read(&self.elf))
    }

    /// Every site of one USDT probe.
    pub fn usdt_sites(&self, provider: &str, name: &str) -> impl Iterator<Item = &Note> {
        self.usdt_notes().iter().filter(move |note| note.provider == provider && note.name == name)
    }

    pub fn has_usdt(&self, provider: &str, name: &str) -> bool {
        self.usdt_sites(provider, name).next().is_some()
    }
}

fn distinct<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> Vec<Symbol<'a>> {
    let mut symbols: Vec<Symbol> = symbols.collect();
    symbols.sort_by_key(|symbol| (symbol.address, symbol.name.len()));
    symbols.dedup_by_key(|symbol| symbol.address);
    symbols
}
