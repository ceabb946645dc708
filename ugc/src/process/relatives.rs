//! What `/proc` tells of a process's threads, its birth and its children.

use std::{io, time::Duration};

use nix::time::ClockId;
use procfs::process::StatFlags;

use super::{Process, io_error, read_in};

#[derive(Clone, Copy)]
pub struct Vitals {
    pub parent: u32,
    /// The time since it started. It may be too high by a clock tick.
    pub age: Duration,
    /// Whether it has not called `exec`, and so runs its parent's program.
    pub is_copy: bool,
    pub is_exiting: bool,
    /// The page faults of the children that it has reaped. Each child has some, so this rises even
    /// for one that nobody saw.
    pub faults_of_reaped: u64,
}

/// What the threads that are still running have done.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub cpu_ns: u64,
    /// How many times a thread was put on a CPU.
    pub switches: u64,
}

impl Process {
    pub fn vitals(&self) -> io::Result<Vitals> {
        let stat = self.stat()?;
        let has = |flag: StatFlags| stat.flags & flag.bits() != 0;
        let started = Duration::from_millis(stat.starttime * 1000 / procfs::ticks_per_second());
        Ok(Vitals {
            parent: stat.ppid as u32,
            age: Duration::from(ClockId::CLOCK_BOOTTIME.now()?).saturating_sub(started),
            is_copy: has(StatFlags::PF_FORKNOEXEC),
            is_exiting: has(StatFlags::PF_EXITING),
            faults_of_reaped: stat.cminflt,
        })
    }

    pub fn threads(&self) -> io::Result<Vec<u32>> {
        let tasks = self.handle()?.dir.tasks().map_err(io_error)?;
        Ok(tasks.filter_map(|task| Some(task.ok()?.tid as u32)).collect())
    }

    /// The children of all its threads. The kernel lists each under the thread that started it.
    pub fn children(&self) -> io::Result<Vec<u32>> {
        Ok(self.numbers_of_each_thread("children")?.flatten().map(|child| child as u32).collect())
    }

    /// The sum over its threads, which is zero on a kernel without `CONFIG_SCHED_INFO`.
    pub fn activity(&self) -> io::Result<Activity> {
        let mut sum = Activity::default();
        for numbers in self.numbers_of_each_thread("schedstat")? {
            if let [cpu_ns, _waited_ns, switches] = numbers[..] {
                sum = Activity { cpu_ns: sum.cpu_ns + cpu_ns, switches: sum.switches + switches };
            }
        }
        Ok(sum)
    }

    fn numbers_of_each_thread(&self, file: &str) -> io::Result<impl Iterator<Item = Vec<u64>>> {
        let handle = self.handle()?;
        Ok(self.threads()?.into_iter().filter_map(move |thread| {
            let text = read_in(&handle.dir, &format!("task/{thread}/{file}")).ok()?;
            str::from_utf8(&text).ok()?.split_whitespace().map(|word| word.parse().ok()).collect()
        }))
    }
}
