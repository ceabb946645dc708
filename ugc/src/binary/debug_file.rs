//! Finds the symbols that were stripped from a file.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use object::{
    LittleEndian as LE,
    elf::{NT_GNU_BUILD_ID, SHT_SYMTAB},
    read::elf::NoteIterator,
};

use super::{
    elf::{Elf, Header, MAX_TABLE_BYTES, c_string},
    symbol_table::SymbolTable,
    table::ReadError,
};
use crate::sys::diagnostics::is_passing;

const DEBUG_DIR: &str = "/usr/lib/debug";
const MAX_CHECKSUMMED_BYTES: u64 = 2 << 30;

/// Opens a path as the target sees it.
pub type Opener = Box<dyn Fn(&Path) -> io::Result<File> + Send>;

/// The file whose symbols are sought.
pub struct Stripped<'a> {
    pub elf: &'a Elf,
    pub path: &'a Path,
    pub opener: Option<&'a Opener>,
    pub read_error: &'a ReadError,
}

/// The symbols from a separate debug file in the target's root, or else from `.gnu_debugdata`.
pub fn symbols(stripped: &Stripped) -> SymbolTable {
    [by_build_id, by_debug_link, embedded]
        .into_iter()
        .filter_map(|find| find(stripped))
        .map(|elf| SymbolTable::read(&elf, SHT_SYMTAB))
        .find(|table| !table.is_empty())
        .unwrap_or_default()
}

fn open(stripped: &Stripped, path: &Path) -> Option<File> {
    match stripped.opener?(path) {
        Err(error) if is_passing(&error) => {
            stripped.read_error.note(&error);
            None
        }
        opened => opened.ok(),
    }
}

fn build_id(elf: &Elf) -> Option<Vec<u8>> {
    let notes = elf.section_contents(".note.gnu.build-id")?;
    let note = NoteIterator::<Header>::new(LE, 4, &notes).ok()?.next().ok()??;
    (note.n_type(LE) == NT_GNU_BUILD_ID && note.desc().len() <= 64).then(|| note.desc().to_vec())
}

fn by_build_id(stripped: &Stripped) -> Option<Elf> {
    let id = build_id(stripped.elf)?;
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = hex.split_at_checked(2)?;
    let path = PathBuf::from(format!("{DEBUG_DIR}/.build-id/{folder}/{name}.debug"));
    let elf = Elf::open_noting(open(stripped, &path)?, stripped.read_error).ok()?;
    (build_id(&elf)? == id).then_some(elf)
}

fn by_debug_link(stripped: &Stripped) -> Option<Elf> {
    let link = stripped.elf.section_contents(".gnu_debuglink")?;
    let name = Path::new(c_string(&link)?).file_name()?;
    let expected = u32::from_le_bytes(*link.last_chunk()?);
    let folder = stripped.path.parent()?;
    let mirrored = Path::new(DEBUG_DIR).join(folder.strip_prefix("/").ok()?);

    [folder.to_owned(), folder.join(".debug"), mirrored].into_iter().find_map(|folder| {
        let file = open(stripped, &folder.join(name))?;
        let checksum = checksum(&file).inspect_err(|error| stripped.read_error.note(error));
        // Symbols of another build would put probes in the middle of instructions.
        if checksum.ok()? != expected {
            return None;
        }
        Elf::open_noting(file, stripped.read_error).ok()
    })
}

fn checksum(file: &File) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    let mut file = file.take(MAX_CHECKSUMMED_BYTES);
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

fn embedded(stripped: &Stripped) -> Option<Elf> {
    let compressed = stripped.elf.section_contents(".gnu_debugdata")?;
    let limit_kib = (MAX_TABLE_BYTES / 1024) as u32;
    let reader = lzma_rust2::XzReader::new_mem_limit(&*compressed, false, limit_kib);
    let mut bytes = Vec::new();
    reader.take(MAX_TABLE_BYTES).read_to_end(&mut bytes).ok()?;
    Elf::from_bytes(bytes).ok()
}
