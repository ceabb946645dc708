//! Follows values through registers, to learn where a runtime keeps its data from the code that
//! reads and writes it. That spares ugc a table of offsets for each version.

use std::collections::HashMap;

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
    UsedRegister,
};

use super::{Code, argument};
use crate::value::Value;

pub(super) const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
const KEPT_BY_CALLS: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];
/// No probe could follow more pointers than this.
const MAX_LOADS: usize = 8;

/// A field that a function loads into a register.
#[derive(Clone, Debug)]
pub struct Load {
    /// The structure, where it is reached from a global or from an argument.
    pub structure: Option<Value>,
    pub offset: i32,
}

/// A known value that a function stores in a field.
#[derive(Clone, Debug)]
pub struct Store {
    pub value: Value,
    pub offset: i32,
}

impl Code {
    /// The fields that the function loads before its first `ret`, if it takes no branch.
    pub fn loads(&self) -> Vec<Load> {
        self.run_straight().loads
    }

    /// The offset of each word that the function loads on any path, but from its stack. For a
    /// global, that is its address.
    pub fn offsets_read(&self) -> Vec<u64> {
        let reads = self.instructions.iter().filter(|it| {
            (it.mnemonic(), it.op1_kind(), it.memory_size().size())
                == (Mnemonic::Mov, OpKind::Memory, 8)
                && it.memory_base() != Register::RSP
        });
        reads.map(Instruction::memory_displacement64).collect()
    }

    /// How far above its stack pointer the function puts its frame pointer, if it does so by a sum.
    pub fn frame_offset(&self) -> Option<i64> {
        let sets_it = |it: &&Instruction| {
            (it.mnemonic(), it.op0_register(), it.memory_base())
                == (Mnemonic::Lea, Register::RBP, Register::RSP)
        };
        Some(self.instructions.iter().find(sets_it)?.memory_displacement64() as i64)
    }

    /// As [`Self::loads`], for the stores.
    pub fn stores(&self) -> Vec<Store> {
        self.run_straight().stores
    }

    fn run_straight(&self) -> Tracker {
        let known = ARGUMENTS.into_iter().enumerate().map(|(n, register)| (register, argument(n)));
        let mut tracker = Tracker { known: known.collect(), ..Tracker::default() };
        let mut info = InstructionInfoFactory::new();
        for instruction in self.instructions.iter().take_while(|it| it.mnemonic() != Mnemonic::Ret)
        {
            tracker.step(instruction, &mut info);
        }
        tracker
    }

    /// Argument `n` of each call of `callee`, where the instructions just before the call tell it.
    pub fn arguments_of_calls(&self, callee: u64, n: usize) -> Vec<Option<Value>> {
        let joins: Vec<u64> = self.jumps().map(|(_, target)| target).collect();
        let (mut tracker, mut info) = (Tracker::default(), InstructionInfoFactory::new());
        let mut found = Vec::new();
        for instruction in &self.instructions {
            if joins.contains(&instruction.ip()) {
                tracker.known.clear();
            }
            if instruction.near_branch_target() == callee {
                found.push(ARGUMENTS.get(n).and_then(|at| tracker.known.get(at)).cloned());
            }
            tracker.step(instruction, &mut info);
        }
        found
    }
}

/// Whether `register` may hold something else after `instruction`.
pub(super) fn overwritten(
    instruction: &Instruction,
    register: Register,
    info: &mut InstructionInfoFactory,
) -> bool {
    let is_call =
        matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
    let writes_it = |used: &UsedRegister| {
        used.register().full_register() == register
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    };
    (is_call && !KEPT_BY_CALLS.contains(&register))
        || info.info(instruction).used_registers().iter().any(writes_it)
}

#[derive(Default)]
struct Tracker {
    /// For a vector register, this is its lowest word.
    known: HashMap<Register, Value>,
    /// The second words of vector registers, by which a compiler may store two fields at once.
    second_words: HashMap<Register, Value>,
    loads: Vec<Load>,
    stores: Vec<Store>,
}

