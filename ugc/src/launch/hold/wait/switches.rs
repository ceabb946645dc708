//! When a thread last went to sleep. The kernel forgets that as it wakes the thread, so a dummy perf
//! event notes each of its context switches. Nothing reads those until the question comes up.

use std::{
    ffi::c_void,
    io,
    num::NonZeroUsize,
    os::fd::{AsRawFd, BorrowedFd},
    ptr::NonNull,
    time::{Duration, Instant},
};

use nix::{
    sys::mman::{self, MapFlags, ProtFlags},
    unistd::Pid,
};
use perf_event::{Builder, Clock, SampleFlag, events::Software};

/// Where `struct perf_event_mmap_page` has `data_head`.
const HEAD_OFFSET: usize = 1024;
const PERF_RECORD_MISC_SWITCH_OUT: u16 = 1 << 13;
const PERF_RECORD_MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;

/// A `PERF_RECORD_SWITCH`, which is all that the event writes.
#[repr(C)]
#[derive(Clone, Copy)]
struct Switch {
    _kind: u32,
    misc: u16,
    _size: u16,
    time_ns: u64,
}

/// A page of bookkeeping and a page of records. The mapping keeps the event alive, and because it
/// is read-only, the kernel overwrites the oldest records.
pub struct SwitchLog {
    pages: NonNull<c_void>,
    opened_at: Instant,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for SwitchLog {}

fn page_size() -> usize {
    procfs::page_size() as usize
}

impl SwitchLog {
    pub fn open(thread: Pid) -> io::Result<Self> {
        let opened_at = Instant::now();
        let mut event = Builder::new(Software::DUMMY);
        event.observe_pid(thread.as_raw()).context_switch(true).enabled(true);
        event.clockid(Clock::MONOTONIC).sample(SampleFlag::TIME).sample_id_all(true);
        let event = event.build()?;
        let length = NonZeroUsize::new(2 * page_size()).expect("a page has bytes");
        // SAFETY: `event` outlives the borrow, and the kernel chooses the address.
        let pages = unsafe {
            let event = BorrowedFd::borrow_raw(event.as_raw_fd());
            mman::mmap(None, length, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, event, 0)?
        };
        Ok(Self { pages, opened_at })
    }

    /// For a stopped thread, the time from the start of its last sleep until this stop.
    pub fn time_since_sleep(&self) -> Duration {
        let kind = PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        let mut sleeps =
            self.newest_first().filter(|it| it.misc & kind == PERF_RECORD_MISC_SWITCH_OUT);
        match (sleeps.next(), sleeps.next()) {
            (Some(stop), Some(sleep)) => Duration::from_nanos(stop.time_ns - sleep.time_ns),
            // It was asleep already when the log began.
            _ if self.newest_first().count() < Self::capacity() => self.opened_at.elapsed(),
            _ => Duration::ZERO,
        }
    }

    fn capacity() -> usize {
        page_size() / size_of::<Switch>()
    }

    fn newest_first(&self) -> impl Iterator<Item = Switch> {
        // SAFETY: the offset lies in the first page.
        let head = unsafe { self.pages.byte_add(HEAD_OFFSET).cast::<u64>().read_volatile() };
        let written = head as usize / size_of::<Switch>();
        (0..written).rev().take(Self::capacity()).map(|number| {
            // SAFETY: the index lies in the second page, and any bytes make a `Switch`.
            unsafe {
                let records = self.pages.byte_add(page_size()).cast::<Switch>();
                records.add(number % Self::capacity()).read_volatile()
            }
        })
    }
}

impl Drop for SwitchLog {
    fn drop(&mut self) {
        // SAFETY: nothing else refers to the mapping.
        let _ = unsafe { mman::munmap(self.pages, 2 * page_size()) };
    }
}
