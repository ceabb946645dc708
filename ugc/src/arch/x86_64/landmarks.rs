//! Finds statements of a runtime's source in its code: a call, or an assignment to a global.
//! They say where to probe inside a function, and where a stripped build keeps its variables.

use std::collections::HashMap;

use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landmark {
    /// `function()`
    Call { function: u64 },
    /// `to = from`, of 64 bits.
    Copy { from: u64, to: u64 },
    /// `counter += 1`, of 32 bits.
    Increment { counter: u64 },
    /// `total += n`, of 32 bits.
    Add { total: u64 },
}

impl Code {
    /// The landmarks in this code, each with the address of the instruction that completes it.
    pub fn landmarks(&self) -> Vec<(u64, Landmark)> {
        // The global that each register was loaded from.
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
            if !instruction.is_ip_rel_memory_operand() {
                continue;
            }

            let global = instruction.ip_rel_memory_address();
            let writes = instruction.op0_kind() == OpKind::Memory;
            let landmark = match (instruction.mnemonic(), instruction.memory_size().size(), writes)
            {
                (Mnemonic::Mov, 8, false) => {
                    origins.insert(instruction.op0_register(), global);
                    None
                }
                (Mnemonic::Mov, 8, true) => {
                    let origin = origins.get(&instruction.op1_register());
                    origin.map(|&from| Landmark::Copy { from, to: global })
                }
                (Mnemonic::Inc, 4, true) => Some(Landmark::Increment { counter: global }),
                (Mnemonic::Add, 4, true) => match instruction.try_immediate(1) {
                    Ok(1) => Some(Landmark::Increment { counter: global }),
                    _ => Some(Landmark::Add { total: global }),
                },
                _ => None,
            };
            found.extend(landmark.map(|landmark| (instruction.ip(), landmark)));
        }
        found
    }
}
