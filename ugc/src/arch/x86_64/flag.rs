//! Recognises the instructions that set and clear one bit of a C bit-field.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::Code;

/// The opcode of `or` and of `and`, for a byte in memory and a constant.
const BYTE_ARITHMETIC: u8 = 0x80;
/// The same for a register, and the opcode that stores a register's lowest byte.
const REGISTER_ARITHMETIC: u8 = 0x83;
const BYTE_STORE: u8 = 0x88;

/// The bit `mask`, in the byte at `offset` of some structure.
#[derive(Clone, Copy)]
pub struct FlagBit {
    pub offset: i8,
    pub mask: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagChange {
    Raise,
    Lower,
}

impl FlagBit {
    /// The positions in `bytes` that look like part of an instruction that raises this flag. Only
    /// decoding the function around one tells whether it is.
    pub fn possible_raises(self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(self.mask, bytes).filter(move |&at| {
            let (before, after) = (&bytes[at.saturating_sub(4)..at], &bytes[at + 1..]);
            match before {
                [opcode @ .., offset] if *offset == self.offset as u8 => {
                    opcode.contains(&BYTE_ARITHMETIC)
                }
                [.., REGISTER_ARITHMETIC, _] => after.iter().take(2).any(|&it| it == BYTE_STORE),
                _ => false,
            }
        })
    }

    /// How `instruction` changes the flag: in memory, or by storing the register that `previous`
    /// has changed. A compiler does that where it has just tested the flag.
    fn change_by(self, previous: &Instruction, instruction: &Instruction) -> Option<FlagChange> {
        let is_on_its_byte = instruction.op0_kind() == OpKind::Memory
            && instruction.memory_size().size() == 1
            && instruction.memory_displacement64() == self.offset as u64;
        let stores_result = instruction.mnemonic() == Mnemonic::Mov
            && instruction.op1_kind() == OpKind::Register
            && instruction.op1_register().full_register()
                == previous.op0_register().full_register();
        let arithmetic = if stores_result { previous } else { instruction };
        match (arithmetic.mnemonic(), arithmetic.try_immediate(1).ok()? as u8) {
            _ if !is_on_its_byte => None,
            (Mnemonic::Or, mask) if mask == self.mask => Some(FlagChange::Raise),
            (Mnemonic::And, mask) if mask == !self.mask => Some(FlagChange::Lower),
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
        let pairs = self.instructions.array_windows();
        pairs.filter_map(|[previous, it]| Some((it.ip(), flag.change_by(previous, it)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_raised_in_memory_or_through_a_register() {
        let instructions: [&[u8]; 7] = [
            &[0x90],
            &[0x80, 0x4b, 0x10, 0x20], // or byte [rbx+0x10], 0x20
            &[0x80, 0x63, 0x10, 0xdf], // and byte [rbx+0x10], 0xdf
            &[0x83, 0xc8, 0x20],       // or eax, 0x20
            &[0x88, 0x43, 0x10],       // mov [rbx+0x10], al
            &[0x83, 0xc8, 0x20],       // or eax, 0x20
            &[0x88, 0x53, 0x10],       // mov [rbx+0x10], dl
        ];
        let (bytes, flag) = (instructions.concat(), FlagBit { offset: 0x10, mask: 0x20 });
        let expected = [(1, FlagChange::Raise), (5, FlagChange::Lower), (12, FlagChange::Raise)];
        assert_eq!(Code::decode(&bytes, 0).unwrap().flag_changes(flag), expected);
        assert_eq!(Vec::from_iter(flag.possible_raises(&bytes)), [4, 11, 17]);
    }
}
