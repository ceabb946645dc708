//! What a function's code shows at a glance: its parameters, and the data that it refers to.

use anyhow::{Context, Result};
use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::{Code, track::ARGUMENTS};

/// What a function takes an argument for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// A pointer, or a number of 64 bits.
    Word,
    /// An `int`, an enum or a `bool`.
    Int,
}

#[derive(Clone, Copy, Debug)]
pub struct VirtualCall {
    pub address: u64,
    pub returns_to: u64,
    /// The offset of the method in its vtable.
    pub slot: u64,
}

impl Code {
    /// What the function takes argument `n` for, by the first instruction that names its register.
    /// It is `None` if that only overwrites it.
    pub fn parameter(&self, n: usize) -> Option<Parameter> {
        let (register, mut info) = (*ARGUMENTS.get(n)?, InstructionInfoFactory::new());
        let is_call = |it: &Instruction| {
            matches!(it.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
        };
        // After a call the register holds something else.
        self.instructions.iter().take_while(|it| !is_call(it)).find_map(|instruction| {
            let uses = info.info(instruction).used_registers().iter();
            let mut uses =
                uses.filter(|used| used.register().full_register() == register).peekable();
            uses.peek()?;
            let read =
                uses.find(|used| matches!(used.access(), OpAccess::Read | OpAccess::ReadWrite));
            Some(
                read.map(
                    |it| if it.register().size() == 8 { Parameter::Word } else { Parameter::Int },
                ),
            )
        })?
    }

    /// Whether the function does nothing but return.
    pub fn is_empty(&self) -> bool {
        self.instructions.iter().all(|instruction| match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Pop | Mnemonic::Mov => {
                instruction.op0_register() == Register::RBP
            }
            mnemonic => matches!(mnemonic, Mnemonic::Endbr64 | Mnemonic::Nop | Mnemonic::Ret),
        })
    }

    /// Each call of a virtual method.
    pub fn virtual_calls(&self) -> Vec<VirtualCall> {
        let is_one = |it: &&Instruction| it.is_call_near_indirect() && it.memory_base().is_gpr64();
        let call = |it: &Instruction| VirtualCall {
            address: it.ip(),
            returns_to: it.next_ip(),
            slot: it.memory_displacement64(),
        };
        self.instructions.iter().filter(is_one).map(call).collect()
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
        self.fields().into_iter().map(|(offset, _)| offset).collect()
    }

    /// The same, each with the number of bytes that are accessed.
    pub fn fields(&self) -> Vec<(i32, usize)> {
        let accesses = self.instructions.iter().filter(|it| it.memory_base().is_gpr64());
        accesses.map(|it| (it.memory_displacement64() as i32, it.memory_size().size())).collect()
    }

    /// The globals in which the function stores something: the address and the size of each.
    pub fn stored_globals(&self) -> Vec<(u64, usize)> {
        let stores = self.instructions.iter().filter(|it| {
            (it.mnemonic(), it.op0_kind()) == (Mnemonic::Mov, OpKind::Memory)
                && it.is_ip_rel_memory_operand()
        });
        stores.map(|it| (it.ip_rel_memory_address(), it.memory_size().size())).collect()
    }

    /// The offsets of the fields in which the function stores a `double`.
    pub fn stored_reals(&self) -> Vec<i32> {
        use Mnemonic::{Movhpd, Movlpd, Movsd, Vmovhpd, Vmovlpd, Vmovsd};
        let is_one = |it: &&Instruction| {
            matches!(it.mnemonic(), Movsd | Movlpd | Movhpd | Vmovsd | Vmovlpd | Vmovhpd)
                && it.op0_kind() == OpKind::Memory
                && it.memory_base().is_gpr64()
        };
        self.instructions
            .iter()
            .filter(is_one)
            .map(|it| it.memory_displacement64() as i32)
            .collect()
    }

    /// The constants that the function computes or compares with.
    pub fn constants(&self) -> Vec<u64> {
        self.instructions.iter().filter_map(|it| it.try_immediate(1).ok()).collect()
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
