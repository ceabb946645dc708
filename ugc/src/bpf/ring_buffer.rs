//! The reading end of a BPF ring buffer.
//!
//! aya has one too. But it tells the kernel of each record that it has read, so that a target on
//! another CPU misses its cache at nearly every hit. And it maps the whole buffer twice.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    slice,
    sync::atomic::{
        AtomicU32, AtomicUsize,
        Ordering::{Acquire, Release},
    },
};

use aya::maps::MapData;
use aya_obj::generated::{BPF_RINGBUF_BUSY_BIT, BPF_RINGBUF_HDR_SZ};
use nix::sys::mman::{MapFlags, ProtFlags};

use super::sys::Mapping;

const HEADER_BYTES: usize = BPF_RINGBUF_HDR_SZ as usize;
/// The kernel gets back the room of what has been read in pieces of this size.
const RELEASED_BYTES: usize = 16 << 10;

pub struct RingBuffer {
    map: MapData,
    /// Holds the position up to which the kernel may reuse the buffer.
    consumer: Mapping,
    /// A page with the position up to which the kernel has written, and then the buffer. The kernel
    /// repeats the buffer's start behind its end, so that every record is in one piece.
    producer: Mapping,
    page_bytes: usize,
    buffer_bytes: usize,
    /// Positions only grow. This is that of the next record.
    read: usize,
    /// The two shared positions, as they were last seen.
    released: usize,
    written: usize,
}

impl RingBuffer {
    /// `map` must be new, and none of its records may be discarded or longer than `longest`.
    pub fn new(map: MapData, buffer_bytes: u32, longest: usize) -> io::Result<Self> {
        let (page_bytes, buffer_bytes) = (procfs::page_size() as usize, buffer_bytes as usize);
        let (descriptor, read, shared) =
            (map.fd().as_fd(), ProtFlags::PROT_READ, MapFlags::MAP_SHARED);
        let length = page_bytes + buffer_bytes + HEADER_BYTES + longest;
        Ok(Self {
            consumer: Mapping::new(
                descriptor,
                0,
                page_bytes,
                read | ProtFlags::PROT_WRITE,
                shared,
            )?,
            producer: Mapping::new(descriptor, page_bytes, length, read, shared)?,
            map,
            page_bytes,
            buffer_bytes,
            read: 0,
            released: 0,
            written: 0,
        })
    }

    /// Hands the oldest record to `take`. Returns `None` if there is none, or it is still being
    /// written.
    pub fn next<T>(&mut self, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if self.read == self.written {
            self.written = position(&self.producer).load(Acquire);
        }
        let record = self.oldest();
        let length = record.map(|record| (HEADER_BYTES + record.len()).next_multiple_of(8));
        let taken = record.map(take);
        self.read += length.unwrap_or(0);
        if taken.is_none() || self.read - self.released >= RELEASED_BYTES {
            position(&self.consumer).store(self.read, Release);
            self.released = self.read;
        }
        taken
    }

    pub fn is_empty(&self) -> bool {
        position(&self.producer).load(Acquire) == self.read
    }

    fn oldest(&self) -> Option<&[u8]> {
        if self.read == self.written {
            return None;
        }
        let start = self.page_bytes + (self.read & (self.buffer_bytes - 1));
        // SAFETY: a header is aligned, and opens with the record's length.
        let length = unsafe { AtomicU32::from_ptr(self.producer.at(start, HEADER_BYTES).cast()) };
        let length = length.load(Acquire);
        if length & BPF_RINGBUF_BUSY_BIT != 0 {
            return None;
        }
        let record = self.producer.at(start + HEADER_BYTES, length as usize);
        // SAFETY: the kernel leaves a finished record alone until it is released.
        Some(unsafe { slice::from_raw_parts(record, length as usize) })
    }
}

fn position(page: &Mapping) -> &AtomicUsize {
    // SAFETY: the page opens with that word, which the kernel too accesses atomically.
    unsafe { AtomicUsize::from_ptr(page.at(0, size_of::<usize>()).cast()) }
}

impl AsFd for RingBuffer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.map.fd().as_fd()
    }
}
