//! The threads that a sample reads besides the one that hit the probe.
//!
//! A process may have thousands, and reading one takes up to a third of a microsecond. So ugc lists them
//! on a thread of its own, and puts the collector's workers on a [`Roster`].

use bytemuck::{Pod, Zeroable};

/// Threads that a [`Roster`] can hold.
pub const ROSTER_THREADS: usize = 192;
/// Attachments that can have a roster at once.
pub const MAX_ROSTERS: u32 = 8192;
/// Threads that one run of the program adds to a [`Listing`].
pub const LISTING_THREADS: usize = 16;

/// The scheduler's totals for one thread or several. Times are nanoseconds.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Totals {
    pub cpu: u64,
    /// Time spent runnable, without a CPU.
    pub wait: u64,
    pub major_faults: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Thread {
    /// The address of its `task_struct`, which is reused once it has exited.
    pub task: u64,
    /// By the monotonic clock. It tells the thread from a later one at that address.
    pub start_time: u64,
    /// As they were last read. So a thread that exits takes nothing out of a sum.
    pub totals: Totals,
}

/// The threads that the samples of one attachment read.
///
/// The kernel program adds each thread that is born, because a collector may start a worker in
/// the middle of a pause. Only ugc takes threads off.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Roster {
    /// Added to the sum over the threads, so that the sum does not jump when ugc changes them.
    pub offset: Totals,
    /// 1 if no thread has been left off. The sum then takes the CPU time of exited threads from the
    /// kernel's total of them, which also has those that no sample has seen.
    pub is_whole: u64,
    /// That total, as it was last read.
    pub exited_cpu: u64,
    /// The start time of the youngest thread that has been considered.
    pub youngest: u64,
    pub count: u64,
    pub threads: [Thread; ROSTER_THREADS],
}

/// A request for the next threads of a process, and the answer. They come oldest first.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Listing {
    /// ugc's descriptor of any file in the process's folder in `/proc`.
    pub descriptor: u64,
    /// The task to go on after, or 0 to begin.
    pub after: u64,
    pub count: u32,
    /// 1 if the last thread is among these.
    pub is_finished: u32,
    pub threads: [NamedThread; LISTING_THREADS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct NamedThread {
    pub thread: Thread,
    /// Ends with a NUL.
    pub name: [u8; 16],
}
