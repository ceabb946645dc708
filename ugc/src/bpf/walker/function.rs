//! Compiles the start or the step of a walk into one BPF function.
//!
//! All variables live in the walk's slot of a map (see `scratch`), where the verifier does not
//! track their values. So its paths join again after every branch, and it checks each instruction
//! about once.

use std::{collections::HashMap, os::fd::BorrowedFd};

use aya_obj::generated::bpf_func_id::BPF_FUNC_probe_read_user;
use rbpf::ebpf::{
    BPF_ADD, BPF_AND, BPF_ARSH, BPF_DIV, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JLE, BPF_JLT, BPF_JNE,
    BPF_LSH, BPF_MOD, BPF_MUL, BPF_RSH, BPF_SUB,
};

use super::scratch::{self, SCRATCH};
use crate::{
    bpf::assembler::{Address, Assembler, Operand, R0, R1, R2, R3, Reg, Target},
    probe::stack::{
        Area, Comparison, Expr, Label, Op, Operator, Test, Var,
        dump::{self, Ending},
    },
};

/// The slot's address plus the bytes of items in use: the next item lies at [`scratch::ITEMS`] from
/// here.
const ITEM: Reg = Reg(7);
const ITEM_KIND: Address = (ITEM, scratch::ITEMS.1);
const ITEM_LENGTH: Address = (ITEM, ITEM_KIND.1 + 4);
const ITEM_CONTENTS: Address = (ITEM, ITEM_KIND.1 + dump::ITEM_HEADER_BYTES as i32);
/// The length of a copy, which must outlast calls of helpers.
const LENGTH: Reg = Reg(8);
/// An expression is computed in one of these registers, and its operands in the later ones.
const TEMPORARIES: [Reg; 7] = [R2, R3, Reg(4), Reg(5), Reg(9), R0, R1];

/// An object's length is in its header. This many bytes are copied before that is known, so most
/// objects take one read and not two.
const GUESSED_BYTES: i32 = 256;
const PAGE_BYTES: i32 = 4096;

/// What a function returns.
pub const GOES_ON: i32 = 0;
const HAS_ENDED: i32 = 1;

struct Function<'a> {
    code: &'a mut Assembler,
    targets: HashMap<Label, Target>,
    /// Where it goes when the dump has no more room.
    full: Target,
}

/// The function takes the number of its slot in `slots`.
pub fn compile(code: &mut Assembler, ops: &[Op], slots: BorrowedFd) {
    let (missing, full) = (code.target(), code.target());
    scratch::look_up(code, slots, R1, missing);
    code.set(SCRATCH, R0);
    let mut function = Function { code, targets: HashMap::new(), full };
    for op in ops {
        function.op(op);
    }
    function.code.exit_with(GOES_ON);
    function.code.place(full);
    function.op(&Op::Finish(Ending::Cut));
    code.place(missing);
    code.exit_with(HAS_ENDED);
}

