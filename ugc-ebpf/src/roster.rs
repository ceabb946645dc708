//! Reads the threads on an attachment's [`Roster`], and puts new ones on it.
//!
//! Two threads of a process may do this at once. They need no lock, because each writes what the
//! other would have written.

use aya_ebpf::{bindings::BPF_F_NO_PREALLOC, macros::map, maps::HashMap};
use ugc_common::{CURSOR_BYTES, MAX_ROSTERS, ROSTER_THREADS, Roster, Sample, Totals};

use crate::{
    kernel::{ThreadList, read, start_time_of},
    scheduler::RunState,
    settings::offset,
    verifier::{non_null_mut, reload, rolled},
};

/// Of the threads born since the previous sample, this many of the youngest go on the roster:
/// a collector starts workers when a pause first needs them.
const YOUNGEST: usize = 96;
/// If there are more, those among the process's first threads go on it too: a runtime starts its
/// other workers before the program can start any thread.
const OLDEST: usize = 32;

/// By attachment.
#[map]
static ROSTERS: HashMap<u32, Roster> = HashMap::with_max_entries(MAX_ROSTERS, BPF_F_NO_PREALLOC);

/// Adds the roster's threads to `sample`, which already has the current one, `own`.
#[inline(always)]
pub fn add_threads(attachment: u32, own: u64, now: u64, sample: &mut Sample) {
    // SAFETY: the entry outlives this run. When ugc changes a roster, it replaces the whole entry.
    let Some(roster) = ROSTERS.get_ptr_mut(attachment).map(|it| unsafe { &mut *it }) else {
        return;
    };
    add_totals(sample, &roster.offset);
    if roster.is_whole != 0 {
        roster.exited_cpu = read(read(own, offset!(task_signal)), offset!(signal_cpu_time));
        sample.cpu += roster.exited_cpu;
    }
    enrol_new_threads(roster, own);
    sample.is_roster_full = (reload(&roster.count) / ROSTER_THREADS as u64) as u32;
    for index in rolled(ROSTER_THREADS) {
        if !add_thread(roster, index, own, now, sample) {
            break;
        }
    }
}

/// Returns whether the roster has a thread after the one at `index`.
#[unsafe(no_mangle)]
#[inline(never)]
fn add_thread(roster: &mut Roster, index: usize, own: u64, now: u64, sample: &mut Sample) -> bool {
    let (Some(roster), Some(sample)) = (non_null_mut(roster), non_null_mut(sample)) else {
        return false;
    };
    let count = reload(&roster.count) as usize;
    let Some(thread) = roster.threads.get_mut(index).filter(|_| index < count) else {
        return false;
    };
    let state = RunState::of(thread.task);
    if !state.has_slept_since(&thread.totals) {
        // Another thread may have this one's address by now.
        let is_same = start_time_of(thread.task) == thread.start_time;
        if is_same {
            thread.totals = state.totals(now);
            sample.false_wait += state.false_wait(now);
        }
        // A thread loses its PID when its time goes into the total of the exited ones.
        if roster.is_whole != 0 && (!is_same || read::<u64>(thread.task, offset!(task_pid)) == 0) {
            thread.totals.cpu = 0;
        }
    }
    if thread.task == own {
        // It is already counted. By its turn it may have been preempted, and moved on.
        sample.is_on_roster = 1;
    } else {
        add_totals(sample, &thread.totals);
    }
    index + 1 < count
}

#[inline(always)]
fn add_totals(sample: &mut Sample, totals: &Totals) {
    sample.cpu += totals.cpu;
    sample.wait += totals.wait;
    sample.major_faults += totals.major_faults as u32;
}

/// A walk along a process's threads, in search of new ones.
struct Cursor {
    list: ThreadList,
    task: u64,
    /// The walk seeks the threads that started after the one time, and no later than the other.
    after: u64,
    until: u64,
    /// The roster's count, with the threads that the walk has added.
    count: u64,
}

const _: () = assert!(size_of::<Cursor>() == CURSOR_BYTES);

#[unsafe(no_mangle)]
#[inline(never)]
fn enrol_new_threads(roster: &mut Roster, own: u64) -> bool {
    let Some(roster) = non_null_mut(roster) else { return false };
    // Another thread that reads the new count must also read the new time, or it would add the
    // same threads a second time. So the two are read in this order, and written in the other.
    let (count, after) = (reload(&roster.count), reload(&roster.youngest));
    let list = ThreadList::of(own);
    let task = list.last();
    let youngest = start_time_of(task);
    if youngest <= after {
        return false;
    }

    let cursor = &mut Cursor { list, task, after, until: youngest, count };
    if rolled(YOUNGEST).all(|_| enrol_and_go_back(roster, cursor)) {
        cursor.task = list.first();
        rolled(OLDEST).all(|_| enrol_and_go_on(roster, cursor));
    }
    // SAFETY: both come from a reference.
    unsafe {
        (&raw mut roster.youngest).write_volatile(youngest);
        (&raw mut roster.count).write_volatile(cursor.count);
    }
    true
}

/// Adds the cursor's thread, which started at `until`. Returns whether the one before is new too.
#[unsafe(no_mangle)]
#[inline(never)]
fn enrol_and_go_back(roster: &mut Roster, cursor: &mut Cursor) -> bool {
    let (Some(roster), Some(cursor)) = (non_null_mut(roster), non_null_mut(cursor)) else {
        return false;
    };
    cursor.enrol(roster, cursor.until);
    cursor.task = ThreadList::previous(cursor.task);
    cursor.until = start_time_of(cursor.task);
    !cursor.list.is_end(cursor.task) && cursor.until > cursor.after
}

/// Adds the cursor's thread if it is new. Returns false once the walk is past those that it seeks.
#[unsafe(no_mangle)]
#[inline(never)]
fn enrol_and_go_on(roster: &mut Roster, cursor: &mut Cursor) -> bool {
    let (Some(roster), Some(cursor)) = (non_null_mut(roster), non_null_mut(cursor)) else {
        return false;
    };
    let start_time = start_time_of(cursor.task);
    if start_time > cursor.until || cursor.list.is_end(cursor.task) {
        return false;
    }
    if start_time > cursor.after {
        cursor.enrol(roster, start_time);
    }
    cursor.task = ThreadList::next(cursor.task);
    true
}

impl Cursor {
    #[inline(always)]
    fn enrol(&mut self, roster: &mut Roster, start_time: u64) {
        if let Some(slot) = roster.threads.get_mut(self.count as usize) {
            (slot.task, slot.start_time) = (self.task, start_time);
            self.count += 1;
        }
    }
}
