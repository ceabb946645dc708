//! A gzip file that is whole after every write, so that `zcat` takes it at any moment.
//!
//! Each write ends with the stream's trailer, and the next writes over that. A member for each write
//! would do the same, but could not refer to earlier text, and so be twice as large.

use std::{
    fs::File,
    io::{self, Write},
    mem,
    os::unix::fs::{FileExt, MetadataExt},
};

use flate2::{Compression, Crc, write::GzEncoder};

use super::folder::NoRoom;

/// A last block of deflate that holds nothing.
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

pub struct GrowingGzip {
    file: File,
    encoder: GzEncoder<Vec<u8>>,
    text: Crc,
    /// Where the trailer begins, and its bytes.
    end: (u64, Vec<u8>),
}

impl GrowingGzip {
    pub fn new(file: File) -> Self {
        let encoder = GzEncoder::new(Vec::new(), Compression::default());
        Self { file, encoder, text: Crc::new(), end: (0, Vec::new()) }
    }

    pub fn bytes(&self) -> u64 {
        self.end.0 + self.end.1.len() as u64
    }

    pub fn text_bytes(&self) -> u64 {
        self.text.amount().into()
    }

    /// As by someone who needs the disk's room.
    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// After an error the file is as it was, and can take no more. It gets no more than `max_bytes`.
    pub fn append(&mut self, text: &[u8], max_bytes: u64) -> io::Result<()> {
        self.encoder.write_all(text)?;
        self.encoder.flush()?;
        self.text.update(text);
        let mut bytes = mem::take(self.encoder.get_mut());
        let end = self.end.0 + bytes.len() as u64;
        let sums = [self.text.sum(), self.text.amount()].map(u32::to_le_bytes);
        let trailer = [&EMPTY_LAST_BLOCK, sums.as_flattened()].concat();
        bytes.extend(&trailer);
        if self.end.0 + bytes.len() as u64 > max_bytes {
            return Err(io::Error::other(NoRoom));
        }
        if let Err(error) = self.file.write_all_at(&bytes, self.end.0) {
            // This takes no new room. If it fails all the same, a replay says that the end is damaged.
            let _ = self.file.set_len(self.bytes());
            let _ = self.file.write_all_at(&self.end.1, self.end.0);
            return Err(error);
        }
        self.end = (end, trailer);
        Ok(())
    }
}