impl Function<'_> {
    fn op(&mut self, op: &Op) {
        match op {
            Op::Set(var, value) => {
                let value = self.operand(value, 0);
                self.code.store(address_of(*var), var.size, value);
            }
            Op::Read { offset, capacity, address, length, failed } => {
                self.evaluate(length, 0);
                self.limit(R2, *capacity as i32);
                self.evaluate(address, 1);
                self.read_to((SCRATCH, scratch::VARIABLES.1 + *offset as i32));
                let failed = self.target(*failed);
                self.code.jump_if(R0, BPF_JNE, 0, failed);
            }
            Op::Note { kind, value } => self.item(*kind, |function| {
                let value = function.operand(value, 0);
                function.code.store(ITEM_CONTENTS, 8, value);
                function.code.set(LENGTH, 8);
            }),
            Op::Copy { kind, address, header, length } => {
                self.item(*kind, |function| function.copy(*address, *header as i32, length));
            }
            Op::Place(label) => {
                let target = self.target(*label);
                self.code.place(target);
            }
            Op::Jump(label) => {
                let target = self.target(*label);
                self.code.jump(target);
            }
            Op::JumpIf(Test(left, comparison, right), label) => {
                self.evaluate(left, 0);
                let (right, target) = (self.operand(right, 1), self.target(*label));
                self.code.jump_if(TEMPORARIES[0], condition(*comparison), right, target);
            }
            Op::Finish(ending) => {
                self.code.store(scratch::ENDING, 8, *ending as i32);
                self.code.exit_with(HAS_ENDED);
            }
        }
    }

    fn target(&mut self, label: Label) -> Target {
        *self.targets.entry(label).or_insert_with(|| self.code.target())
    }

    /// Adds an item to the dump. `fill` writes its contents, and sets [`LENGTH`].
    fn item(&mut self, kind: u32, fill: impl FnOnce(&mut Self)) {
        self.code.load(R0, scratch::LENGTH, 8);
        self.code.jump_if(R0, BPF_JGT, dump::MAX_BYTES as i32, self.full);
        self.code.set(ITEM, SCRATCH);
        self.code.apply(BPF_ADD, ITEM, R0);
        fill(self);
        let code = &mut *self.code;
        code.store(ITEM_KIND, 4, kind as i32);
        code.store(ITEM_LENGTH, 4, LENGTH);
        code.load(R0, scratch::LENGTH, 8);
        code.apply(BPF_ADD, R0, LENGTH);
        code.apply(BPF_ADD, R0, dump::ITEM_HEADER_BYTES as i32 + 7);
        code.apply(BPF_AND, R0, !7);
        code.store(scratch::LENGTH, 8, R0);
    }

    fn copy(&mut self, address: Var, header: i32, length: &Expr) {
        let (failed, done) = (self.code.target(), self.code.target());
        if header > 0 {
            self.guess_length(address, header);
            self.copy_length_from(address);
            self.code.jump_if(R0, BPF_JNE, 0, failed);
        } else {
            self.code.set(LENGTH, 0);
        }
        self.evaluate(length, 0);
        self.limit(R2, dump::MAX_PART_BYTES as i32);
        self.code.set(R3, LENGTH);
        self.code.set(LENGTH, R2);
        self.code.jump_if(R2, BPF_JLE, R3, done);
        self.copy_length_from(address);
        self.code.jump_if(R0, BPF_JEQ, 0, done);
        self.code.place(failed);
        self.code.set(LENGTH, 0);
        self.code.place(done);
    }

    /// Beyond the header, the guess stays in the object's first page: the next may not be mapped.
    fn guess_length(&mut self, address: Var, header: i32) {
        let has_header = self.code.target();
        self.evaluate(&(Expr::from(PAGE_BYTES) - (address & (PAGE_BYTES - 1))), 0);
        self.code.jump_if(R2, BPF_JGE, header, has_header);
        self.code.set(R2, header);
        self.code.place(has_header);
        self.limit(R2, GUESSED_BYTES);
        self.code.set(LENGTH, R2);
    }

    fn copy_length_from(&mut self, address: Var) {
        self.code.set(R2, LENGTH);
        self.evaluate(&address.into(), 1);
        self.read_to(ITEM_CONTENTS);
    }

    /// Reads `R2` bytes from the target's address `R3`. The kernel takes no page fault for that.
    fn read_to(&mut self, destination: Address) {
        self.code.set_address(R1, destination);
        self.code.helper(BPF_FUNC_probe_read_user);
    }

    fn limit(&mut self, register: Reg, most: i32) {
        let fits = self.code.target();
        self.code.jump_if(register, BPF_JLE, most, fits);
        self.code.set(register, most);
        self.code.place(fits);
    }

    /// As [`Self::evaluate`], but a small constant takes no register.
    fn operand(&mut self, expr: &Expr, depth: usize) -> Operand {
        match *expr {
            Expr::Constant(number) if number == number as i32 as u64 => (number as i32).into(),
            _ => self.evaluate(expr, depth).into(),
        }
    }

    /// Computes `expr` in the temporary at `depth`, and leaves those before it alone.
    fn evaluate(&mut self, expr: &Expr, depth: usize) -> Reg {
        let result = TEMPORARIES[depth];
        match expr {
            Expr::Constant(number) => self.code.set_wide(result, *number),
            Expr::Var(var) => self.load(result, address_of(*var), *var),
            Expr::Element { first, distance, mask } => {
                let (base, offset) = address_of(*first);
                self.evaluate(distance, depth);
                self.code.apply(BPF_AND, result, *mask as i32);
                self.code.apply(BPF_ADD, result, base);
                self.load(result, (result, offset), *first);
            }
            Expr::Binary(operator, operands) => {
                self.evaluate(&operands[0], depth);
                let right = self.operand(&operands[1], depth + 1);
                self.code.apply(operation(*operator), result, right);
            }
            Expr::LoadAddress => self.code.load(result, scratch::LOAD_ADDRESS, 8),
            Expr::ThreadPointer => self.code.load(result, scratch::THREAD_POINTER, 8),
        }
        result
    }

    fn load(&mut self, to: Reg, from: Address, Var { size, signed, .. }: Var) {
        self.code.load(to, from, size);
        if signed {
            let unused = 64 - 8 * i32::from(size);
            self.code.apply(BPF_LSH, to, unused);
            self.code.apply(BPF_ARSH, to, unused);
        }
    }
}

fn address_of(var: Var) -> Address {
    let (base, offset) = match var.area {
        Area::Variables => scratch::VARIABLES,
        Area::Registers => scratch::REGISTERS,
        Area::Copied => ITEM_CONTENTS,
    };
    (base, offset + var.offset as i32)
}

fn operation(operator: Operator) -> u8 {
    match operator {
        Operator::Add => BPF_ADD,
        Operator::Subtract => BPF_SUB,
        Operator::Multiply => BPF_MUL,
        Operator::Divide => BPF_DIV,
        Operator::Remainder => BPF_MOD,
        Operator::And => BPF_AND,
        Operator::ShiftLeft => BPF_LSH,
        Operator::ShiftRight => BPF_RSH,
    }
}

fn condition(comparison: Comparison) -> u8 {
    match comparison {
        Comparison::Equal => BPF_JEQ,
        Comparison::NotEqual => BPF_JNE,
        Comparison::Below => BPF_JLT,
        Comparison::AtLeast => BPF_JGE,
    }
}
