//! The BPF program of a probe that takes a stack. It walks, sends the dump, and then tail-calls the
//! program of all other probes, which sends the hit. Only that one reads the hit's time, so the
//! walk does not count as part of the pause.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use aya_obj::generated::{
    bpf_func_id::{
        BPF_FUNC_get_attach_cookie, BPF_FUNC_get_current_comm, BPF_FUNC_get_current_task,
        BPF_FUNC_get_smp_processor_id, BPF_FUNC_ktime_get_ns, BPF_FUNC_probe_read_kernel,
        BPF_FUNC_ringbuf_output, BPF_FUNC_tail_call,
    },
    bpf_insn,
};
use rbpf::ebpf::{BPF_ADD, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JLT, BPF_JNE, BPF_SUB};

use super::{
    function::{self, GOES_ON},
    scratch::{self, SCRATCH},
};
use crate::{
    bpf::{
        assembler::{Assembler, R0, R1, R2, R3, R4, Reg, Target},
        registers,
    },
    probe::{
        Site,
        stack::{Program, dump::Ending},
    },
};

/// The recipe number that tells a dump from a hit in the ring buffer. No real recipe has it.
pub const DUMP_RECIPE: u16 = u16::MAX;

const CONTEXT: Reg = Reg(7);
const SLOT: Reg = Reg(8);
const COUNTER: Reg = Reg(9);

const ATOMIC_EXCHANGE: i32 = 0xe1;
const ATOMIC_ADD: i32 = 0;
const NO_WAKEUP: i32 = 1;

pub struct Maps {
    pub slots: OwnedFd,
    /// Holds the program that makes the hit.
    pub next_program: OwnedFd,
    pub hits: OwnedFd,
    pub sent_bytes: OwnedFd,
}

pub struct Compiled {
    pub instructions: Vec<bpf_insn>,
    /// Where the walk's start and its step begin.
    pub functions: [usize; 2],
}

/// `thread_pointer` is the offset of the thread pointer in the kernel's `task_struct`, if the walk
/// needs it.
pub fn compile(
    program: &Program,
    sites: &[Site],
    maps: &Maps,
    thread_pointer: Option<u32>,
) -> Result<Compiled> {
    let code = &mut Assembler::default();
    let [start, step, hand_over] = [(); 3].map(|()| code.target());
    code.set(CONTEXT, R1);
    claim_slot(code, maps, hand_over);
    note_hit(code, sites);
    if let Some(offset) = thread_pointer {
        note_thread_pointer(code, offset);
    }
    walk(code, start, step);
    send(code, maps);
    code.set(R1, 0);
    code.atomic(ATOMIC_EXCHANGE, scratch::IS_CLAIMED, R1);

    code.place(hand_over);
    code.set(R1, CONTEXT);
    code.set_map(R2, maps.next_program.as_fd());
    code.set(R3, 0);
    code.helper(BPF_FUNC_tail_call);
    code.exit_with(0);

    let functions = [(start, &program.start), (step, &program.step)].map(|(function, ops)| {
        let position = code.place(function);
        function::compile(code, ops, maps.slots.as_fd());
        position
    });
    Ok(Compiled { instructions: std::mem::take(code).finish()?, functions })
}

/// Each CPU tries a slot of its own first, which is likely to be free and in its cache.
fn claim_slot(code: &mut Assembler, maps: &Maps, none_is_free: Target) {
    let (again, claimed) = (code.target(), code.target());
    code.helper(BPF_FUNC_get_smp_processor_id);
    code.set(SLOT, R0);
    code.set(COUNTER, 0);
    code.place(again);
    code.apply(BPF_AND, SLOT, scratch::SLOTS - 1);
    scratch::look_up(code, maps.slots.as_fd(), SLOT, none_is_free);
    code.set(SCRATCH, R0);
    code.set(R1, 1);
    code.atomic(ATOMIC_EXCHANGE, scratch::IS_CLAIMED, R1);
    code.jump_if(R1, BPF_JEQ, 0, claimed);
    code.apply(BPF_ADD, SLOT, 1);
    code.apply(BPF_ADD, COUNTER, 1);
    code.jump_if(COUNTER, BPF_JLT, scratch::SLOTS, again);
    code.jump(none_is_free);
    code.place(claimed);
}

