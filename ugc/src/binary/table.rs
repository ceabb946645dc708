//! A section that is too large to keep in memory, and is read as it is needed.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{Arc, OnceLock},
};

use object::pod::{self, Pod};

/// How much is read at once when going through a whole table.
pub const LONG_READ: usize = 64 << 10;

/// The first error that the system gave for a file or its debug file. An analysis takes what it
/// cannot read to be absent, so one that has met such an error is worthless.
#[derive(Clone, Default)]
pub struct ReadError(Arc<OnceLock<i32>>);

impl ReadError {
    /// Every read is within the length that the file had. So one that ends early, which has no code,
    /// shows that the file has been cut short since.
    pub(super) fn note(&self, error: &io::Error) {
        let _ = self.0.set(error.raw_os_error().unwrap_or(libc::ESTALE));
    }

    pub fn check(&self) -> io::Result<()> {
        self.0.get().map_or(Ok(()), |&code| Err(io::Error::from_raw_os_error(code)))
    }
}

/// Where the bytes of an ELF file are.
pub enum Backing {
    File(File, ReadError),
    Memory(Vec<u8>),
}

impl Default for Backing {
    fn default() -> Self {
        Self::Memory(Vec::new())
    }
}

impl Backing {
    pub fn fill(&self, buffer: &mut [u8], offset: u64) -> Option<()> {
        match self {
            Self::File(file, first_error) => {
                file.read_exact_at(buffer, offset).inspect_err(|error| first_error.note(error)).ok()
            }
            Self::Memory(bytes) => {
                buffer.copy_from_slice(bytes.get(offset as usize..)?.get(..buffer.len())?);
                Some(())
            }
        }
    }
}

#[derive(Default)]
pub struct Table {
    pub(super) source: Arc<Backing>,
    pub(super) offset: u64,
    pub(super) length: usize,
}

/// Caches the part of a table that was read last. It is fastest when positions only increase.
pub struct Window<'a> {
    table: &'a Table,
    read_bytes: usize,
    start: usize,
    bytes: Vec<u8>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.length
    }

    /// Visits the table as an array, up to the first piece that cannot be read.
    pub fn for_each<T: Pod>(&self, mut visit: impl FnMut(&T)) {
        let (piece_bytes, mut window) = (LONG_READ - LONG_READ % size_of::<T>(), self.window(0));
        for position in (0..self.length).step_by(piece_bytes) {
            let Some(piece) = window.at(position, piece_bytes) else { return };
            let Ok((entries, _)) = pod::slice_from_bytes(piece, piece.len() / size_of::<T>())
            else {
                return;
            };
            for entry in entries {
                visit(entry);
            }
        }
    }

    /// Each read from the file will take at least `read_bytes`.
    pub fn window(&self, read_bytes: usize) -> Window<'_> {
        Window { table: self, read_bytes, start: 0, bytes: Vec::new() }
    }
}

impl Window<'_> {
    /// The `count` bytes from `position` on, or as many as the table has.
    pub fn at(&mut self, position: usize, count: usize) -> Option<&[u8]> {
        let rest = self.table.length.checked_sub(position)?;
        let count = count.min(rest);
        if position < self.start || position + count > self.start + self.bytes.len() {
            self.start = position;
            self.bytes.resize(self.read_bytes.max(count).min(rest), 0);
            let Table { source, offset, .. } = self.table;
            if source.fill(&mut self.bytes, offset + position as u64).is_none() {
                self.bytes.clear();
            }
        }
        self.bytes.get(position - self.start..)?.get(..count)
    }
}
