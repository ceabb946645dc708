//! Where the running kernel keeps the fields that ugc's program reads, from the kernel's BTF.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, anyhow};
use btf_rs::{Backend, Btf, Struct, Type};
use ugc_common::KernelLayout;

use crate::code::arch;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
const STRUCTS: [&str; 11] = [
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
];

/// Which counters a kernel keeps beyond CPU time and faults.
#[derive(Clone, Copy, Debug)]
pub struct Counters {
    pub waiting: bool,
    pub throttling: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub offsets: KernelLayout,
    /// The error says why this kernel's scheduler cannot be sampled at all.
    pub counters: Result<Counters, String>,
    /// Where a task keeps the register that leads to its thread-local data.
    pub thread_pointer: Option<u32>,
}

impl Layout {
    pub fn of_running_kernel() -> Result<Self> {
        let types = Types::read(Path::new(BTF_PATH))?;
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
        let offsets = KernelLayout {
            task_pid: required("task_struct.thread_pid")?,
            pid_level: required("pid.level")?,
            pid_numbers: required("pid.numbers")? + required("upid.nr")?,
            upid_size: types.structs["upid"].size() as u32,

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
        let counters = Counters {
            waiting: offsets.task_run_delay != 0 && offsets.task_last_queued != 0,
            throttling: ![offsets.task_group, offsets.group_parent, offsets.group_throttled_time]
                .contains(&0),
        };
        let counters =
            missing.first().map_or(Ok(counters), |path| Err(format!("the kernel has no {path}")));
        let thread_pointer = types.offset(arch::NATIVE.abi().thread_pointer_field);
        Ok(Self { offsets, counters, thread_pointer })
    }
}

struct Types {
    btf: Btf,
    structs: HashMap<&'static str, Struct>,
}

impl Types {
    fn read(path: &Path) -> Result<Self> {
        // Only Linux 6.16 and later let the file be mapped.
        let btf = (Btf::from_file_with_backend(path, Backend::Mmap)
            .or_else(|_| Btf::from_file(path)))
        .map_err(|error| {
            anyhow!("the kernel has no BTF ({BTF_PATH}: {error}); it needs CONFIG_DEBUG_INFO_BTF")
        })?;
        let mut structs = HashMap::new();
        // One pass finds them all; each look-up by name would be a pass of its own.
        for candidate in (1..).map_while(|id| btf.resolve_type_by_id(id).ok()) {
            let Type::Struct(candidate) = candidate else { continue };
            let name = btf.resolve_name(&candidate).unwrap_or_default();
            if let Some(&name) = STRUCTS.iter().find(|&&wanted| wanted == name) {
                structs.entry(name).or_insert(candidate);
            }
            if structs.len() == STRUCTS.len() {
                break;
            }
        }
        Ok(Self { btf, structs })
    }

    /// The offset in bytes of a field such as `task_struct.se.exec_start`.
    fn offset(&self, path: &str) -> Option<u32> {
        let (outermost, fields) = path.split_once('.')?;
        self.offset_in(self.structs.get(outermost)?, fields)
    }

    fn offset_in(&self, outer: &Struct, path: &str) -> Option<u32> {
        let (first, rest) =
            path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
        outer.members.iter().find_map(|member| {
            let inside = |path| match self.btf.resolve_chained_type(member).ok()? {
                Type::Struct(inner) | Type::Union(inner) => self.offset_in(&inner, path),
                _ => None,
            };
            let inner_offset = match self.btf.resolve_name(member).unwrap_or_default().as_str() {
                "" => inside(path)?,
                name if name == first => rest.map_or(Some(0), inside)?,
                _ => return None,
            };
            Some(member.bit_offset() / 8 + inner_offset)
        })
    }
}