fn note_hit(code: &mut Assembler, sites: &[Site]) {
    for offset in (0..i32::from(registers::COUNT)).map(|position| 8 * position) {
        code.load(R1, (CONTEXT, offset), 8);
        code.store((SCRATCH, scratch::REGISTERS.1 + offset), 8, R1);
    }
    let saved = |position: u8| (CONTEXT, 8 * i32::from(position));
    code.load(R1, saved(registers::STACK_POINTER), 8);
    code.store(scratch::STACK_POINTER, 8, R1);
    code.helper(BPF_FUNC_ktime_get_ns);
    code.store(scratch::TIME, 8, R0);
    code.set(R1, CONTEXT);
    code.helper(BPF_FUNC_get_attach_cookie);
    code.store(scratch::COOKIE, 8, R0);
    code.store(scratch::RECIPE, 2, i32::from(DUMP_RECIPE));
    code.set_address(R1, scratch::COMM);
    code.set(R2, 16);
    code.helper(BPF_FUNC_get_current_comm);

    // The file's load address is the instruction pointer less the site's address in the file.
    for (number, site) in (0..).zip(sites).filter(|(_, site)| site.reads.stack) {
        let other = code.target();
        code.load(R1, scratch::SITE, 2);
        code.jump_if(R1, BPF_JNE, number, other);
        code.load(R1, saved(registers::INSTRUCTION_POINTER), 8);
        code.set_wide(R2, site.address);
        code.apply(BPF_SUB, R1, R2);
        code.store(scratch::LOAD_ADDRESS, 8, R1);
        code.place(other);
    }
}

fn note_thread_pointer(code: &mut Assembler, offset_in_task: u32) {
    code.helper(BPF_FUNC_get_current_task);
    code.set_address(R3, (R0, offset_in_task as i32));
    code.set_address(R1, scratch::THREAD_POINTER);
    code.set(R2, 8);
    code.helper(BPF_FUNC_probe_read_kernel);
}

/// `start` and `step` are global BPF functions, so the verifier checks each once, however often it
/// is called.
fn walk(code: &mut Assembler, start: Target, step: Target) {
    let (again, ended) = (code.target(), code.target());
    let call = |code: &mut Assembler, function| {
        code.set(R1, SLOT);
        code.call(function);
        code.jump_if(R0, BPF_JNE, GOES_ON, ended);
    };
    code.store(scratch::LENGTH, 8, 0);
    code.store(scratch::ENDING, 8, Ending::Cut as i32);
    call(code, start);
    code.set(COUNTER, 0);
    code.place(again);
    call(code, step);
    code.apply(BPF_ADD, COUNTER, 1);
    code.jump_if(COUNTER, BPF_JLT, Program::MAX_STEPS, again);
    code.place(ended);
}

/// A dump that does not fit in the ring buffer is lost, and its hit then has an unknown stack.
/// Sending never wakes the reader. The dump's size is added to `sent_bytes`, and the hit that
/// follows wakes the reader if that count has grown large enough.
fn send(code: &mut Assembler, maps: &Maps) {
    let (length, done) = (COUNTER, code.target());
    code.load(length, scratch::LENGTH, 8);
    code.jump_if(length, BPF_JGT, scratch::MAX_ITEM_BYTES, done);
    code.apply(BPF_ADD, length, scratch::ITEMS.1 - scratch::HIT.1);
    code.set_map(R1, maps.hits.as_fd());
    code.set_address(R2, scratch::HIT);
    code.set(R3, length);
    code.set(R4, NO_WAKEUP);
    code.helper(BPF_FUNC_ringbuf_output);
    code.set(R1, 0);
    scratch::look_up(code, maps.sent_bytes.as_fd(), R1, done);
    code.atomic(ATOMIC_ADD, (R0, 0), length);
    code.place(done);
}
