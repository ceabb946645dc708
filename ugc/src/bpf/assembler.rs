//! Writes BPF instructions, with labels for their jumps and calls.

use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result};
use aya_obj::generated::{BPF_PSEUDO_CALL, BPF_PSEUDO_MAP_FD, bpf_func_id, bpf_insn};
use rbpf::ebpf::{
    BPF_ALU64, BPF_B, BPF_DW, BPF_H, BPF_JMP, BPF_K, BPF_LDX, BPF_MEM, BPF_MOV, BPF_ST, BPF_STX,
    BPF_W, BPF_X, CALL, EXIT, JA, LD_DW_IMM, ST_DW_XADD,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u8);

/// A helper returns in `R0`, takes its arguments from `R1` on, and overwrites all up to `R5`.
pub const R0: Reg = Reg(0);
pub const R1: Reg = Reg(1);
pub const R2: Reg = Reg(2);
pub const R3: Reg = Reg(3);
pub const R4: Reg = Reg(4);
pub const STACK: Reg = Reg(10);

#[derive(Clone, Copy)]
pub enum Operand {
    Reg(Reg),
    /// The kernel extends its sign.
    Immediate(i32),
}

/// A register, and an offset from the address in it.
pub type Address = (Reg, i32);

#[derive(Clone, Copy)]
pub struct Target(usize);

#[derive(Default)]
pub struct Assembler {
    instructions: Vec<bpf_insn>,
    /// Where each target is, once it is placed.
    targets: Vec<Option<usize>>,
    /// The instructions that jump to a target, or call it.
    references: Vec<(usize, Target)>,
    /// The verifier refuses code that cannot be reached, so none is written after a jump or an exit
    /// until a target that something refers to.
    is_unreachable: bool,
}

impl From<Reg> for Operand {
    fn from(register: Reg) -> Self {
        Self::Reg(register)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Self {
        Self::Immediate(number)
    }
}

pub fn instruction(code: u8, destination: u8, source: u8, off: i16, imm: i32) -> bpf_insn {
    let registers = bpf_insn::new_bitfield_1(destination, source);
    bpf_insn { code, _bitfield_align_1: [], _bitfield_1: registers, off, imm }
}

fn width(size: u8) -> u8 {
    match size {
        1 => BPF_B,
        2 => BPF_H,
        4 => BPF_W,
        _ => BPF_DW,
    }
}

impl Assembler {
    fn push(&mut self, code: u8, destination: Reg, source: Reg, off: i32, imm: i32) {
        let off = off.try_into().expect("all that a walk keeps lies in its first 32 KiB");
        if !self.is_unreachable {
            self.instructions.push(instruction(code, destination.0, source.0, off, imm));
        }
    }

    fn push_with(&mut self, code: u8, destination: Reg, operand: Operand) {
        match operand {
            Operand::Reg(source) => self.push(code | BPF_X, destination, source, 0, 0),
            Operand::Immediate(number) => self.push(code | BPF_K, destination, R0, 0, number),
        }
    }

    /// `operation` is such as `BPF_ADD`.
    pub fn apply(&mut self, operation: u8, to: Reg, operand: impl Into<Operand>) {
        self.push_with(BPF_ALU64 | operation, to, operand.into());
    }

    pub fn set(&mut self, to: Reg, operand: impl Into<Operand>) {
        self.apply(BPF_MOV, to, operand);
    }

    pub fn set_wide(&mut self, to: Reg, number: u64) {
        self.push(LD_DW_IMM, to, R0, 0, number as i32);
        self.push(0, R0, R0, 0, (number >> 32) as i32);
    }

    pub fn set_map(&mut self, to: Reg, map: BorrowedFd) {
        self.push(LD_DW_IMM, to, Reg(BPF_PSEUDO_MAP_FD as u8), 0, map.as_raw_fd());
        self.push(0, R0, R0, 0, 0);
    }

    pub fn set_address(&mut self, to: Reg, (base, offset): Address) {
        self.set(to, base);
        self.apply(rbpf::ebpf::BPF_ADD, to, offset);
    }

    pub fn load(&mut self, to: Reg, (base, offset): Address, size: u8) {
        self.push(BPF_LDX | BPF_MEM | width(size), to, base, offset, 0);
    }

    pub fn store(&mut self, (base, offset): Address, size: u8, value: impl Into<Operand>) {
        let mode = BPF_MEM | width(size);
        match value.into() {
            Operand::Reg(source) => self.push(BPF_STX | mode, base, source, offset, 0),
            Operand::Immediate(number) => self.push(BPF_ST | mode, base, R0, offset, number),
        }
    }

    /// `operation` is `BPF_ADD`, or `BPF_XCHG`, which leaves the old word in `value`.
    pub fn atomic(&mut self, operation: i32, (base, offset): Address, value: Reg) {
        self.push(ST_DW_XADD, base, value, offset, operation);
    }

    pub fn helper(&mut self, helper: bpf_func_id) {
        self.push(CALL, R0, R0, 0, helper as i32);
    }

    pub fn exit_with(&mut self, result: impl Into<Operand>) {
        self.set(R0, result);
        self.push(EXIT, R0, R0, 0, 0);
        self.is_unreachable = true;
    }

    pub fn target(&mut self) -> Target {
        self.targets.push(None);
        Target(self.targets.len() - 1)
    }

    /// Returns the position of the next instruction.
    pub fn place(&mut self, target: Target) -> usize {
        self.is_unreachable &= !self.references.iter().any(|(_, other)| other.0 == target.0);
        *self.targets[target.0].insert(self.instructions.len())
    }

    fn refer_to(&mut self, target: Target) {
        if !self.is_unreachable {
            self.references.push((self.instructions.len(), target));
        }
    }

    pub fn jump(&mut self, target: Target) {
        self.refer_to(target);
        self.push(JA, R0, R0, 0, 0);
        self.is_unreachable = true;
    }

    /// `condition` is such as `BPF_JEQ`.
    pub fn jump_if(&mut self, left: Reg, condition: u8, right: impl Into<Operand>, to: Target) {
        self.refer_to(to);
        self.push_with(BPF_JMP | condition, left, right.into());
    }

    pub fn call(&mut self, function: Target) {
        self.refer_to(function);
        self.push(CALL, R0, Reg(BPF_PSEUDO_CALL as u8), 0, 0);
    }

    pub fn finish(mut self) -> Result<Vec<bpf_insn>> {
        for (from, target) in self.references {
            let distance = self.targets[target.0].expect("it is placed") as i32 - from as i32 - 1;
            match &mut self.instructions[from] {
                call if call.code == CALL => call.imm = distance,
                jump => jump.off = distance.try_into().ok().context("the walk is too long")?,
            }
        }
        Ok(self.instructions)
    }
}
