//! Reads the kernel's own structures.

use aya_ebpf::{
    bindings::bpf_pidns_info,
    helpers::{
        bpf_get_current_pid_tgid,
        generated::{bpf_get_current_task, bpf_get_ns_current_pid_tgid, bpf_probe_read_kernel},
    },
    macros::map,
    maps::Array,
};
use bytemuck::Pod;
use ugc_common::KernelLayout;

use crate::{
    settings::setting,
    words::{fresh, mask_unless_zero},
};

#[map]
pub static LAYOUT: Array<KernelLayout> = Array::with_max_entries(1, 0);

/// The field at `offset` in the kernel object at `address`, or 0 if it cannot be read.
#[inline(always)]
pub fn read<T: Pod>(address: u64, offset: u32) -> T {
    let mut value = core::mem::MaybeUninit::<T>::uninit();
    let source = address.wrapping_add(offset.into());
    // SAFETY: the helper checks the source and fills all of `value`, with zeros if it fails.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, source as _);
        value.assume_init()
    }
}

/// As [`read`], for an offset in the [`LAYOUT`].
#[inline(always)]
pub fn field<T: Pod>(address: u64, offset: &u32) -> T {
    read(address, fresh(offset))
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
    let Some(layout) = LAYOUT.get(0) else { return 0 };
    let pid = field(current_task(), &layout.task_pid);
    let level = field::<u32>(pid, &layout.pid_level).wrapping_sub(depth.into());
    read(pid, layout.pid_numbers.wrapping_add(level.wrapping_mul(layout.upid_size)))
}

/// When `task` started, by the monotonic clock.
#[inline(always)]
pub fn start_time_of(layout: &KernelLayout, task: u64) -> u64 {
    field(task, &layout.task_start_time)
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
    pub fn of(layout: &KernelLayout, task: u64) -> Self {
        Self {
            head: field::<u64>(task, &layout.task_signal) + u64::from(layout.signal_thread_head),
        }
    }

    #[inline(always)]
    pub fn first(self, layout: &KernelLayout) -> u64 {
        read::<u64>(self.head, Self::NEXT) - u64::from(fresh(&layout.task_thread_node))
    }

    #[inline(always)]
    pub fn last(self, layout: &KernelLayout) -> u64 {
        read::<u64>(self.head, Self::PREVIOUS) - u64::from(fresh(&layout.task_thread_node))
    }

    #[inline(always)]
    pub fn next(layout: &KernelLayout, task: u64) -> u64 {
        Self { head: task + u64::from(fresh(&layout.task_thread_node)) }.first(layout)
    }

    #[inline(always)]
    pub fn previous(layout: &KernelLayout, task: u64) -> u64 {
        Self { head: task + u64::from(fresh(&layout.task_thread_node)) }.last(layout)
    }

    /// All ones, unless `task` is no thread, but what a step beyond either end gives.
    #[inline(always)]
    pub fn holds(self, layout: &KernelLayout, task: u64) -> u64 {
        mask_unless_zero((task + u64::from(fresh(&layout.task_thread_node))) ^ self.head)
    }
}
