//! Kinds of file in which ugc can trace no runtime, whatever symbols or options it is given.

use std::{fmt, fs::File, os::unix::fs::FileExt};

use memchr::memmem;
use object::{
    LittleEndian as LE,
    elf::{ELFMAG, FileHeader32},
    read::elf::FileHeader,
};

use super::Machine;

/// UPX puts its own header right after the program headers, of which it writes only a few.
const HEAD_BYTES: usize = 1024;
const UPX_MAGIC: &[u8] = b"UPX!";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    ThirtyTwoBits,
    PackedByUpx,
}

impl Obstacle {
    /// What the first bytes of `file` rule out. It need not be a file that [`super::Elf`] can read.
    pub fn in_header(file: &File) -> Option<Self> {
        let mut head = [0; HEAD_BYTES];
        let length = file.read_at(&mut head, 0).ok()?;
        let after_magic = head[..length].strip_prefix(&ELFMAG)?;
        let narrow = FileHeader32::<LE>::parse(&head[..length]).ok();
        if narrow.is_some_and(|header| Machine::of(header.e_machine(LE), false).is_none()) {
            return Some(Self::ThirtyTwoBits);
        }
        memmem::find(after_magic, UPX_MAGIC).map(|_| Self::PackedByUpx)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ThirtyTwoBits => {
                "it is 32-bit code of a kind that ugc does not read: run a 64-bit build"
            }
            Self::PackedByUpx => {
                "it is packed by UPX, so it runs from a copy in memory, where probes cannot fire: \
                 unpack it with `upx -d`, and restart it"
            }
        })
    }
}
