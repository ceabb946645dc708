//! Lists the threads of a target for ugc, which runs this on a thread of its own.
//!
//! `/proc` would take ten times as long, and would not give the addresses that a roster needs.

use aya_ebpf::{helpers::generated::bpf_ktime_get_ns, macros::map, maps::Array};
use ugc_common::{KernelLayout, Listing, NamedThread, Totals};

use crate::{
    kernel::{LAYOUT, ThreadList, current_task, field, read, start_time_of},
    scheduler::{Glance, clock_at},
};

#[map]
static LISTING: Array<Listing> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn fill() {
    // SAFETY: the helper only reads the clock.
    let now = clock_at(unsafe { bpf_ktime_get_ns() });
    let (Some(layout), Some(now)) = (LAYOUT.get(0), now) else { return };
    // SAFETY: ugc runs this program on one thread at a time.
    let Some(listing) = LISTING.get_ptr_mut(0).map(|it| unsafe { &mut *it }) else { return };

    let list = ThreadList::of(layout, first_thread(layout, listing.descriptor));
    let mut task = match listing.after {
        0 => list.first(layout),
        after => ThreadList::next(layout, after),
    };
    for NamedThread { thread, name } in &mut listing.threads {
        if list.holds(layout, task) == 0 {
            listing.is_finished = 1;
            break;
        }
        // The list is read without a lock, so a thread that exits can lead the walk astray.
        if ThreadList::of(layout, task) != list {
            break;
        }
        (thread.task, thread.start_time) = (task, start_time_of(layout, task));
        let glance = Glance::at(layout, task);
        thread.totals = Totals {
            cpu: glance.cpu_time(layout, task, now),
            wait: glance.wait_time(layout, task, now),
            major_faults: field(task, &layout.task_major_faults),
        };
        *name = field(task, &layout.task_name);
        listing.count += 1;
        task = ThreadList::next(layout, task);
    }
}

/// The first thread of the process in whose folder of `/proc` ugc has opened `descriptor`.
#[inline(always)]
fn first_thread(layout: &KernelLayout, descriptor: u64) -> u64 {
    let table = field(field(current_task(), &layout.task_files), &layout.files_table);
    let file = read(field::<u64>(table, &layout.table_files) + 8 * descriptor, 0);
    let proc_inode = field::<u64>(file, &layout.file_inode) - u64::from(layout.proc_inode_inode);
    let pid = field(proc_inode, &layout.proc_inode_pid);
    field::<u64>(pid, &layout.pid_tasks) - u64::from(layout.task_pid_links)
}
