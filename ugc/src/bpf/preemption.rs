//! Keeps threads that preempt each other from sharing memory inside a BPF program.
//!
//! Since Linux 6.0 a uprobe's program runs with preemption on. A thread can be switched out half
//! way through it, and another can then run the same program on the same CPU. So nothing that a
//! program works in may belong to the CPU. Two things can:
//!
//! - **The stack.** Since Linux 6.13 the JIT gives a tracing program that uses 64 bytes or more a
//!   "private stack", of which there is one for each CPU. The second thread overwrites the first's
//!   variables, among them pointers that the verifier has vouched for, and the first then stores
//!   through them. No flag turns this off, but the verifier (`check_max_stack_depth`) leaves a
//!   program that contains a tail call on the thread's own kernel stack. So every program is
//!   loaded behind a tail call into an empty array, which falls through.
//! - **Per-CPU maps**, the usual scratch space of BPF programs. They are refused.
//!
//! Turning preemption off instead would take `bpf_preempt_disable`, which Linux 5.15 lacks and
//! which can only be found by parsing the kernel's BTF.
//!
//! `cargo xtask vm` checks the JIT's output on kernels that have private stacks.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use anyhow::{Result, ensure};
use aya_obj::generated::{BPF_PSEUDO_MAP_FD, bpf_func_id, bpf_insn, bpf_map_type};
use procfs::KernelVersion;
use rbpf::ebpf::{CALL, LD_DW_IMM, MOV64_IMM, MOV64_REG};

use super::assembler;

const PER_CPU_MAPS: [bpf_map_type; 4] = [
    bpf_map_type::BPF_MAP_TYPE_PERCPU_ARRAY,
    bpf_map_type::BPF_MAP_TYPE_PERCPU_HASH,
    bpf_map_type::BPF_MAP_TYPE_LRU_PERCPU_HASH,
    bpf_map_type::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE_DEPRECATED,
];

/// A tail call into `empty_array`. The verifier cannot know that the array stays empty, and keeps
/// the call.
pub fn prologue(empty_array: BorrowedFd) -> [bpf_insn; 6] {
    let instruction =
        |code, destination, source, imm| assembler::instruction(code, destination, source, 0, imm);
    [
        // The context arrives in r1, which a call clobbers. r6 survives it.
        instruction(MOV64_REG, 6, 1, 0),
        // r2 is the array. A 64-bit load takes two instructions.
        instruction(LD_DW_IMM, 2, BPF_PSEUDO_MAP_FD as u8, empty_array.as_raw_fd()),
        instruction(0, 0, 0, 0),
        // r3 is the index.
        instruction(MOV64_IMM, 3, 0, 0),
        instruction(CALL, 0, 0, bpf_func_id::BPF_FUNC_tail_call as i32),
        instruction(MOV64_REG, 1, 6, 0),
    ]
}

/// Whether `error` may be that of an arm64 kernel before 6.0, which refuses a tail call in a program
/// that has functions. Such a kernel has no private stacks, and so needs no prologue.
pub fn is_prologue_refused(error: &io::Error) -> bool {
    cfg!(target_arch = "aarch64")
        && error.raw_os_error() == Some(libc::EINVAL)
        && KernelVersion::current().is_ok_and(|version| version.major < 6)
}

pub fn refuse_per_cpu_map(name: &str, map: &aya_obj::Map) -> Result<()> {
    ensure!(
        PER_CPU_MAPS.iter().all(|&kind| kind as u32 != map.map_type()),
        "the BPF map {name} is per CPU, so threads that preempt each other would share it: \
         use the stack, the ring buffer, or a map keyed by thread"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use bpf_map_type::*;

    use super::*;

    #[test]
    fn only_per_cpu_maps_are_refused() {
        let check = |kind: bpf_map_type| {
            refuse_per_cpu_map("SCRATCH", &aya_obj::Map::new_from_params(kind as u32, 4, 8, 1, 0))
        };
        for kind in
            [BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_PERCPU_HASH, BPF_MAP_TYPE_LRU_PERCPU_HASH]
        {
            assert!(check(kind).unwrap_err().to_string().contains("SCRATCH is per CPU"));
        }
        for kind in [BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_RINGBUF] {
            check(kind).unwrap();
        }
    }
}
