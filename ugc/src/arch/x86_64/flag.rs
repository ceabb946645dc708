//! Recognises the instructions that set and clear one bit of a C bit-field.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind};

use super::{Code, track::overwritten};

/// The opcode of `or` and of `and`, for a byte in memory and a constant.
const BYTE_ARITHMETIC: u8 = 0x80;
/// The same for a register, and the opcode that stores a register's lowest byte.
const REGISTER_ARITHMETIC: u8 = 0x83;
const BYTE_STORE: u8 = 0x88;
/// A compiler may put a few other instructions between those two.
const MAX_BYTES_TO_STORE: usize = 12;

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
                [.., REGISTER_ARITHMETIC, _] => {
                    after.iter().take(MAX_BYTES_TO_STORE).any(|&it| it == BYTE_STORE)
                }
                _ => false,
            }
        })
    }

    /// How the last instruction of `code` changes the flag: in memory, or by storing a register
    /// that was changed before. A compiler does that where it has just tested the flag.
    fn change_by(self, code: &[Instruction]) -> Option<FlagChange> {
        let (last, earlier) = code.split_last()?;
        let is_on_its_byte = last.op0_kind() == OpKind::Memory
            && last.memory_size().size() == 1
            && last.memory_displacement64() == self.offset as u64;
        let arithmetic = match last.mnemonic() {
            _ if !is_on_its_byte => return None,
            Mnemonic::Mov => {
                let (stored, mut info) =
                    (last.op1_register().full_register(), InstructionInfoFactory::new());
                (earlier.iter().rev().take_while(|it| it.flow_control() == FlowControl::Next))
                    .find(|it| overwritten(it, stored, &mut info))?
            }
            _ => last,
        };
        match (arithmetic.mnemonic(), arithmetic.try_immediate(1).ok()? as u8) {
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
        let code = &self.instructions;
        let change = |n: usize| Some((code[n].ip(), flag.change_by(&code[..=n])?));
        (0..code.len()).filter_map(change).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_raised_in_memory_or_through_a_register() {
        let instructions: [&[u8]; 7] = [
            &[0x80, 0x4b, 0x10, 0x20], // or byte [rbx+0x10], 0x20
            &[0x80, 0x63, 0x10, 0xdf], // and byte [rbx+0x10], 0xdf
            &[0x83, 0xc8, 0x20],       // or eax, 0x20
            &[0x48, 0x89, 0xdf],       // mov rdi, rbx
            &[0x88, 0x43, 0x10],       // mov [rbx+0x10], al
            &[0x83, 0xc8, 0x20],       // or eax, 0x20
            &[0x88, 0x53, 0x10],       // mov [rbx+0x10], dl
        ];
        let (bytes, flag) = (instructions.concat(), FlagBit { offset: 0x10, mask: 0x20 });
        let expected = [(0, FlagChange::Raise), (4, FlagChange::Lower), (14, FlagChange::Raise)];
        assert_eq!(Code::decode(&bytes, 0).unwrap().flag_changes(flag), expected);
        assert_eq!(Vec::from_iter(flag.possible_raises(&bytes)), [3, 10, 19]);
    }
}
