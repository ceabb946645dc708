//! Has the kernel verify and load a BPF program.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use anyhow::{Context, Result};
use aya_obj::generated::{bpf_attach_type, bpf_func_info, bpf_insn, bpf_map_type, bpf_prog_type};
use rbpf::ebpf::{EXIT, MOV64_IMM};

use super::{assembler::instruction, preemption, sys};

#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub name: &'a str,
    pub kind: bpf_prog_type,
    pub attach_type: Option<bpf_attach_type>,
    pub instructions: &'a [bpf_insn],
    /// Loaded BTF, and the start and the type of each function. With those, the verifier checks a
    /// global function on its own, and only once.
    pub functions: Option<(BorrowedFd<'a>, &'a [bpf_func_info])>,
}

impl Program<'_> {
    /// If the verifier refuses the program, the error has its reason.
    pub fn load(&self) -> Result<OwnedFd> {
        self.load_logging(&mut []).or_else(|error| {
            // A log slows the verifier down, so ugc asks for one only after a failure. The reason
            // comes last, and before Linux 6.4 a log that does not fit loses its end.
            let mut log = vec![0; 1 << 26];
            let _ = self.load_logging(&mut log);
            let log = log.split(|&byte| byte == 0).next().unwrap_or_default();
            let log = String::from_utf8_lossy(log);
            let reason = log.lines().rev().nth(1).map(|line| format!(" ({line})"));
            log::info!("{}", &log[log.floor_char_boundary(log.len().saturating_sub(1 << 20))..]);
            let reason = reason.unwrap_or_default();
            Err(error).context(format!("the kernel refused ugc's BPF program{reason}"))
        })
    }

    /// Loads the program so that it is safe under [`preemption`]. The verifier explains itself in
    /// `log`, unless that is empty.
    fn load_logging(&self, log: &mut [u8]) -> io::Result<OwnedFd> {
        // An array serves only one type of program, so each has its own, and keeps it alive.
        let array = sys::create_array(bpf_map_type::BPF_MAP_TYPE_PROG_ARRAY, 4, 1)?;
        match self.load_behind(&preemption::prologue(array.as_fd()), log) {
            Err(error) if preemption::is_prologue_refused(&error) => self.load_behind(&[], log),
            loaded => loaded,
        }
    }

    /// Jumps and calls are relative, so a prologue changes only where the functions start.
    fn load_behind(&self, prologue: &[bpf_insn], log: &mut [u8]) -> io::Result<OwnedFd> {
        let (btf, functions) = self.functions.unzip();
        let mut functions = functions.unwrap_or_default().to_vec();
        for function in functions.iter_mut().skip(1) {
            function.insn_off += prologue.len() as u32;
        }
        let instructions = [prologue, self.instructions].concat();
        let kind = (self.kind, self.attach_type);
        sys::load_program(self.name, kind, &instructions, btf.zip(Some(&functions)), log)
    }
}

/// Loads a tiny uprobe program, to learn whether the kernel has some feature.
pub fn load_trial(
    name: &str,
    attach_type: Option<bpf_attach_type>,
    instructions: &[bpf_insn],
) -> io::Result<OwnedFd> {
    let kind = bpf_prog_type::BPF_PROG_TYPE_KPROBE;
    Program { name, kind, attach_type, instructions, functions: None }.load_behind(&[], &mut [])
}

pub fn return_zero() -> [bpf_insn; 2] {
    [MOV64_IMM, EXIT].map(|code| instruction(code, 0, 0, 0, 0))
}
