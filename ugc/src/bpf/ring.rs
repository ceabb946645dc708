//! Receives hits from the kernel.

use std::{
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use anyhow::{Context, Result};
use aya::maps::{Array, Map, MapData};
use bytemuck::Zeroable;
use ugc_common::{
    BLOCK_BYTES, Blocks, Cookie, LOSS_COUNTERS, RawHit, RawHitWith, TEXT_BYTES, TOTAL_LOSS,
};

use super::{
    ring_buffer::RingBuffer,
    walker::{DUMP_RECIPE, MAX_DUMP_BYTES},
};
use crate::{
    probe::{Hit, Mark, Site},
    sys::diagnostics,
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Ring {
    hits: RingBuffer,
    lost: Array<MapData, u64>,
    /// The CPU time that the targets have spent on taking samples.
    sampling_ns: u64,
}

/// A hit as it came from the kernel.
pub struct Delivery<'a> {
    pub raw: RawHit,
    /// The strings, or the blocks of memory, that the probe copied.
    pub contents: &'a [u8],
}

impl Ring {
    pub(super) fn new(hits: MapData, ring_bytes: u32, lost: MapData) -> Result<Self> {
        let longest = MAX_DUMP_BYTES.max(size_of::<RawHitWith<Blocks>>());
        Ok(Self {
            hits: RingBuffer::new(hits, ring_bytes, longest)
                .context("cannot map the ring buffer")?,
            lost: Map::Array(lost).try_into()?,
            sampling_ns: 0,
        })
    }

    /// Hands the oldest hit to `take`. Returns `None` if there is none, or it is still being
    /// written.
    pub fn next<T>(&mut self, take: impl FnOnce(&Delivery) -> T) -> Option<T> {
        self.hits.next(|bytes| {
            let (sent, contents) = bytes.split_at(bytes.len().min(size_of::<RawHit>()));
            let mut raw = RawHit::zeroed();
            bytemuck::bytes_of_mut(&mut raw)[..sent.len()].copy_from_slice(sent);
            self.sampling_ns += u64::from(raw.sample.cost_cpu);
            take(&Delivery { raw, contents })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.hits.is_empty()
    }

    /// How many hits have not fitted since the start.
    pub fn lost(&self) -> u64 {
        self.lost.get(&TOTAL_LOSS, 0).unwrap_or(0)
    }

    /// What [`Delivery::losses`] is now for a hit of `attachment`.
    pub fn losses_of(&self, attachment: u32) -> u32 {
        self.lost.get(&(attachment % LOSS_COUNTERS), 0).unwrap_or(0) as u32
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if self.sampling_ns > 0 && log::log_enabled!(log::Level::Info) {
            log::info!("all samples took {} ns", self.sampling_ns);
            // The trace has already waited for its other messages.
            diagnostics::flush(FLUSH_TIMEOUT);
        }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.hits.as_fd()
    }
}

impl Delivery<'_> {
    pub fn cookie(&self) -> Cookie {
        self.raw.cookie
    }

    pub fn time(&self) -> u64 {
        self.raw.time
    }

    /// The copied stack, if this is a stack dump and not a hit. The hit that it belongs to comes
    /// later, with the same stack pointer.
    pub fn dump(&self) -> Option<&[u8]> {
        (self.raw.cookie.recipe == DUMP_RECIPE).then_some(self.contents)
    }

    /// Rises whenever a hit of the same attachment is lost.
    pub fn losses(&self) -> u32 {
        self.raw.lost
    }

    /// Decodes the hit of `site`. `literal_at` gives the string at an address of the probed file.
    pub fn decode(
        &self,
        site: &Site,
        mut literal_at: impl FnMut(u64) -> Option<String>,
    ) -> Hit<'_> {
        let raw = &self.raw;
        let value = |i: usize| (raw.present >> i & 1 == 1).then_some(raw.values[i]);
        let contents = |i: usize, size: usize| {
            let was_followed = raw.present & raw.followed & 1 << i != 0;
            self.contents.get(i * size..(i + 1) * size).filter(|_| was_followed)
        };
        let text = |i: usize| {
            let address = value(i).filter(|_| i < site.reads.texts())?;
            match contents(i, TEXT_BYTES) {
                Some(text) => text.split(|&byte| byte == 0).next().map(String::from_utf8_lossy),
                // The kernel program takes no page faults, and a target need not have touched a
                // literal that it passes around.
                None => literal_at(site.address.wrapping_add(address)).map(Into::into),
            }
        };
        Hit {
            mark: Mark {
                time: raw.time,
                tid: raw.tid,
                sample: site.reads.sample.then_some(raw.sample),
            },
            stack_pointer: raw.stack_pointer,
            names: site.reads.names(),
            values: std::array::from_fn(value),
            texts: std::array::from_fn(text),
            blocks: std::array::from_fn(|i| contents(i, BLOCK_BYTES)),
            backtrace: None,
        }
    }
}
