//! The language in which a runtime says how to follow its frames.
//!
//! A walk has a start, which runs once, and a step, which runs until it ends the walk. Each only
//! jumps forward, and [`Walk::repeat`] is unrolled, so every walk ends.
//!
//! The methods of [`Walk`] run nothing: they record operations, which `bpf/walker` compiles later.
//! Where one is said to run a closure, it records what that closure adds.

use std::mem;

use anyhow::{Result, bail, ensure};

use super::{
    Area, Expr, MAX_FRAMES, Part, Test, Var, View,
    dump::{self, Ending},
};
use crate::{
    code::arch::Abi,
    probe::{Base, Register, Value},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

#[derive(Clone, Debug)]
pub enum Op {
    Set(Var, Expr),
    /// Reads `length` bytes, but no more than `capacity`, to the variables at `offset`.
    Read {
        offset: u32,
        capacity: u32,
        address: Expr,
        length: Expr,
        failed: Label,
    },
    /// Adds a number to the dump.
    Note {
        kind: u32,
        value: Expr,
    },
    /// Adds bytes of the target to the dump. If `header` is not 0, `length` may depend on that many
    /// of the first.
    Copy {
        kind: u32,
        address: Var,
        header: u32,
        length: Expr,
    },
    Place(Label),
    Jump(Label),
    JumpIf(Test, Label),
    Finish(Ending),
}

/// A finished walk.
#[derive(Debug)]
pub struct Program {
    pub start: Vec<Op>,
    pub step: Vec<Op>,
    pub reads_thread_pointer: bool,
}

/// What a frame pointer points at, on both x86-64 and arm64.
#[derive(Clone, Copy)]
pub struct FrameRecord {
    pub caller_frame: Var,
    pub return_address: Var,
}

impl FrameRecord {
    pub const RETURN_ADDRESS: u32 = 8;
    pub const BYTES: u32 = 16;
}

pub struct Walk {
    pub abi: &'static Abi,
    ops: Vec<Op>,
    labels: u32,
    /// The bytes of variables in use. Those of a block are free again after it.
    used: u32,
    most_used: u32,
    /// Where the walk jumps when a read fails.
    on_failure: Label,
    frame_count: Var,
    reads_thread_pointer: bool,
}

impl Program {
    pub const VARIABLE_BYTES: u32 = 8192;
    /// A step may find a frame that is not shown, so there are more steps than frames.
    pub const MAX_STEPS: i32 = 256;
}

impl Walk {
    /// The frames that a walk takes: enough to drop the collector's own, and still see whether
    /// there are more than [`MAX_FRAMES`].
    const FRAMES: u32 = MAX_FRAMES as u32 + 3;
    /// Where a failure jumps outside any [`Self::attempt`]. It ends the walk as [`Ending::Broken`].
    const BROKEN: Label = Label(0);

    pub fn new(abi: &'static Abi) -> Self {
        let frame_count = View { area: Area::Variables, offset: 0, bytes: 8 }.word(0);
        Self {
            abi,
            ops: vec![Op::Set(frame_count, 0.into())],
            labels: 1,
            used: 8,
            most_used: 8,
            on_failure: Self::BROKEN,
            frame_count,
            reads_thread_pointer: false,
        }
    }

    /// Ends the start. `step` follows one frame, and leaves the variables ready for the next.
    pub fn each_frame(mut self, step: impl FnOnce(&mut Self)) -> Result<Program> {
        let start = self.take_ops();
        self.when(self.frame_count.at_least(Self::FRAMES), |walk| walk.end(Ending::Cut));
        step(&mut self);
        ensure!(
            self.most_used <= Program::VARIABLE_BYTES,
            "the structures that hold its frames are too large for ugc to read"
        );
        let reads_thread_pointer = self.reads_thread_pointer;
        Ok(Program { start, step: self.take_ops(), reads_thread_pointer })
    }

    fn take_ops(&mut self) -> Vec<Op> {
        let done = self.label();
        self.ops.extend([Op::Jump(done), Op::Place(Self::BROKEN), Op::Finish(Ending::Broken)]);
        self.ops.push(Op::Place(done));
        mem::take(&mut self.ops)
    }

    fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    fn allocate(&mut self, bytes: u32) -> View {
        let view = View { area: Area::Variables, offset: self.used, bytes };
        self.used += bytes.next_multiple_of(8);
        self.most_used = self.most_used.max(self.used);
        view
    }

    pub fn var(&mut self, value: impl Into<Expr>) -> Var {
        let var = self.allocate(8).word(0);
        self.set(var, value);
        var
    }

    pub fn set(&mut self, var: Var, value: impl Into<Expr>) {
        self.ops.push(Op::Set(var, value.into()));
    }

    pub fn register(&self, register: Register) -> Var {
        let offset = 8 * u32::from(register.position());
        Var { area: Area::Registers, offset, size: 8, signed: false }
    }

    pub fn thread_pointer(&mut self) -> Expr {
        self.reads_thread_pointer = true;
        Expr::ThreadPointer
    }

    /// Each read takes about as long as a hundred other operations, almost whatever its length. So
    /// read a structure at once, not field by field.
    pub fn read(&mut self, address: impl Into<Expr>, bytes: u32) -> View {
        self.read_up_to(address, bytes, bytes)
    }

    /// Reads a structure up to the word at the highest of `offsets`.
    pub fn read_fields(&mut self, address: impl Into<Expr>, offsets: &[u32]) -> View {
        self.read(address, offsets.iter().max().map_or(0, |last| last + 8))
    }

    pub fn frame_record(&mut self, address: impl Into<Expr>) -> FrameRecord {
        let record = self.read(address, FrameRecord::BYTES);
        let return_address = record.word(FrameRecord::RETURN_ADDRESS);
        FrameRecord { caller_frame: record.word(0), return_address }
    }

    pub fn read_up_to(
        &mut self,
        address: impl Into<Expr>,
        length: impl Into<Expr>,
        capacity: u32,
    ) -> View {
        let (view, failed) = (self.allocate(capacity), self.on_failure);
        let (address, length) = (address.into(), length.into());
        self.ops.push(Op::Read { offset: view.offset, capacity, address, length, failed });
        view
    }

    pub fn word(&mut self, address: impl Into<Expr>) -> Var {
        self.read(address, 8).word(0)
    }

    /// The word at `address` of the probed file.
    pub fn global(&mut self, address: u64) -> Var {
        self.word(Expr::LoadAddress + address)
    }

    /// Reads `value`, which is given as for a probe: a register or an address in the file, followed
    /// through pointers.
    pub fn pointer(&mut self, value: &Value) -> Result<Var> {
        let value = self.abi.resolve(value.clone());
        let base = match value.base {
            Base::Register(register) if value.index.is_none() => self.register(register).into(),
            Base::File => Expr::LoadAddress,
            _ => bail!("a walk cannot read {value}"),
        };
        let first = self.var(base + value.displacement);
        Ok(value.loads.iter().fold(first, |pointer, &offset| self.word(pointer + offset)))
    }

    /// Runs `body`, which may [`Self::leave_if`] by the label that it is given.
    pub fn block(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let (end, used) = (self.label(), self.used);
        body(self, end);
        self.ops.push(Op::Place(end));
        self.used = used;
    }

    pub fn leave(&mut self, block: Label) {
        self.ops.push(Op::Jump(block));
    }

    pub fn leave_if(&mut self, test: Test, block: Label) {
        self.ops.push(Op::JumpIf(test, block));
    }

    pub fn when(&mut self, test: Test, body: impl FnOnce(&mut Self)) {
        self.block(|walk, end| {
            walk.leave_if(!test, end);
            body(walk);
        });
    }

    pub fn either(
        &mut self,
        test: Test,
        if_so: impl FnOnce(&mut Self),
        if_not: impl FnOnce(&mut Self),
    ) {
        self.block(|walk, end| {
            walk.when(test, |walk| {
                if_so(walk);
                walk.leave(end);
            });
            if_not(walk);
        });
    }

    /// Runs `body` with each number below `count`, until it leaves by the label.
    pub fn repeat(&mut self, count: u32, body: impl Fn(&mut Self, u32, Label)) {
        self.block(|walk, end| {
            for n in 0..count {
                walk.block(|walk, _| body(walk, n, end));
            }
        });
    }

    /// Runs `body`, and `otherwise` if that fails. A failure anywhere else ends the walk.
    pub fn attempt(&mut self, body: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        self.block(|walk, end| {
            walk.block(|walk, failed| {
                let outer = mem::replace(&mut walk.on_failure, failed);
                body(walk);
                walk.on_failure = outer;
                walk.leave(end);
            });
            otherwise(walk);
        });
    }

    /// Fails, as a read can, unless `test` holds.
    pub fn require(&mut self, test: Test) {
        self.leave_if(!test, self.on_failure);
    }

    /// Runs `body` unless `last` shows that it has just run for the same `value`. A part holds for
    /// the frames that follow, so this spares copying a file's name, say, for each of its frames.
    /// It fails if `value` is 0, which `last` uses for "none".
    pub fn when_changed(&mut self, last: Var, value: Var, body: impl FnOnce(&mut Self)) {
        self.require(value.differs_from(0));
        self.when(last.differs_from(value), |walk| {
            walk.set(last, 0);
            body(walk);
            walk.set(last, value);
        });
    }

    /// Sets `part` to a number.
    pub fn note(&mut self, part: Part, value: impl Into<Expr>) {
        self.ops.push(Op::Note { kind: part.kind(), value: value.into() });
    }

    /// Copies `length` bytes, or as many as a part can hold. If that fails, the part is absent.
    pub fn copy(&mut self, part: Part, address: impl Into<Expr>, length: impl Into<Expr>) {
        self.copy_object(part, address, 0, |_| length.into());
    }

    /// As [`Self::copy`], for an object whose first `header` bytes tell its `length`.
    pub fn copy_object(
        &mut self,
        part: Part,
        address: impl Into<Expr>,
        header: u32,
        length: impl FnOnce(View) -> Expr,
    ) {
        let length = length(View { area: Area::Copied, offset: 0, bytes: header });
        let address = self.var(address);
        self.ops.push(Op::Copy { kind: part.kind(), address, header, length });
    }

    /// Takes one frame, of the parts that `gather` copies and those that earlier frames have left.
    /// If `gather` fails, the frame is unknown. If it leaves by the label, there is no frame.
    pub fn frame(&mut self, gather: impl FnOnce(&mut Self, Label)) {
        self.block(|walk, hidden| {
            let whole = |walk: &mut Self| {
                gather(walk, hidden);
                walk.end_frame(dump::FRAME);
            };
            walk.attempt(whole, |walk| walk.end_frame(dump::UNKNOWN_FRAME));
        });
    }

    fn end_frame(&mut self, kind: u32) {
        self.ops.push(Op::Note { kind, value: 0.into() });
        self.set(self.frame_count, self.frame_count + 1);
    }

    /// Ends the walk, with all of the stack taken, if `test` holds.
    pub fn finish_if(&mut self, test: Test) {
        self.when(test, |walk| walk.end(Ending::Whole));
    }

    fn end(&mut self, ending: Ending) {
        self.ops.push(Op::Finish(ending));
    }
}
