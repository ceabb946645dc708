//! The bounds and frames of functions, from the unwind tables that even a stripped file keeps.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    RegisterRule, UnwindContext, UnwindSection,
};

use super::Elf;

pub struct UnwindTable {
    /// A static program has none, and is searched from its first entry on.
    index: Option<Vec<u8>>,
    frames: Vec<u8>,
    bases: BaseAddresses,
}

impl UnwindTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (index, frames) = (elf.section(".eh_frame_hdr"), elf.section(".eh_frame")?);
        let bases = BaseAddresses::default().set_eh_frame(frames.address);
        Some(Self {
            index: index.and_then(|index| elf.contents(index)),
            frames: elf.contents(frames)?,
            bases: bases.set_eh_frame_hdr(index.map_or(0, |index| index.address)),
        })
    }

    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    /// Where the return address is at the instruction at `address`: the DWARF number of a register,
    /// and an offset from that.
    pub fn return_slot(&self, address: u64) -> Option<(u16, i64)> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let rules = entry
            .unwind_info_for_address(&self.frames(), &self.bases, &mut context, address)
            .ok()?;
        match (rules.cfa(), rules.register(entry.cie().return_address_register())?) {
            (
                &CfaRule::RegisterAndOffset { register, offset },
                RegisterRule::Offset(from_frame),
            ) => Some((register.0, offset.wrapping_add(from_frame))),
            _ => None,
        }
    }

    fn frames(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        EhFrame::new(&self.frames, LittleEndian)
    }

    fn entry(&self, address: u64) -> Option<FrameDescriptionEntry<EndianSlice<'_, LittleEndian>>> {
        let (frames, get_cie) = (self.frames(), EhFrame::cie_from_offset);
        let Some(index) = &self.index else {
            return frames.fde_for_address(&self.bases, address, get_cie).ok();
        };
        let index = EhFrameHdr::new(index, LittleEndian).parse(&self.bases, 8).ok()?;
        index.table()?.fde_for_address(&frames, &self.bases, address, get_cie).ok()
    }
}
