//! Reads the kernel's own structures.

use core::mem::MaybeUninit;

use aya_ebpf::{
    bindings::bpf_pidns_info,
    helpers::{
        bpf_get_current_pid_tgid,
        generated::{
            bpf_get_current_task, bpf_get_ns_current_pid_tgid, bpf_ktime_get_ns,
            bpf_probe_read_kernel,
        },
    },
};
use bytemuck::Pod;

use crate::settings::{offset, setting};

/// The field at `offset` in the kernel object at `address`, or 0 if it cannot be read.
#[inline(always)]
pub fn read<T: Pod>(address: u64, offset: u32) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    let source = address.wrapping_add(offset.into());
    // SAFETY: the helper checks the source and fills all of `value`, with zeros if it fails.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, source as _);
        value.assume_init()
    }
}

/// The monotonic clock.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_current_task() }
}

/// The current thread's id in the namespace that ugc reports in, `depth` above its own.
#[inline(always)]
pub fn tid(depth: u8) -> u32 {
    if setting!(namespace_inode) == 0 {
        return bpf_get_current_pid_tgid() as u32;
    }
    if depth == 0 {
        let mut ids = bpf_pidns_info { pid: 0, tgid: 0 };
        let (device, inode) = (setting!(namespace_device), setting!(namespace_inode));
        // SAFETY: `ids` has the size that is passed.
        unsafe { bpf_get_ns_current_pid_tgid(device, inode, &mut ids, size_of_val(&ids) as u32) };
        return ids.pid;
    }
    // The helper only answers for a thread's innermost namespace.
    let pid = read(current_task(), offset!(task_pid));
    let level = read::<u32>(pid, offset!(pid_level)).wrapping_sub(depth.into());
    read(pid, offset!(pid_numbers).wrapping_add(level.wrapping_mul(offset!(upid_size))))
}

/// When `task` started, by the monotonic clock.
#[inline(always)]
pub fn start_time_of(task: u64) -> u64 {
    read(task, offset!(task_start_time))
}

/// The kernel's circular list of a process's threads, to whose end it adds each new one.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadList {
    head: u64,
}

impl ThreadList {
    /// The offsets in a `struct list_head`.
    const NEXT: u32 = 0;
    const PREVIOUS: u32 = 8;

    #[inline(always)]
    pub fn of(task: u64) -> Self {
        let signal: u64 = read(task, offset!(task_signal));
        Self { head: signal + u64::from(offset!(signal_thread_head)) }
    }

    #[inline(always)]
    pub fn first(self) -> u64 {
        task_of(read(self.head, Self::NEXT))
    }

    #[inline(always)]
    pub fn last(self) -> u64 {
        task_of(read(self.head, Self::PREVIOUS))
    }

    #[inline(always)]
    pub fn next(task: u64) -> u64 {
        task_of(read(node_of(task), Self::NEXT))
    }

    #[inline(always)]
    pub fn previous(task: u64) -> u64 {
        task_of(read(node_of(task), Self::PREVIOUS))
    }

    /// Whether `task` is no thread, but what a step beyond either end gives.
    #[inline(always)]
    pub fn is_end(self, task: u64) -> bool {
        node_of(task) == self.head
    }
}

#[inline(always)]
fn node_of(task: u64) -> u64 {
    task + u64::from(offset!(task_thread_node))
}

#[inline(always)]
fn task_of(node: u64) -> u64 {
    node - u64::from(offset!(task_thread_node))
}