impl Tracker {
    fn step(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let is_plain = instruction.op_count() == 2 && instruction.memory_index() == Register::None;
        self.second_words.retain(|&register, _| !overwritten(instruction, register, info));
        let result = is_plain.then(|| self.execute(instruction)).flatten();
        self.known.retain(|&register, _| !overwritten(instruction, register, info));
        let result = result.filter(|value| value.loads.len() <= MAX_LOADS);
        self.known.extend(result.map(|value| (instruction.op0_register().full_register(), value)));
    }

    /// Notes a load or a store. Returns what the instruction leaves in its first operand's
    /// register.
    fn execute(&mut self, instruction: &Instruction) -> Option<Value> {
        use Mnemonic::{Lea, Mov, Movaps, Movq, Movsxd, Movups, Movzx, Punpcklqdq, Xor};
        let global = || Value::address(instruction.ip_rel_memory_address());
        let is_global = instruction.is_ip_rel_memory_operand();
        let offset = instruction.memory_displacement64() as i32;
        let source = self.known.get(&instruction.op1_register().full_register()).cloned();
        match (instruction.mnemonic(), instruction.op0_kind(), instruction.op1_kind()) {
            (Mov | Movups | Movaps, OpKind::Memory, OpKind::Register) if !is_global => {
                let second = self.second_words.get(&instruction.op1_register().full_register());
                let second =
                    second.cloned().map(|value| Store { value, offset: offset.wrapping_add(8) });
                self.stores
                    .extend(source.map(|value| Store { value, offset }).into_iter().chain(second));
                None
            }
            (Punpcklqdq, _, OpKind::Register) => {
                let vector = instruction.op0_register().full_register();
                self.second_words.extend(source.map(|value| (vector, value)));
                self.known.get(&vector).cloned()
            }
            (_, OpKind::Memory, _) => None,
            (Lea, ..) if is_global => Some(global()),
            (Mov, _, OpKind::Memory) if is_global => Some(global().load(0)),
            (Mov | Movzx | Movsxd, _, OpKind::Memory) if !is_global => {
                let structure = self.known.get(&instruction.memory_base()).cloned();
                self.loads.push(Load { structure: structure.clone(), offset });
                structure.map(|structure| structure.load(offset))
            }
            (Mov | Movq, _, OpKind::Register) => source,
            (Mov, ..) => Some(Value::constant(instruction.try_immediate(1).ok()? as i64)),
            (Xor, ..) if instruction.op0_register() == instruction.op1_register() => {
                Some(Value::constant(0))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `mov %rsi, %rbx`, `mov $16, %esi`, and a call of the next instruction, which is at 13.
    const CALL: &[u8] = &[0x48, 0x89, 0xf3, 0xbe, 16, 0, 0, 0, 0xe8, 0, 0, 0, 0];

    #[test]
    fn a_call_keeps_only_the_registers_that_it_must() {
        let (from_rbx, from_rdi) = (&[0x48, 0x8b, 0x43, 8][..], &[0x48, 0x8b, 0x4f, 24][..]);
        let loads = Code::decode(&[CALL, from_rbx, from_rdi].concat(), 0).unwrap().loads();
        let loads: Vec<_> = loads.into_iter().map(|load| (load.structure, load.offset)).collect();
        assert_eq!(loads, [(Some(argument(1)), 8), (None, 24)]);
    }

    #[test]
    fn an_argument_is_unknown_if_a_jump_may_skip_its_setting() {
        let argument = |code: &[u8]| Code::decode(code, 0).unwrap().arguments_of_calls(13, 1);
        assert_eq!(argument(CALL), [Some(Value::constant(16))]);
        let jump_to_call = &[0xeb, 0xf9][..];
        assert_eq!(argument(&[CALL, jump_to_call].concat()), [None]);
    }
}
