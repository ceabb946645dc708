//! Stays awake between stops that come in quick succession.
//!
//! Each short command of a script makes five stops. If the holder sleeps between them, its CPU
//! goes idle, and waking that costs more than the stop itself, most of all in a virtual machine.

use std::{
    thread,
    time::{Duration, Instant},
};

use procfs::{Current, LoadAverage};

const SPIN: Duration = Duration::from_micros(300);

pub struct Spinner {
    cpus: usize,
}

impl Spinner {
    pub fn new() -> Self {
        Self { cpus: thread::available_parallelism().map_or(1, usize::from) }
    }

    /// Calls `check` until it gives a value: for a moment if a CPU is to spare, and otherwise once.
    pub fn wait_for<T>(&self, check: impl Fn() -> Option<T>) -> Option<T> {
        let mut found = check();
        if found.is_none() && self.has_spare_cpu() {
            let deadline = Instant::now() + SPIN;
            while found.is_none() && Instant::now() < deadline {
                thread::yield_now();
                found = check();
            }
        }
        found
    }

    /// The count of runnable threads includes this one.
    fn has_spare_cpu(&self) -> bool {
        self.cpus > 1 && LoadAverage::current().is_ok_and(|load| load.cur as usize <= self.cpus)
    }
}
