//! Finds where a function adds to a global counter of 32 bits, however the compiler reaches that.

use std::collections::HashMap;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::{Code, track::overwritten};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addition {
    /// `counter += 1`
    OneTo(u64),
    /// `total += n`
    SomeTo(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    Address(u64),
    Contents(u64),
    Successor(u64),
}

/// What registers hold before an instruction, on every path that leads to it.
#[derive(Clone, Default, PartialEq, Eq)]
struct Registers(HashMap<Register, Held>);

impl Code {
    /// The additions, each with the address of the instruction that writes its result.
    pub fn additions(&self) -> Vec<(u64, Addition)> {
        let (registers, unknown) = (self.registers(), Registers::default());
        let addition = |it: &Instruction| {
            Some((it.ip(), registers.get(&it.ip()).unwrap_or(&unknown).addition_by(it)?))
        };
        self.instructions.iter().filter_map(addition).collect()
    }

    /// Follows every path from the entry until nothing changes. Knowledge only ever shrinks, so
    /// this ends.
    fn registers(&self) -> HashMap<u64, Registers> {
        let steps = self.instructions.iter().zip(self.successors());
        let steps: HashMap<_, _> =
            steps.map(|(it, (address, next))| (address, (it, next))).collect();
        let mut pending = Vec::from_iter(self.instructions.first().map(Instruction::ip));
        let mut before = HashMap::from_iter(pending.iter().map(|&at| (at, Registers::default())));
        let mut info = InstructionInfoFactory::new();
        while let Some(address) = pending.pop() {
            let Some((instruction, successors)) = steps.get(&address) else { continue };
            let after = before[&address].after(instruction, &mut info);
            for &next in successors.iter().flatten() {
                let agreed = before.get(&next).unwrap_or(&after).shared_with(&after);
                if before.insert(next, agreed.clone()) != Some(agreed) {
                    pending.push(next);
                }
            }
        }
        before
    }
}

impl Registers {
    fn get(&self, register: Register) -> Option<Held> {
        self.0.get(&register.full_register()).copied()
    }

    fn shared_with(&self, other: &Self) -> Self {
        let agreed = self.0.iter().filter(|(register, held)| other.0.get(register) == Some(held));
        Self(agreed.map(|(&register, &held)| (register, held)).collect())
    }

    /// The global that the memory operand of `instruction` stands for.
    fn global_in(&self, instruction: &Instruction) -> Option<u64> {
        match self.get(instruction.memory_base()) {
            _ if instruction.is_ip_rel_memory_operand() => {
                Some(instruction.ip_rel_memory_address())
            }
            Some(Held::Address(base)) if instruction.memory_index() == Register::None => {
                Some(base.wrapping_add(instruction.memory_displacement64()))
            }
            _ => None,
        }
    }

    fn after(&self, instruction: &Instruction, info: &mut InstructionInfoFactory) -> Self {
        let destination = instruction.op0_register();
        let result = match (instruction.mnemonic(), self.get(destination)) {
            (Mnemonic::Lea, _) => self.global_in(instruction).map(Held::Address),
            (Mnemonic::Mov, _) if destination.is_gpr32() => {
                self.global_in(instruction).map(Held::Contents)
            }
            (_, Some(Held::Contents(global))) if adds_one(instruction) => {
                Some(Held::Successor(global))
            }
            _ => None,
        };
        let mut after = self.clone();
        after.0.retain(|&register, _| !overwritten(instruction, register, info));
        after.0.extend(result.map(|held| (destination.full_register(), held)));
        after
    }

    fn addition_by(&self, instruction: &Instruction) -> Option<Addition> {
        let writes =
            instruction.op0_kind() == OpKind::Memory && instruction.memory_size().size() == 4;
        let global = self.global_in(instruction).filter(|_| writes)?;
        let stores_successor =
            self.get(instruction.op1_register()) == Some(Held::Successor(global));
        match instruction.mnemonic() {
            _ if adds_one(instruction) => Some(Addition::OneTo(global)),
            Mnemonic::Mov if stores_successor => Some(Addition::OneTo(global)),
            Mnemonic::Add => Some(Addition::SomeTo(global)),
            _ => None,
        }
    }
}

fn adds_one(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Inc
        || (instruction.mnemonic() == Mnemonic::Add
            && instruction.try_immediate(1).is_ok_and(|n| n == 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `lea 0x100(%rip), %rbx`, which at address 0 takes the address 0x107.
    const TAKE_ADDRESS: &[u8] = &[0x48, 0x8d, 0x1d, 0, 1, 0, 0];
    /// `addl $1, 8(%rbx)`
    const INCREMENT: &[u8] = &[0x83, 0x43, 8, 1];

    fn additions(instructions: &[&[u8]]) -> Vec<Addition> {
        let code = Code::decode(&instructions.concat(), 0).unwrap();
        code.additions().into_iter().map(|(_, addition)| addition).collect()
    }

    #[test]
    fn a_register_counts_only_if_it_holds_the_address_on_every_path() {
        let (call, skip_next, clear_rbx) =
            (&[0xe8, 0, 9, 0, 0][..], &[0x74, 2][..], &[0x31, 0xdb][..]);
        assert_eq!(additions(&[TAKE_ADDRESS, call, INCREMENT]), [Addition::OneTo(0x10f)]);
        assert_eq!(additions(&[TAKE_ADDRESS, skip_next, clear_rbx, INCREMENT]), []);
    }

    #[test]
    fn a_counter_may_be_raised_in_a_register() {
        let (load, inc) = (&[0x8b, 0x43, 8][..], &[0xff, 0xc0][..]);
        let (store, store_elsewhere) = (&[0x89, 0x43, 8][..], &[0x89, 0x43, 12][..]);
        assert_eq!(additions(&[TAKE_ADDRESS, load, inc, store]), [Addition::OneTo(0x10f)]);
        assert_eq!(additions(&[TAKE_ADDRESS, load, store, inc, store_elsewhere]), []);
    }
}
