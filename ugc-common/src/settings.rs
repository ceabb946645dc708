//! What ugc tells the kernel program about the machine.

use bytemuck::{Pod, Zeroable};

/// Fixed before loading, so the verifier drops the code that they turn off.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Settings {
    /// The PID namespace that ugc reports in; both 0 for the initial one.
    pub namespace_device: u64,
    pub namespace_inode: u64,
    pub ring_bytes: u32,
    /// Positions in `struct pt_regs`.
    pub instruction_pointer: u8,
    pub stack_pointer: u8,
    /// How many words of `struct pt_regs` a recipe may name.
    pub registers: u8,
    pub _padding: [u8; 1],
}

/// Where the running kernel keeps the fields that the program reads, from its BTF.
/// A field that this kernel lacks is 0; what is read from there is never shown.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct KernelOffsets {
    pub task_pid: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub upid_size: u32,

    pub task_signal: u32,
    pub task_thread_node: u32,
    pub task_start_time: u32,
    pub task_name: u32,
    pub task_state: u32,
    pub task_on_cpu: u32,
    pub task_cpu_time: u32,
    pub task_exec_start: u32,
    pub task_cfs_rq: u32,
    pub task_run_delay: u32,
    pub task_last_queued: u32,
    pub task_major_faults: u32,
    pub task_sleeps: u32,
    pub task_group: u32,
    pub signal_thread_head: u32,
    pub signal_cpu_time: u32,
    pub cfs_rq_rq: u32,
    pub rq_clock: u32,
    pub rq_clock_task: u32,
    pub group_parent: u32,
    pub group_throttled_time: u32,

    pub task_files: u32,
    pub files_table: u32,
    pub table_files: u32,
    pub file_inode: u32,
    pub proc_inode_inode: u32,
    pub proc_inode_pid: u32,
    pub pid_tasks: u32,
    pub task_pid_links: u32,
}
