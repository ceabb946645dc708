//! The memory in which one walk works. It is far larger than a BPF stack, and must not belong to a
//! CPU (see `preemption`), so each walk claims one slot of an array for as long as it runs.

use std::{mem::offset_of, os::fd::BorrowedFd};

use aya_obj::generated::bpf_func_id::BPF_FUNC_map_lookup_elem;
use rbpf::ebpf::BPF_JEQ;
use ugc_common::RawHit;

use crate::{
    bpf::{
        assembler::{Address, Assembler, R0, R1, R2, Reg, STACK, Target},
        registers,
    },
    probe::stack::{Program, dump},
};

/// How many walks can run at once. One more would lose its stack.
pub const SLOTS: i32 = 32;
pub const BYTES: u32 = size_of::<Scratch>() as u32;
pub const MAX_DUMP_BYTES: usize = size_of::<Scratch>() - offset_of!(Scratch, hit);

/// Holds the slot's address, in every function.
pub const SCRATCH: Reg = Reg(6);

/// Only its layout is used.
#[repr(C)]
struct Scratch {
    is_claimed: u64,
    load_address: u64,
    thread_pointer: u64,
    /// The bytes of `items` in use.
    length: u64,
    registers: [u64; registers::COUNT as usize],
    variables: [u8; Program::VARIABLE_BYTES as usize],
    /// This field and the rest are sent as the dump. It starts as a hit does, so that the reader
    /// can tell which thread and probe it belongs to.
    hit: RawHit,
    header: dump::Header,
    items: [u8; MAX_ITEM_BYTES as usize],
}

/// The last item may begin at the limit of a dump.
pub const MAX_ITEM_BYTES: i32 =
    (dump::MAX_BYTES + dump::ITEM_HEADER_BYTES + dump::MAX_PART_BYTES) as i32;

macro_rules! fields {
    ($($name:ident = $($field:ident).+;)*) => {
        $(pub const $name: Address = (SCRATCH, offset_of!(Scratch, $($field).+) as i32);)*
    };
}
fields! {
    IS_CLAIMED = is_claimed;
    LOAD_ADDRESS = load_address;
    THREAD_POINTER = thread_pointer;
    LENGTH = length;
    REGISTERS = registers;
    VARIABLES = variables;
    HIT = hit;
    TIME = hit.time;
    COOKIE = hit.cookie;
    SITE = hit.cookie.site;
    RECIPE = hit.cookie.recipe;
    STACK_POINTER = hit.stack_pointer;
    COMM = header.comm;
    ENDING = header.ending;
    ITEMS = items;
}

/// Puts the address of element `index` of `array` in `R0`.
pub fn look_up(code: &mut Assembler, array: BorrowedFd, index: Reg, missing: Target) {
    let key = (STACK, -4);
    code.store(key, 4, index);
    code.set_map(R1, array);
    code.set_address(R2, key);
    code.helper(BPF_FUNC_map_lookup_elem);
    code.jump_if(R0, BPF_JEQ, 0, missing);
}
