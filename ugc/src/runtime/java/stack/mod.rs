//! HotSpot's stacks. A thread that is in the VM has noted its last Java frame in its anchor. From
//! there, the address of its code tells which of three kinds each frame is:
//!
//! - **Interpreted.** The frame has a frame pointer, the method, and the place in its bytecode.
//! - **Compiled.** The code has a header with the frame's size, and a record of the methods that
//!   are under way at each call, of which there are several if some were inlined: see [`compiled`].
//! - **An entry**, where the VM has called into Java. It holds the anchor of the frames before it.

mod compiled;
mod method;
mod structs;
mod unsigned5;

use anyhow::{Context, Result, ensure};

use self::{compiled::Compiled, method::Methods, structs::Structs};
use crate::{
    binary::{Binary, Machine},
    probe::stack::{Var, View, Walk, Walker, glibc},
};

/// The slots of a frame, in words from its frame pointer. HotSpot's tables do not list these.
#[derive(Clone, Copy)]
struct Slots {
    bytecode: i32,
    /// In an entry frame. The others are in an interpreted one.
    call_wrapper: i32,
}

impl Slots {
    const CALLERS_SP: i32 = -1;
    const METHOD: i32 = -3;

    fn of(machine: Machine, release: u32) -> Option<Self> {
        match (machine, release) {
            (Machine::X86_64, 8) => Some(Self { bytecode: -7, call_wrapper: -6 }),
            (Machine::X86_64, 9..=25) => Some(Self { bytecode: -8, call_wrapper: -6 }),
            (Machine::Arm64, 17..=25) => Some(Self { bytecode: -9, call_wrapper: -8 }),
            _ => None,
        }
    }
}

/// The walk's place in the stack.
#[derive(Clone, Copy)]
struct Cursor {
    sp: Var,
    fp: Var,
    pc: Var,
}

/// The offsets in a `JavaFrameAnchor`.
#[derive(Clone, Copy)]
struct Anchor {
    sp: u32,
    fp: u32,
    pc: u32,
}

/// `walk` may already hold checks that end it early, at hits which need no stack.
pub fn walker(mut walk: Walk, binary: &Binary, release: Option<u32>) -> Result<Walker> {
    let (release, slots) = (release.and_then(|it| Some((it, Slots::of(binary.machine(), it)?))))
        .context("ugc knows only the frames of Java 8 to 25, and on arm64 of 17 to 25")?;
    let structs = Structs::read(binary)?;
    let [sp, fp, pc] = ["sp", "fp", "pc"]
        .map(|name| structs.offset(&[&format!("JavaFrameAnchor::_last_Java_{name}")]));
    let anchor = Anchor { sp: sp?, fp: fp?, pc: pc? };
    let wrapper_anchor = structs.offset(&["JavaCallWrapper::_anchor"])?;

    let cursor = Cursor { sp: walk.var(0), fp: walk.var(0), pc: walk.var(0) };
    start_at_current_thread(&mut walk, &structs, anchor, cursor)?;
    let [interpreter, interpreter_bytes] = interpreter(&mut walk, &structs)?;
    let entry = walk.global(structs.address("StubRoutines::_call_stub_return_address")?);
    let methods = Methods::new(&mut walk, &structs, release)?;
    let compiled = Compiled::new(&mut walk, &structs, release)?;
    let (method, position) = (walk.var(0), walk.var(0));

    let program = walk.each_frame(|walk| {
        walk.set(method, 0);
        walk.when(compiled.scope.equals(0), |walk| {
            walk.finish_if(cursor.sp.equals(0));
            walk.block(|walk, found| {
                walk.when(cursor.pc.equals(entry), |walk| {
                    let wrapper = walk.word(cursor.fp + 8 * slots.call_wrapper);
                    anchor.follow(walk, wrapper, wrapper_anchor, cursor);
                    walk.leave(found);
                });
                let interpreted =
                    |walk: &mut Walk| leave_interpreted(walk, slots, cursor, [method, position]);
                walk.either(
                    (cursor.pc - interpreter).below(interpreter_bytes),
                    interpreted,
                    |walk| {
                        compiled.leave_frame(walk, cursor, [method, position]);
                    },
                );
            });
        });
        walk.when(compiled.scope.differs_from(0), |walk| {
            compiled.next_scope(walk, [method, position])
        });
        walk.when(method.differs_from(0), |walk| methods.frame(walk, method, position));
    })?;
    Ok(Walker::new(program, methods.namer()))
}

