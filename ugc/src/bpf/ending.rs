//! How a process ended, as the kernel has noted it.
//!
//! Only its parent is told a process's status, and nobody is told that the OOM killer chose it. But
//! a link holds on to the task that it probes, and so to its `signal_struct`, which has both. ugc
//! reads them there once the process has gone. That hooks nothing, and costs nothing until then.

use std::{
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
};

use anyhow::{Context, Result};
use aya_obj::generated::{bpf_func_id, bpf_prog_type};
use rbpf::ebpf::BPF_ADD;

use super::{
    assembler::{Assembler, R0, R1, R2, R3, Reg, STACK},
    attach::LinkKind,
    fields,
    program::Program,
    sys,
};
use crate::process::Ending;

/// In `include/linux/sched/signal.h`. With it set, `group_exit_code` is the status for `wait`.
const SIGNAL_GROUP_EXIT: u32 = 0x4;
/// How many words are loaded on the way from ugc's own task to a field of the target's.
const LOADS: usize = 8;

pub struct EndingReader {
    program: OwnedFd,
    /// The offsets that lead from a task to its array of open files...
    to_files: [u32; 3],
    /// ...and from the file of a link, or of a perf event, to the target's `signal_struct`.
    to_signal: [u32; 3],
    flags: u32,
    exit_code: u32,
    oom_mm: u32,
}

impl EndingReader {
    pub fn load(link_kind: LinkKind) -> Result<Self> {
        let instructions = follow_offsets().finish()?;
        let kind = bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT;
        let (name, attach_type, functions) = ("ugc_ending", None, None);
        let program =
            Program { name, kind, attach_type, instructions: &instructions, functions }.load()?;
        fields::with_kernel_types(|types| {
            let field =
                |path| types.offset(path).with_context(|| format!("the kernel has no {path}"));
            let task = match link_kind {
                LinkKind::Multi => field("bpf_uprobe_multi_link.task")?
                    .checked_sub(field("bpf_uprobe_multi_link.link")?)
                    .context("the kernel's links have an unknown layout")?,
                LinkKind::Perf => field("perf_event.hw.target")?,
            };
            Ok(Self {
                program,
                to_files: [
                    field("task_struct.files")?,
                    field("files_struct.fdt")?,
                    field("fdtable.fd")?,
                ],
                to_signal: [field("file.private_data")?, task, field("task_struct.signal")?],
                flags: field("signal_struct.flags")?,
                exit_code: field("signal_struct.group_exit_code")?,
                oom_mm: field("signal_struct.oom_mm")?,
            })
        })
    }

    /// `holder` is a multi link, or a perf event. `None` if its process has not ended.
    pub fn read(&self, holder: BorrowedFd) -> Option<Ending> {
        let read = |field: u32| {
            let file = holder.as_raw_fd() as u32 * 8;
            let offsets = [&self.to_files[..], &[file], &self.to_signal, &[field]].concat();
            let arguments = Vec::from_iter(offsets.into_iter().map(u64::from));
            sys::run_once(self.program.as_fd(), &arguments).ok()
        };
        (read(self.flags)? & SIGNAL_GROUP_EXIT != 0).then_some(Ending {
            status: ExitStatus::from_raw(read(self.exit_code)?.cast_signed()),
            is_oom_victim: read(self.oom_mm)? | read(self.oom_mm + 4)? != 0,
        })
    }
}

/// A program that starts at the calling task, loads the word at each of its arguments' offsets in
/// turn, and returns the low half of the last. A load that fails gives 0.
fn follow_offsets() -> Assembler {
    const ARGUMENTS: Reg = Reg(6);
    let (mut code, word) = (Assembler::default(), (STACK, -8));
    code.set(ARGUMENTS, R1);
    code.helper(bpf_func_id::BPF_FUNC_get_current_task);
    for argument in 0..LOADS as i32 {
        code.load(R3, (ARGUMENTS, 8 * argument), 8);
        code.apply(BPF_ADD, R3, R0);
        code.set_address(R1, word);
        code.set(R2, 8);
        code.helper(bpf_func_id::BPF_FUNC_probe_read_kernel);
        code.load(R0, word, 8);
    }
    code.exit_with(R0);
    code
}
