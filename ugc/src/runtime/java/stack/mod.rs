//! HotSpot's stacks. A thread that is in the VM has noted its last Java frame in its anchor. From
//! there, the address of its code tells which of three kinds each frame is:
//!
//! - **Interpreted.** The frame has a frame pointer, the method, and the place in its bytecode.
//! - **Compiled.** The code has a header with the frame's size, and a record of the methods that
//!   are under way at each call, of which there are several if some were inlined: see [`compiled`].
//! - **An entry**, where the VM has called into Java. It holds the anchor of the frames before it.

mod compiled;
mod cursor;
mod method;
mod unsigned5;

use anyhow::{Context, Result, ensure};

use self::{
    compiled::Compiled,
    cursor::{Cursor, MethodPosition},
    method::Methods,
};
use super::structs::Structs;
use crate::{
    binary::{Binary, Machine},
    probe::stack::{Var, Walk, Walker, thread},
};

/// The slots of a frame, in words from its frame pointer. HotSpot's tables do not list these, so
/// they mirror `src/hotspot/cpu/x86/frame_x86.hpp` and `cpu/aarch64/frame_aarch64.hpp`.
#[derive(Clone, Copy)]
struct Slots {
    bytecode: i32,
    /// In an entry frame. The others are in an interpreted one.
    call_wrapper: i32,
}

impl Slots {
    const RETURN_ADDRESS: i32 = 1;
    const LINK: i32 = 0;
    const SENDER_SP: i32 = -1;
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

/// The offsets in a `JavaFrameAnchor`.
#[derive(Clone, Copy)]
struct FrameAnchor {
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
    let anchor = FrameAnchor { sp: sp?, fp: fp?, pc: pc? };
    let wrapper_anchor = structs.offset(&["JavaCallWrapper::_anchor"])?;

    let cursor = Cursor { sp: walk.var(0), fp: walk.var(0), pc: walk.var(0) };
    start_at_current_thread(&mut walk, binary, &structs, anchor, cursor)?;
    let [interpreter, interpreter_bytes] = interpreter(&mut walk, &structs)?;
    let entry = walk.global(structs.address("StubRoutines::_call_stub_return_address")?);
    let methods = Methods::new(&mut walk, &structs, release)?;
    let compiled = Compiled::new(&mut walk, &structs, release)?;
    let (method, position) = (walk.var(0), walk.var(0));
    let running = MethodPosition { method, position };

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
                walk.either(
                    (cursor.pc - interpreter).below(interpreter_bytes),
                    |walk| leave_interpreted(walk, slots, cursor, running),
                    |walk| compiled.leave_frame(walk, cursor, running),
                );
            });
        });
        walk.when(compiled.scope.differs_from(0), |walk| compiled.next_scope(walk, running));
        walk.when(method.differs_from(0), |walk| methods.frame(walk, running));
    })?;
    Ok(Walker::new(program, methods.symbolizer()))
}

/// Points `cursor` at the current thread's last Java frame. HotSpot's `Thread` object is the value
/// of a pthread key, and is known by its stack, which holds the current stack pointer. A thread
/// that is not a Java thread has no frames.
fn start_at_current_thread(
    walk: &mut Walk,
    binary: &Binary,
    structs: &Structs,
    anchor: FrameAnchor,
    cursor: Cursor,
) -> Result<()> {
    /// Values of `JavaThreadState`: in native code, in the VM, blocked, and the transitions of
    /// each.
    const OUTSIDE_JAVA: std::ops::Range<u32> = 4..12;
    let base = structs.offset(&["JavaThread::_stack_base", "Thread::_stack_base"])?;
    let size = structs.offset(&["JavaThread::_stack_size", "Thread::_stack_size"])?;
    ensure!(size == base + 8, "HotSpot's class Thread is laid out in a way that ugc does not know");
    let state = structs.offset(&["JavaThread::_thread_state"])?;
    let in_thread = structs.offset(&["JavaThread::_anchor"])?;

    let (own_sp, stack_end) = (walk.register(walk.abi.stack_pointer), walk.var(0));
    let own = thread::own(walk, binary)?;
    let thread = thread::specific(walk, binary, own, |walk, thread| {
        const MAX_STACK_BYTES: u64 = 1 << 32;
        let stack = walk.read_fields(thread + base, &[size - base]);
        let (stack_base, stack_size) = (stack.word(0), stack.word(size - base));
        walk.require(stack_size.below(MAX_STACK_BYTES));
        walk.require((stack_base - own_sp).below(stack_size));
        walk.set(stack_end, stack_base);
    })?;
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
    let queue = walk.read_fields(queue, &[start, size]);
    Ok([queue.word(start), queue.int(size)])
}

/// Notes the frame's method and its pointer into the bytecode, and moves on to its caller.
fn leave_interpreted(walk: &mut Walk, slots: Slots, cursor: Cursor, running: MethodPosition) {
    let MethodPosition { method, position } = running;
    let lowest = slots.bytecode;
    let frame = walk.read(cursor.fp + 8 * lowest, 8 * (Slots::RETURN_ADDRESS + 1 - lowest) as u32);
    let slot = |slot: i32| frame.word(8 * (slot - lowest) as u32);
    walk.set(method, slot(Slots::METHOD));
    walk.set(position, slot(lowest));
    walk.require(cursor.sp.below(slot(Slots::SENDER_SP)));
    walk.set(cursor.sp, slot(Slots::SENDER_SP));
    walk.set(cursor.fp, slot(Slots::LINK));
    walk.set(cursor.pc, slot(Slots::RETURN_ADDRESS));
}

impl FrameAnchor {
    /// Goes to the frame in the anchor at `offset` of `holder`. If there is none, `sp` becomes 0.
    fn follow(self, walk: &mut Walk, holder: Var, offset: u32, cursor: Cursor) {
        let address = walk.var(holder + offset);
        let anchor = walk.read_fields(address, &[self.sp, self.fp, self.pc]);
        walk.set(cursor.sp, anchor.word(self.sp));
        walk.set(cursor.fp, anchor.word(self.fp));
        walk.set(cursor.pc, anchor.word(self.pc));
        // HotSpot fills in `pc` only when it walks the stack itself. Until then it is the return
        // address, just below `sp`.
        walk.when(cursor.pc.equals(0), |walk| {
            walk.when(cursor.sp.differs_from(0), |walk| {
                let return_address = walk.word(cursor.sp - 8);
                walk.set(cursor.pc, return_address);
            });
        });
    }
}
