//! Finds statements of a runtime's source in its code: a call, or an assignment to a global.
//! They say where to probe inside a function, and where a stripped build keeps its variables.

use std::collections::HashMap;

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landmark {
    /// `function()`
    Call { function: u64 },
    /// `to = from`, of 64 bits.
    Copy { from: u64, to: u64 },
    /// `to = value`, of 64 bits.
    Constant { value: u64, to: u64 },
    /// `&global`
    Address { of: u64 },
    /// `atomic_add(&total, n)`, of 64 bits.
    AtomicAdd { total: u64 },
    /// `atomic_add(&structure->field, n)`, of 64 bits.
    AtomicAddToField { offset: u64 },
}

/// What a register holds.
#[derive(Clone, Copy)]
enum Origin {
    ValueOf(u64),
    AddressOf(u64),
}

impl Code {
    /// The landmarks in this code, each with the address of the instruction that completes it.
    pub fn landmarks(&self) -> Vec<(u64, Landmark)> {
        let mut origins = HashMap::new();
        let mut info = InstructionInfoFactory::new();
        let mut found = Vec::new();
        for instruction in &self.instructions {
            for used in info.info(instruction).used_registers() {
                if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                    origins.remove(&used.register().full_register());
                }
            }
            if instruction.flow_control() != FlowControl::Next {
                origins.clear();
            }
            if instruction.is_call_near() {
                let function = instruction.near_branch_target();
                found.push((instruction.ip(), Landmark::Call { function }));
            }
            let addition = atomic_add(instruction, &origins);
            found.extend(addition.map(|landmark| (instruction.ip(), landmark)));
            if !instruction.is_ip_rel_memory_operand() {
                continue;
            }

            let global = instruction.ip_rel_memory_address();
            let writes = instruction.op0_kind() == OpKind::Memory;
            let landmark = match (instruction.mnemonic(), instruction.memory_size().size(), writes)
            {
                (Mnemonic::Mov, 8, false) => {
                    origins.insert(instruction.op0_register(), Origin::ValueOf(global));
                    None
                }
                (Mnemonic::Lea, ..) => {
                    origins.insert(instruction.op0_register(), Origin::AddressOf(global));
                    Some(Landmark::Address { of: global })
                }
                (Mnemonic::Mov, 8, true) if instruction.op1_kind() == OpKind::Immediate32to64 => {
                    Some(Landmark::Constant { value: instruction.immediate(1), to: global })
                }
                (Mnemonic::Mov, 8, true) => match origins.get(&instruction.op1_register()) {
                    Some(&Origin::ValueOf(from)) => Some(Landmark::Copy { from, to: global }),
                    _ => None,
                },
                _ => None,
            };
            found.extend(landmark.map(|landmark| (instruction.ip(), landmark)));
        }
        found
    }
}

fn atomic_add(instruction: &Instruction, origins: &HashMap<Register, Origin>) -> Option<Landmark> {
    let is_one = instruction.has_lock_prefix()
        && matches!(instruction.mnemonic(), Mnemonic::Xadd | Mnemonic::Add)
        && instruction.memory_size().size() == 8
        && instruction.memory_index() == Register::None;
    let offset = instruction.memory_displacement64();
    is_one.then(|| match origins.get(&instruction.memory_base()) {
        _ if instruction.is_ip_rel_memory_operand() => {
            Landmark::AtomicAdd { total: instruction.ip_rel_memory_address() }
        }
        Some(Origin::AddressOf(base)) => Landmark::AtomicAdd { total: base.wrapping_add(offset) },
        _ => Landmark::AtomicAddToField { offset },
    })
}

#[cfg(test)]
mod tests {
    use super::{Landmark::*, *};

    /// `lea 0x100(%rip), %rdx`, which at address 0 takes the address 0x107.
    const TAKE_ADDRESS: &[u8] = &[0x48, 0x8d, 0x15, 0, 1, 0, 0];
    /// `lock xadd %rcx, 8(%rdx)`
    const ADD: &[u8] = &[0xf0, 0x48, 0x0f, 0xc1, 0x4a, 8];

    fn after_taking_an_address(instructions: &[&[u8]]) -> Vec<Landmark> {
        let code = Code::decode(&[TAKE_ADDRESS, &instructions.concat()].concat(), 0).unwrap();
        let landmarks: Vec<_> = code.landmarks().into_iter().map(|(_, found)| found).collect();
        assert_eq!(landmarks[0], Address { of: 0x107 });
        landmarks[1..].to_vec()
    }

    #[test]
    fn an_atomic_add_is_to_a_global_only_while_a_register_holds_its_address() {
        assert_eq!(after_taking_an_address(&[ADD]), [AtomicAdd { total: 0x10f }]);
        let (clear_rdx, jump) = (&[0x31, 0xd2][..], &[0xeb, 0][..]);
        for between in [clear_rdx, jump] {
            assert_eq!(after_taking_an_address(&[between, ADD]), [AtomicAddToField { offset: 8 }]);
        }
    }

    #[test]
    fn a_narrow_or_unlocked_add_and_a_stored_address_are_no_landmarks() {
        let (narrow, unlocked) = (&[0xf0, 0x0f, 0xc1, 0x4a, 8][..], &ADD[1..]);
        let store_rdx = &[0x48, 0x89, 0x15, 0, 2, 0, 0][..];
        assert_eq!(after_taking_an_address(&[narrow, unlocked, store_rdx]), []);
    }
}
