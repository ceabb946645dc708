//! Where the running kernel keeps the fields that ugc's program reads, from the kernel's BTF.

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    slice,
};

use anyhow::{Context, Result, bail};
use nix::sys::mman::{MapFlags, ProtFlags};
use ugc_common::KernelOffsets;

use super::{btf::Btf, registers, sys::Mapping};

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
const STRUCTS: [&str; 13] = [
    "task_struct",
    "signal_struct",
    "pid",
    "upid",
    "cfs_rq",
    "rq",
    "task_group",
    "files_struct",
    "fdtable",
    "file",
    "proc_inode",
    "perf_event",
    "bpf_uprobe_multi_link",
];

/// Which counters a kernel keeps beyond CPU time and faults.
#[derive(Clone, Copy, Debug)]
pub struct Counters {
    pub waiting: bool,
    pub throttling: bool,
}

#[derive(Clone, Copy)]
pub struct KernelFields {
    pub offsets: KernelOffsets,
    /// The first of the fields that samples need which this kernel lacks.
    missing: Option<&'static str>,
    /// Where a task keeps the register that leads to its thread-local data.
    pub thread_pointer: Option<u32>,
}

/// Gives `read` the running kernel's types.
pub fn with_kernel_types<T>(read: impl FnOnce(&Btf) -> Result<T>) -> Result<T> {
    let unreadable = || format!("cannot read {BTF_PATH}");
    let file = match File::open(BTF_PATH) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("the kernel has no BTF ({BTF_PATH}: {error}); it needs CONFIG_DEBUG_INFO_BTF")
        }
        file => file.with_context(unreadable)?,
    };
    let length = file.metadata().with_context(unreadable)?.len() as usize;
    let parse = |btf: &[u8]| {
        read(&Btf::parse(btf, &STRUCTS).with_context(|| format!("{BTF_PATH} is not BTF"))?)
    };
    // Only Linux 6.16 and later let the file be mapped.
    match Mapping::new(file.as_fd(), 0, length, ProtFlags::PROT_READ, MapFlags::MAP_PRIVATE) {
        // SAFETY: the kernel's BTF never changes.
        Ok(pages) => parse(unsafe { slice::from_raw_parts(pages.at(0, length), length) }),
        Err(_) => parse(&fs::read(BTF_PATH).with_context(unreadable)?),
    }
}

impl KernelFields {
    pub fn of_running_kernel() -> Result<Self> {
        with_kernel_types(Self::among)
    }

    fn among(types: &Btf) -> Result<Self> {
        let mut missing = Vec::new();
        let mut field = |path: &'static str| {
            types.offset(path).unwrap_or_else(|| {
                missing.push(path);
                0
            })
        };
        let required =
            |path| types.offset(path).with_context(|| format!("the kernel has no {path}"));
        let optional = |path| types.offset(path).unwrap_or(0);
        let offsets = KernelOffsets {
            task_pid: required("task_struct.thread_pid")?,
            pid_level: required("pid.level")?,
            pid_numbers: required("pid.numbers")? + required("upid.nr")?,
            upid_size: types.size_of("upid").context("the kernel has no upid")?,

            task_signal: field("task_struct.signal"),
            task_thread_node: field("task_struct.thread_node"),
            task_start_time: field("task_struct.start_time"),
            task_name: field("task_struct.comm"),
            task_state: field("task_struct.__state"),
            task_on_cpu: field("task_struct.on_cpu"),
            task_cpu_time: field("task_struct.se.sum_exec_runtime"),
            task_exec_start: field("task_struct.se.exec_start"),
            task_cfs_rq: field("task_struct.se.cfs_rq"),
            task_major_faults: field("task_struct.maj_flt"),
            task_sleeps: field("task_struct.nvcsw"),
            signal_thread_head: field("signal_struct.thread_head"),
            signal_cpu_time: field("signal_struct.sum_sched_runtime"),
            cfs_rq_rq: field("cfs_rq.rq"),
            rq_clock: field("rq.clock"),
            rq_clock_task: field("rq.clock_task"),

            task_files: field("task_struct.files"),
            files_table: field("files_struct.fdt"),
            table_files: field("fdtable.fd"),
            file_inode: field("file.f_inode"),
            proc_inode_inode: field("proc_inode.vfs_inode"),
            proc_inode_pid: field("proc_inode.pid"),
            pid_tasks: field("pid.tasks"),
            task_pid_links: field("task_struct.pid_links"),

            task_run_delay: optional("task_struct.sched_info.run_delay"),
            task_last_queued: optional("task_struct.sched_info.last_queued"),
            task_group: optional("task_struct.sched_task_group"),
            group_parent: optional("task_group.parent"),
            group_throttled_time: optional("task_group.cfs_bandwidth.throttled_time"),
        };
        let thread_pointer = types.offset(registers::THREAD_POINTER);
        Ok(Self { offsets, missing: missing.first().copied(), thread_pointer })
    }

    /// Fails if this kernel's scheduler cannot be sampled at all.
    pub fn counters(&self) -> Result<Counters> {
        if let Some(path) = self.missing {
            bail!("the kernel has no {path}");
        }
        let offsets = &self.offsets;
        Ok(Counters {
            waiting: offsets.task_run_delay != 0 && offsets.task_last_queued != 0,
            throttling: ![offsets.task_group, offsets.group_parent, offsets.group_throttled_time]
                .contains(&0),
        })
    }
}
