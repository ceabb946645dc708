//! Receives hits from the kernel.

use std::{
    mem::offset_of,
    os::fd::{AsFd, BorrowedFd},
};

use anyhow::Result;
use aya::maps::{Array, Map, MapData, RingBuf};
use bytemuck::Zeroable;
use ugc_common::{BLOCK_BYTES, Cookie, LOSS_COUNTERS, RawBlockHit, RawHit, TOTAL_LOSS};

use crate::{
    binary::Elf,
    hit::{Hit, Mark},
    runtime::Site,
};

pub struct Ring {
    hits: RingBuf<MapData>,
    lost: Array<MapData, u64>,
}

/// A hit as it came from the kernel.
pub struct Delivery<'a> {
    raw: RawHit,
    blocks: &'a [u8],
}

impl Ring {
    pub(super) fn new(hits: MapData, lost: MapData) -> Result<Self> {
        Ok(Self { hits: Map::RingBuf(hits).try_into()?, lost: Map::Array(lost).try_into()? })
    }

    /// Hands the oldest hit to `take`. Returns `None` if there is none.
    pub fn next<T>(&mut self, take: impl FnOnce(&Delivery) -> T) -> Option<T> {
        let bytes = self.hits.next()?;
        let (sent, blocks) = bytes.split_at(bytes.len().min(offset_of!(RawBlockHit, blocks)));
        let mut raw = RawHit::zeroed();
        bytemuck::bytes_of_mut(&mut raw)[..sent.len()].copy_from_slice(sent);
        Some(take(&Delivery { raw, blocks }))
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

    /// Rises whenever a hit of the same attachment is lost.
    pub fn losses(&self) -> u32 {
        self.raw.lost
    }

    /// Decodes the hit of `site`, which lies in `file`.
    pub fn decode(&self, site: &Site, file: Option<&Elf>) -> Hit<'_> {
        let raw = &self.raw;
        let value = |i: usize| (raw.present >> i & 1 == 1).then_some(raw.values[i]);
        let was_followed = |i: usize| value(i).is_some() && raw.followed >> i & 1 == 1;
        let text = |i: usize| {
            if was_followed(i) {
                return raw.texts[i].split(|&byte| byte == 0).next().map(String::from_utf8_lossy);
            }
            // The kernel program takes no page faults, and a target need not have touched a
            // literal that it passes around.
            let distance = value(i).filter(|_| i < site.capture.texts)?;
            file?.literal_at(site.address.wrapping_add(distance)).map(Into::into)
        };
        let block = |i: usize| self.blocks.chunks(BLOCK_BYTES).nth(i).filter(|_| was_followed(i));
        Hit {
            mark: Mark {
                time: raw.time,
                tid: raw.tid,
                sample: site.capture.sample.then_some(raw.sample),
            },
            stack_pointer: raw.stack_pointer,
            values: std::array::from_fn(value),
            texts: std::array::from_fn(text),
            blocks: std::array::from_fn(block),
        }
    }
}
