//! Recognises the instructions that set and clear one bit of a C bit-field.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::Code;

/// The opcode of `or` and of `and`, for a byte in memory and a constant.
const BYTE_ARITHMETIC: u8 = 0x80;

/// The bit `mask`, in the byte at `offset` of some structure.
#[derive(Clone, Copy)]
pub struct FlagBit {
    pub offset: i8,
    pub mask: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlagChange {
    Raise,
    Lower,
}

impl FlagBit {
    /// The positions in `bytes` that look like part of an instruction that raises this flag. Only
    /// decoding the function around one tells whether it is.
    pub fn possible_raises(self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        // Such an instruction ends with the offset and the mask.
        let ending = [self.offset as u8, self.mask];
        let endings = memchr::memmem::find_iter(bytes, &ending).into_owned();
        endings.filter(|&at| bytes[at.saturating_sub(3)..at].contains(&BYTE_ARITHMETIC))
    }

    fn change_by(self, instruction: &Instruction) -> Option<FlagChange> {
        let is_on_its_byte = instruction.op0_kind() == OpKind::Memory
            && instruction.op1_kind() == OpKind::Immediate8
            && instruction.memory_displacement64() == self.offset as u64;
        match instruction.mnemonic() {
            _ if !is_on_its_byte => None,
            Mnemonic::Or if instruction.immediate8() == self.mask => Some(FlagChange::Raise),
            Mnemonic::And if instruction.immediate8() == !self.mask => Some(FlagChange::Lower),
            _ => None,
        }
    }
}

impl Code {
    /// The mask of the bit that this code, the accessor of a flag, extracts from its byte.
    pub fn extracted_bit(&self) -> Option<u8> {
        let mut shifts = self.instructions.iter().filter(|it| it.mnemonic() == Mnemonic::Shr);
        let (Some(shift), None) = (shifts.next(), shifts.next()) else { return None };
        1u8.checked_shl(shift.try_immediate(1).ok()?.try_into().ok()?)
    }

    /// The instructions that change `flag`, by their addresses.
    pub fn flag_changes(&self, flag: FlagBit) -> Vec<(u64, FlagChange)> {
        let change =
            |instruction: &Instruction| Some((instruction.ip(), flag.change_by(instruction)?));
        self.instructions.iter().filter_map(change).collect()
    }
}
