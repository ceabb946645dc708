//! How a [`Process`] stays with one process, although its PID may be given to another.
//!
//! A descriptor of `/proc/PID` does that, but a host may have more processes than ugc may have
//! descriptors. So only a pinned process keeps any. Another is opened for each use, and known again
//! by the time of its start.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{Arc, Mutex},
};

use procfs::process::{Stat, Status};

use super::{io_error, parse, read_in};
use crate::sys::threads::lock;

/// A handle on one process. It stays with that process, even if the PID is given to another.
pub struct Process {
    pid: u32,
    /// When it started, in clock ticks since the boot.
    start_ticks: u64,
    pinned: Mutex<Option<Arc<Handle>>>,
}

pub(super) struct Handle {
    pub dir: procfs::process::Process,
    statm: File,
}

impl Handle {
    /// Also returns when the process started.
    fn open(pid: u32) -> io::Result<(Self, u64)> {
        let dir = procfs::process::Process::new(pid as i32).map_err(io_error)?;
        let stat: Stat = parse(&read_in(&dir, "stat")?)?;
        let statm = dir.open_relative("statm").map_err(io_error)?;
        Ok((Self { dir, statm }, stat.starttime))
    }
}

impl Process {
    /// Opens the process that has this PID now. It starts out pinned.
    pub fn open(pid: u32) -> io::Result<Self> {
        let (handle, start_ticks) = Handle::open(pid)?;
        Ok(Self { pid, start_ticks, pinned: Some(Arc::new(handle)).into() })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn start_ticks(&self) -> u64 {
        self.start_ticks
    }

    pub(super) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        read_in(&self.handle()?.dir, name)
    }

    pub(super) fn read_text(&self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }

    pub(super) fn stat(&self) -> io::Result<Stat> {
        parse(&self.read("stat")?)
    }

    pub(super) fn status(&self) -> io::Result<Status> {
        parse(&self.read("status")?)
    }

    pub(super) fn handle(&self) -> io::Result<Arc<Handle>> {
        let pinned = lock(&self.pinned).clone();
        if let Some(handle) = pinned {
            return Ok(handle);
        }
        match Handle::open(self.pid)? {
            (handle, start_ticks) if start_ticks == self.start_ticks => Ok(Arc::new(handle)),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// Keeps two descriptors open, which makes each use cheaper.
    pub fn pin(&self) -> io::Result<()> {
        let handle = self.handle()?;
        *lock(&self.pinned) = Some(handle);
        Ok(())
    }

    pub fn unpin(&self) {
        *lock(&self.pinned) = None;
    }

    pub fn is_pinned(&self) -> bool {
        lock(&self.pinned).is_some()
    }

    /// If the process is pinned, this takes one system call and none of the process's locks.
    pub(super) fn read_statm(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.handle()?.statm.read_at(buffer, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unpinned_process_is_not_mistaken_for_a_later_one_with_its_pid() {
        let mut process = Process::open(std::process::id()).unwrap();
        process.unpin();
        assert!(process.holds_its_pid() && process.code_fingerprint().is_some());
        process.start_ticks -= 1;
        assert!(!process.holds_its_pid() && !process.is_running() && process.pin().is_err());
        assert!(process.mapped_files().is_err());
    }
}
