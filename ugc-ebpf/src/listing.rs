//! Lists the threads of a target for ugc, which runs this on a thread of its own.
//!
//! `/proc` would take ten times as long, and would not give the addresses that a roster needs.

use aya_ebpf::{macros::map, maps::Array};
use ugc_common::{Listing, NamedThread, Thread};

use crate::{
    kernel::{self, ThreadList, current_task, read, start_time_of},
    scheduler::{RunState, clock_at},
    settings::offset,
    verifier::non_null_mut,
};

#[map]
static LISTING: Array<Listing> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn fill() {
    let now = clock_at(kernel::now());
    // SAFETY: ugc runs this program on one thread at a time.
    let Some(listing) = LISTING.get_ptr_mut(0).map(|it| unsafe { &mut *it }) else { return };

    let list = ThreadList::of(first_thread(listing.descriptor));
    let mut task = match listing.after {
        0 => list.first(),
        after => ThreadList::next(after),
    };
    for entry in &mut listing.threads {
        if list.is_end(task) {
            listing.is_finished = 1;
            break;
        }
        // The list is read without a lock, so a thread that exits can lead the walk astray.
        if ThreadList::of(task) != list || !describe_thread(task, now, entry) {
            break;
        }
        listing.count += 1;
        task = ThreadList::next(task);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn describe_thread(task: u64, now: u64, entry: &mut NamedThread) -> bool {
    let Some(entry) = non_null_mut(entry) else { return false };
    let totals = RunState::of(task).totals(now);
    entry.thread = Thread { task, start_time: start_time_of(task), totals };
    entry.name = bytemuck::cast(read::<[u64; 2]>(task, offset!(task_name)));
    true
}

/// The first thread of the process in whose folder of `/proc` ugc has opened `descriptor`.
#[inline(always)]
fn first_thread(descriptor: u64) -> u64 {
    let table = read(read(current_task(), offset!(task_files)), offset!(files_table));
    let file = read(read::<u64>(table, offset!(table_files)) + 8 * descriptor, 0);
    let proc_inode = read::<u64>(file, offset!(file_inode)) - u64::from(offset!(proc_inode_inode));
    let pid = read(proc_inode, offset!(proc_inode_pid));
    read::<u64>(pid, offset!(pid_tasks)) - u64::from(offset!(task_pid_links))
}
