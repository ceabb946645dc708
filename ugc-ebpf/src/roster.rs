//! Reads the threads on an attachment's [`Roster`], and puts newborn ones on it.
//!
//! Two threads of a process may do this at once. They need no lock, because each writes what the
//! other would have written.

use core::ops::Add;

use aya_ebpf::{bindings::BPF_F_NO_PREALLOC, macros::map, maps::HashMap};
use ugc_common::{KernelLayout, MAX_ROSTERS, ROSTER_THREADS, Roster, Sample, Thread, Totals};

use crate::{
    kernel::{ThreadList, field, start_time_of},
    scheduler::{Glance, is_asleep},
    words::{fresh, mask_if_less, mask_unless_zero, opaque, unless_zero},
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
pub fn add_threads(
    layout: &KernelLayout,
    attachment: u32,
    own: u64,
    now: u64,
    sample: &mut Sample,
) {
    // SAFETY: the entry outlives this run. When ugc changes a roster, it replaces the whole entry.
    let Some(roster) = ROSTERS.get_ptr_mut(attachment).map(|it| unsafe { &mut *it }) else {
        return;
    };
    add_totals(sample, &roster.offset, u64::MAX);
    if roster.is_whole != 0 {
        roster.exited_cpu = field(field(own, &layout.task_signal), &layout.signal_cpu_time);
        add(&mut sample.cpu, roster.exited_cpu);
    }
    admit_newborn(layout, ThreadList::of(layout, own), roster);
    sample.is_roster_full = (fresh(&roster.count) / ROSTER_THREADS as u64) as u32;

    for i in 0..ROSTER_THREADS {
        if i as u64 >= fresh(&roster.count) {
            break;
        }
        let thread = &mut roster.threads[i];
        let glance = Glance::at(layout, thread.task);
        unless_zero(glance.news_since(&thread.totals), || {
            update(layout, thread, &glance, &roster.is_whole, now, sample);
        });
        // This thread is already counted. By its turn it may have been preempted, and moved on.
        let is_other = mask_unless_zero(thread.task ^ own);
        add_totals(sample, &thread.totals, is_other);
        add(&mut sample.is_on_roster, !is_other as u32);
    }
}

/// Leaves the totals as they were if another thread has this one's address by now.
#[inline(always)]
fn update(
    layout: &KernelLayout,
    Thread { task, start_time, totals }: &mut Thread,
    glance: &Glance,
    is_whole: &u64,
    now: u64,
    sample: &mut Sample,
) {
    let is_same = !mask_unless_zero(start_time_of(layout, *task) ^ *start_time);
    let set =
        |total: &mut u64, value: u64| *total = opaque(value & is_same) | (fresh(total) & !is_same);
    set(&mut totals.wait, glance.wait_time(layout, *task, now));
    add(&mut sample.false_wait, is_asleep(layout, *task) & is_same & glance.queued_time(now));
    set(&mut totals.cpu, glance.cpu_time(layout, *task, now));
    set(&mut totals.major_faults, field(*task, &layout.task_major_faults));
    // A thread loses its PID when its time goes into the total of the exited ones.
    let is_alive = is_same & mask_unless_zero(field(*task, &layout.task_pid));
    totals.cpu &= is_alive | fresh(is_whole).wrapping_sub(1);
}

#[inline(always)]
fn admit_newborn(layout: &KernelLayout, list: ThreadList, roster: &mut Roster) {
    // Another thread that reads the new count must also read the new time, or it would admit the
    // same threads a second time. So the two are read in this order, and written in the other.
    let (mut count, known) = (fresh(&roster.count), fresh(&roster.youngest));
    let mut task = list.last(layout);
    let youngest = start_time_of(layout, task);
    if youngest <= known {
        return;
    }

    let mut start_time = youngest;
    for _ in 0..YOUNGEST {
        append(roster, &mut count, task, start_time, u64::MAX);
        task = ThreadList::previous(layout, task);
        start_time = opaque(start_time_of(layout, task) & list.holds(layout, task));
        if start_time <= known {
            break;
        }
    }
    let youngest_left = start_time;
    if youngest_left > known {
        task = list.first(layout);
        for _ in 0..OLDEST {
            start_time = start_time_of(layout, task);
            if start_time > youngest_left || list.holds(layout, task) == 0 {
                break;
            }
            append(roster, &mut count, task, start_time, mask_if_less(known, start_time));
            task = ThreadList::next(layout, task);
        }
    }
    // SAFETY: both come from a reference.
    unsafe {
        (&raw mut roster.youngest).write_volatile(youngest);
        (&raw mut roster.count).write_volatile(count);
    }
}

/// Writes the thread behind the others, and counts it if the mask `is_wanted` says so.
#[inline(always)]
fn append(roster: &mut Roster, count: &mut u64, task: u64, start_time: u64, is_wanted: u64) {
    let slot = &mut roster.threads[*count as usize % roster.threads.len()];
    (slot.task, slot.start_time) = (task, start_time);
    *count += 1 & is_wanted & mask_if_less(*count, ROSTER_THREADS as u64);
}

#[inline(always)]
fn add_totals(sample: &mut Sample, totals: &Totals, mask: u64) {
    add(&mut sample.cpu, totals.cpu & mask);
    add(&mut sample.wait, totals.wait & mask);
    add(&mut sample.major_faults, (totals.major_faults & mask) as u32);
}

/// Adds in place. The compiler would keep a copy of each total on the stack, and overflow it.
#[inline(always)]
fn add<T: Add<Output = T> + Copy>(total: &mut T, amount: T) {
    // SAFETY: it comes from a reference.
    unsafe { (&raw mut *total).write_volatile(fresh(total) + amount) };
}