/// Points `cursor` at the current thread's last Java frame. HotSpot's `Thread` object is the value
/// of a pthread key, and is known by its stack, which holds the current stack pointer. A thread
/// that is not a Java thread has no frames.
fn start_at_current_thread(
    walk: &mut Walk,
    structs: &Structs,
    anchor: Anchor,
    cursor: Cursor,
) -> Result<()> {
    /// In native code, in the VM, or blocked there, and the transitions from each.
    const OUTSIDE_JAVA: std::ops::Range<u32> = 4..12;
    let base = structs.offset(&["JavaThread::_stack_base", "Thread::_stack_base"])?;
    let size = structs.offset(&["JavaThread::_stack_size", "Thread::_stack_size"])?;
    ensure!(size == base + 8, "HotSpot's class Thread is laid out in a way that ugc does not know");
    let state = structs.offset(&["JavaThread::_thread_state"])?;
    let in_thread = structs.offset(&["JavaThread::_anchor"])?;

    let (own_sp, stack_end) = (walk.register(walk.abi.stack_pointer), walk.var(0));
    let own = glibc::own_thread(walk);
    let thread = glibc::specific(walk, own, |walk, thread| {
        const MAX_STACK_BYTES: u64 = 1 << 32;
        let stack = walk.read(thread + base, 16);
        walk.require(stack.word(8).below(MAX_STACK_BYTES));
        walk.require((stack.word(0) - own_sp).below(stack.word(8)));
        walk.set(stack_end, stack.word(0));
    });
    let state = walk.read(thread + state, 4).int(0);
    walk.finish_if((state - OUTSIDE_JAVA.start).at_least(OUTSIDE_JAVA.len() as u32));
    let last_sp = walk.word(thread + in_thread + anchor.sp);
    walk.finish_if((last_sp - own_sp).at_least(stack_end - own_sp));
    anchor.follow(walk, thread, in_thread, cursor);
    Ok(())
}

/// The start and the size of the interpreter's code.
fn interpreter(walk: &mut Walk, structs: &Structs) -> Result<[Var; 2]> {
    let start = structs.offset(&["StubQueue::_stub_buffer"])?;
    let size = structs.offset(&["StubQueue::_buffer_limit"])?;
    let queue = walk.global(structs.address("AbstractInterpreter::_code")?);
    let queue = read_fields(walk, queue, &[start, size]);
    Ok([queue.word(start), queue.int(size)])
}

/// Reads a structure up to the last of `offsets`.
fn read_fields(walk: &mut Walk, structure: Var, offsets: &[u32]) -> View {
    walk.read(structure, offsets.iter().max().map_or(0, |last| last + 8))
}

/// Notes the frame's method and its pointer into the bytecode, and moves on to its caller.
fn leave_interpreted(walk: &mut Walk, slots: Slots, cursor: Cursor, [method, position]: [Var; 2]) {
    let lowest = slots.bytecode;
    let frame = walk.read(cursor.fp + 8 * lowest, 8 * (2 - lowest) as u32);
    let slot = |slot: i32| frame.word(8 * (slot - lowest) as u32);
    walk.set(method, slot(Slots::METHOD));
    walk.set(position, slot(lowest));
    walk.require(cursor.sp.below(slot(Slots::CALLERS_SP)));
    walk.set(cursor.sp, slot(Slots::CALLERS_SP));
    walk.set(cursor.fp, slot(0));
    walk.set(cursor.pc, slot(1));
}

impl Anchor {
    /// Goes to the frame in the anchor at `offset` of `holder`. If there is none, `sp` becomes 0.
    fn follow(self, walk: &mut Walk, holder: Var, offset: u32, cursor: Cursor) {
        let address = walk.var(holder + offset);
        let anchor = read_fields(walk, address, &[self.sp, self.fp, self.pc]);
        walk.set(cursor.sp, anchor.word(self.sp));
        walk.set(cursor.fp, anchor.word(self.fp));
        walk.set(cursor.pc, anchor.word(self.pc));
        // HotSpot fills in the address only once it walks the stack itself.
        walk.when(cursor.pc.equals(0), |walk| {
            walk.when(cursor.sp.differs_from(0), |walk| {
                let return_address = walk.word(cursor.sp - 8);
                walk.set(cursor.pc, return_address);
            });
        });
    }
}
