//! The bounds and frames of functions, from the unwind tables that even a stripped file keeps.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    RegisterRule, UnwindContext, UnwindSection, UnwindTableRow, Vendor,
};

use super::{Elf, Machine};

/// Bounds the memory that a hostile file can cost.
const MAX_ROWS: usize = 1 << 16;

type Entry<'a> = FrameDescriptionEntry<EndianSlice<'a, LittleEndian>>;

/// A function's frame, for as long as it runs some stretch of its code.
pub struct Frame {
    /// The stack pointer before the call, which DWARF calls the CFA: the DWARF number of a
    /// register, and an offset from that.
    pub top: (u16, i64),
    /// How far from there the return address is, if it is on the stack.
    pub return_slot: Option<i64>,
}

impl Frame {
    fn of(row: &UnwindTableRow<usize>, entry: &Entry) -> Option<Self> {
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let return_slot = match row.register(entry.cie().return_address_register()) {
            Some(RegisterRule::Offset(from_top)) => Some(from_top),
            _ => None,
        };
        Some(Self { top: (register.0, offset), return_slot })
    }
}

pub struct UnwindTable {
    /// `.eh_frame_hdr`. A static program has none, so its table is searched linearly.
    index: Option<Vec<u8>>,
    frames: Vec<u8>,
    bases: BaseAddresses,
    machine: Machine,
}

impl UnwindTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (index, frames) = (elf.section(".eh_frame_hdr"), elf.section(".eh_frame")?);
        let bases = BaseAddresses::default().set_eh_frame(frames.address);
        Some(Self {
            machine: elf.machine(),
            index: index.and_then(|index| elf.contents(index)),
            frames: elf.contents(frames)?,
            bases: bases.set_eh_frame_hdr(index.map_or(0, |index| index.address)),
        })
    }

    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    /// The frame at the instruction at `address`.
    pub fn frame(&self, address: u64) -> Option<Frame> {
        let (entry, section, mut context) =
            (self.entry(address)?, self.frames(), UnwindContext::new());
        let row = entry.unwind_info_for_address(&section, &self.bases, &mut context, address);
        Frame::of(row.ok()?, &entry)
    }

    /// Every state of the frame of the function that holds `address`.
    pub fn frames_around(&self, address: u64) -> Option<Vec<Frame>> {
        let (entry, section, mut context) =
            (self.entry(address)?, self.frames(), UnwindContext::new());
        let mut rows = entry.rows(&section, &self.bases, &mut context).ok()?;
        let mut frames = Vec::new();
        while let Some(row) = rows.next_row().ok()?.filter(|_| frames.len() < MAX_ROWS) {
            frames.extend(Frame::of(row, &entry));
        }
        Some(frames)
    }

    fn frames(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        let mut frames = EhFrame::new(&self.frames, LittleEndian);
        frames.set_address_size(self.machine.word_bytes());
        if self.machine == Machine::Arm64 {
            // Its tables also say where the return address is signed.
            frames.set_vendor(Vendor::AArch64);
        }
        frames
    }

    fn entry(&self, address: u64) -> Option<Entry<'_>> {
        let (frames, get_cie) = (self.frames(), EhFrame::cie_from_offset);
        let Some(index) = &self.index else {
            return frames.fde_for_address(&self.bases, address, get_cie).ok();
        };
        let index = EhFrameHdr::new(index, LittleEndian);
        let index = index.parse(&self.bases, self.machine.word_bytes()).ok()?;
        index.table()?.fde_for_address(&frames, &self.bases, address, get_cie).ok()
    }
}
