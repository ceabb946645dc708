//! Works out what a small pure function returns, such as a `switch` that names an enum's values.
//! That gives the runtime's own words for this very build. The code is interpreted, never run.

use std::collections::HashMap;

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode_first;

const MAX_STEPS: usize = 64;

/// The code and the constant data of a file, by address.
pub trait Memory {
    /// The bytes from `address` on, enough for any one instruction.
    fn instruction_at(&self, address: u64) -> Vec<u8>;
    /// The word at `address`, as it will be once the file is relocated.
    fn pointer_at(&self, address: u64) -> Option<u64>;
    fn u32_at(&self, address: u64) -> Option<u32>;
}

/// The result of the function at `address`, or `None` if it does anything but choose a constant.
pub fn evaluate(memory: &dyn Memory, address: u64, argument: u64) -> Option<u64> {
    let registers = HashMap::from([(Register::RDI, argument)]);
    let mut machine = Machine { memory, registers, compared: None };
    let mut next = address;
    for _ in 0..MAX_STEPS {
        let instruction = decode_first(&memory.instruction_at(next), next)?;
        next = match instruction.flow_control() {
            FlowControl::Return => return machine.register(Register::RAX),
            FlowControl::UnconditionalBranch => instruction.near_branch_target(),
            FlowControl::IndirectBranch => machine.operand(&instruction, 0)?,
            FlowControl::ConditionalBranch if machine.holds(instruction.condition_code())? => {
                instruction.near_branch_target()
            }
            FlowControl::ConditionalBranch => instruction.next_ip(),
            _ => machine.execute(&instruction).map(|()| instruction.next_ip())?,
        };
    }
    None
}

struct Machine<'a> {
    memory: &'a dyn Memory,
    /// The registers whose values are known.
    registers: HashMap<Register, u64>,
    /// The operands of the `cmp` that last set the flags.
    compared: Option<(u64, u64)>,
}

impl Machine<'_> {
    fn execute(&mut self, instruction: &Instruction) -> Option<()> {
        let (first, second) = (self.operand(instruction, 0), self.operand(instruction, 1));
        if instruction.rflags_modified() != 0 {
            self.compared = None;
        }
        let destination = instruction.op0_register();
        let result = match instruction.mnemonic() {
            Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Push => return Some(()),
            Mnemonic::Cmp => {
                self.compared = first.zip(second);
                return Some(());
            }
            Mnemonic::Pop => None,
            Mnemonic::Mov | Mnemonic::Movzx => second,
            Mnemonic::Movsxd => second.map(|value| value as i32 as u64),
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => first.zip(second).map(|(a, b)| a.wrapping_add(b)),
            Mnemonic::Sub => first.zip(second).map(|(a, b)| a.wrapping_sub(b)),
            Mnemonic::Xor if destination == instruction.op1_register() => Some(0),
            _ => return None,
        };
        // Writing less than 4 bytes would keep the rest of the register.
        if !destination.is_gpr32() && !destination.is_gpr64() {
            return None;
        }
        match result {
            Some(value) => {
                self.registers.insert(destination.full_register(), cut(value, destination))
            }
            None => self.registers.remove(&destination.full_register()),
        };
        Some(())
    }

    fn holds(&self, condition: ConditionCode) -> Option<bool> {
        let (left, right) = self.compared?;
        Some(match condition {
            ConditionCode::e => left == right,
            ConditionCode::ne => left != right,
            ConditionCode::a => left > right,
            ConditionCode::ae => left >= right,
            ConditionCode::b => left < right,
            ConditionCode::be => left <= right,
            _ => return None,
        })
    }

    fn register(&self, register: Register) -> Option<u64> {
        self.registers.get(&register.full_register()).map(|&value| cut(value, register))
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
        instruction.virtual_address(operand as u32, 0, |register, _, _| match register {
            Register::DS | Register::SS => Some(0),
            _ => self.register(register),
        })
    }

    fn operand(&self, instruction: &Instruction, n: u32) -> Option<u64> {
        match instruction.op_kinds().nth(n as usize)? {
            OpKind::Register => self.register(instruction.op_register(n)),
            OpKind::Memory => match instruction.memory_size().size() {
                8 => self.memory.pointer_at(self.address(instruction)?),
                4 => self.memory.u32_at(self.address(instruction)?).map(u64::from),
                _ => None,
            },
            _ => instruction.try_immediate(n).ok(),
        }
    }
}

fn cut(value: u64, register: Register) -> u64 {
    value & (u64::MAX >> (64 - 8 * register.size().clamp(1, 8)))
}
