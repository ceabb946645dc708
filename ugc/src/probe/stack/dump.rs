//! The dump that a walk sends to userspace: a [`Header`], and then items, each aligned to 8 bytes.
//!
//! An item is a kind and a length, of 32 bits each, and that many bytes. Most set a [`Part`], which
//! then holds until it is set again. The others say that the parts now describe one frame.

use bytemuck::{Pod, Zeroable};

use crate::sys::text::without_url;

/// A stack with more frames loses its outermost ones, and says so.
pub const MAX_FRAMES: usize = 64;

/// The kinds of item that end a frame. All lower ones are parts.
pub const FRAME: u32 = PARTS as u32;
pub const UNKNOWN_FRAME: u32 = FRAME + 1;
const PARTS: usize = 8;

pub const ITEM_HEADER_BYTES: u32 = 8;
/// A longer part is truncated. Only the line tables of huge functions are that long.
pub const MAX_PART_BYTES: u32 = 16 << 10;
/// A walk is cut once its items take this much.
pub const MAX_BYTES: u32 = 64 << 10;

/// One thing that a walk copies for a frame. What its bytes mean is up to the runtime.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    Function,
    Class,
    File,
    /// The table that gives the line for each position in the function.
    Lines,
    /// The line from which that table counts.
    FirstLine,
    /// Where in its code the frame is.
    Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// There are more frames than a walk takes.
    Cut,
    /// The way to the next frame could not be read.
    Broken,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    /// The thread's name, as the kernel has it.
    pub comm: [u8; 16],
    pub ending: u64,
}

/// The parts of one frame. One that could not be read is absent.
#[derive(Default)]
pub struct Parts<'a>([Option<&'a [u8]>; PARTS]);

pub struct Dump<'a> {
    pub ending: Ending,
    comm: [u8; 16],
    items: &'a [u8],
    parts: Parts<'a>,
}

pub enum Entry<'p, 'a> {
    Frame(&'p Parts<'a>),
    Unknown,
}

impl Part {
    pub fn kind(self) -> u32 {
        self as u32
    }
}

impl<'a> Parts<'a> {
    pub fn bytes(&self, part: Part) -> Option<&'a [u8]> {
        self.0[part as usize]
    }

    /// A part that the walk has set to a number.
    pub fn number(&self, part: Part) -> Option<i64> {
        field(self.bytes(part)?, 0)
    }

    /// A part that holds nothing but UTF-8.
    pub fn text(&self, part: Part) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes(part)?).into_owned())
    }
}

/// The `T` at `offset` in a copied object.
pub fn field<T: Pod>(object: &[u8], offset: u32) -> Option<T> {
    let bytes = object.get(offset as usize..)?.get(..size_of::<T>())?;
    Some(bytemuck::pod_read_unaligned(bytes))
}

impl<'a> Dump<'a> {
    /// Stands in for a dump that never arrived.
    pub const LOST: Self =
        Self { ending: Ending::Broken, comm: [0; 16], items: &[], parts: Parts([None; PARTS]) };

    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let Header { comm, ending } = field(bytes, 0)?;
        let ending = *[Ending::Whole, Ending::Cut, Ending::Broken].get(ending as usize)?;
        Some(Self { ending, comm, items: &bytes[size_of::<Header>()..], parts: Parts::default() })
    }

    pub fn thread(&self) -> Option<String> {
        let name = self.comm.split(|&byte| byte == 0).next().filter(|name| !name.is_empty())?;
        Some(without_url(&String::from_utf8_lossy(name)).to_owned())
    }

    pub fn next_frame(&mut self) -> Option<Entry<'_, 'a>> {
        loop {
            let [kind, length]: [u32; 2] = field(self.items, 0)?;
            let (contents, length) = (&self.items[ITEM_HEADER_BYTES as usize..], length as usize);
            self.items = contents.get(length.next_multiple_of(8)..)?;
            match kind {
                FRAME => return Some(Entry::Frame(&self.parts)),
                UNKNOWN_FRAME => return Some(Entry::Unknown),
                _ => {
                    *self.parts.0.get_mut(kind as usize)? =
                        (length > 0).then(|| &contents[..length])
                }
            }
        }
    }
}
