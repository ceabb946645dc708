//! The bounds of functions, from the unwind tables that even a stripped file keeps.

use std::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};

use super::Elf;

pub struct UnwindTable {
    index: Vec<u8>,
    frames: Vec<u8>,
    bases: BaseAddresses,
}

impl UnwindTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (index, frames) = (elf.section(".eh_frame_hdr")?, elf.section(".eh_frame")?);
        let bases = BaseAddresses::default();
        Some(Self {
            index: elf.contents(index)?,
            frames: elf.contents(frames)?,
            bases: bases.set_eh_frame_hdr(index.address).set_eh_frame(frames.address),
        })
    }

    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        let index = EhFrameHdr::new(&self.index, LittleEndian).parse(&self.bases, 8).ok()?;
        let frames = EhFrame::new(&self.frames, LittleEndian);
        let table = index.table()?;
        let entry = table.fde_for_address(&frames, &self.bases, address, EhFrame::cie_from_offset);
        entry.ok().map(|entry| entry.initial_address()..entry.end_address())
    }
}
