//! Learns where a runtime keeps its data from the code that reads it, so that ugc needs no table
//! of offsets by version.

use std::collections::HashMap;

use anyhow::{Context, Result};
use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::{Code, argument};
use crate::value::Value;

/// A field that a function loads into a register.
#[derive(Clone, Debug)]
pub struct Load {
    /// The structure, where it is reached from a global or from the first argument.
    pub structure: Option<Value>,
    pub offset: i32,
}

impl Code {
    /// The fields that the function loads before its first `ret`, if it takes no branch.
    pub fn loads(&self) -> Vec<Load> {
        let mut known = HashMap::from([(Register::RDI, argument(0))]);
        let mut info = InstructionInfoFactory::new();
        let mut loads = Vec::new();
        for instruction in &self.instructions {
            let global = || Value::address(instruction.ip_rel_memory_address());
            let is_global = instruction.is_ip_rel_memory_operand();
            let to_register =
                instruction.op_count() == 2 && instruction.op0_kind() == OpKind::Register;
            let result = match (instruction.mnemonic(), instruction.op1_kind()) {
                (Mnemonic::Ret, _) => break,
                _ if !to_register || instruction.memory_index() != Register::None => None,
                (Mnemonic::Lea, _) if is_global => Some(global()),
                (Mnemonic::Mov, OpKind::Memory) if is_global => Some(global().load(0)),
                (Mnemonic::Mov, OpKind::Register) => {
                    known.get(&instruction.op1_register()).cloned()
                }
                (Mnemonic::Mov | Mnemonic::Movzx, OpKind::Memory) if !is_global => {
                    let structure = known.get(&instruction.memory_base()).cloned();
                    let offset = instruction.memory_displacement64() as i32;
                    loads.push(Load { structure: structure.clone(), offset });
                    structure.map(|structure| structure.load(offset))
                }
                _ => None,
            };

            if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
                known.clear();
            }
            for used in info.info(instruction).used_registers() {
                if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                    known.remove(&used.register().full_register());
                }
            }
            known.extend(result.map(|value| (instruction.op0_register(), value)));
        }
        loads
    }

    /// Which of the first two arguments the function uses as an `int` and not as a pointer.
    /// The compiler drops constant arguments from a clone, which moves the others.
    pub fn first_int_argument(&self) -> Option<usize> {
        let code = &self.instructions;
        let is_used_as_int = |argument: Register| {
            let first_use = code.iter().find_map(|instruction| {
                let mut info = InstructionInfoFactory::new();
                let accesses = info.info(instruction);
                let mut uses = accesses.used_registers().iter();
                uses.find(|used| used.register().full_register() == argument).copied()
            });
            first_use
                .is_some_and(|used| used.register().size() == 4 && used.access() == OpAccess::Read)
        };
        [Register::RDI, Register::RSI].into_iter().position(is_used_as_int)
    }

    /// The addresses that the function takes or reads. Code with a fixed address, which is not
    /// position-independent, has them as constants, so there every constant counts as one.
    pub fn referenced_addresses(&self, has_fixed_address: bool) -> Vec<u64> {
        let referenced = self.instructions.iter().filter_map(|instruction| {
            if instruction.is_ip_rel_memory_operand() {
                return Some(instruction.ip_rel_memory_address());
            }
            let constant = instruction.try_immediate(1).ok()?;
            (instruction.mnemonic() == Mnemonic::Mov && has_fixed_address).then_some(constant)
        });
        referenced.collect()
    }

    /// Every offset at which the function accesses a structure.
    pub fn displacements(&self) -> Vec<i32> {
        let code = &self.instructions;
        let accesses = code.iter().filter(|instruction| instruction.memory_base().is_gpr64());
        accesses.map(|instruction| instruction.memory_displacement64() as i32).collect()
    }

    /// The fields of its own object that a method passes to calls like `print(out, "name", field)`:
    /// the address of each name, and the offset of its field.
    pub fn named_fields(&self) -> Result<Vec<(u64, i32)>> {
        let code = &self.instructions;
        let is_call = |instruction: &Instruction| instruction.flow_control() == FlowControl::Call;
        let is_move = |instruction: &&Instruction| instruction.mnemonic() == Mnemonic::Mov;
        let prologue = code.iter().take_while(|instruction| !is_call(instruction));
        let this = prologue.filter(is_move).find(|copy| copy.op1_register() == Register::RDI);
        let this = this.context("it does not keep its object in a register")?.op0_register();

        let named_field = |block: &[Instruction]| {
            block.last().filter(|last| is_call(last))?;
            let last_write = |register| {
                block.iter().rfind(|other| other.op0_register().full_register() == register)
            };
            let name = last_write(Register::RSI).filter(|name| name.mnemonic() == Mnemonic::Lea)?;
            let field = last_write(Register::RDX).filter(is_move)?;
            let is_own_word = field.memory_base() == this
                && field.memory_index() == Register::None
                && field.memory_size().size() == 8;
            (is_own_word && name.is_ip_rel_memory_operand()).then_some(())?;
            Some((name.ip_rel_memory_address(), field.memory_displacement64() as i32))
        };
        let blocks = code.split_inclusive(|last| last.flow_control() != FlowControl::Next);
        Ok(blocks.filter_map(named_field).collect())
    }
}
