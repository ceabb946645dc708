//! The PID namespace that ugc reports in: that of its `/proc`, which need not be its own.

use std::{
    fs,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
};

use anyhow::{Context, Result, bail};
use nix::{errno::Errno, unistd::Pid};

use super::FileId;

/// The inode that the kernel gives its initial PID namespace.
const INITIAL_INODE: u64 = 0xEFFF_FFFC;

#[derive(Clone, Copy, Debug)]
pub struct Namespace {
    /// Identifies ugc's own PID namespace, which is enough because no target is in an outer one.
    /// `None` for the initial namespace, whose ids are the kernel's own.
    pub id: Option<FileId>,
    /// ugc's PID, as `/proc` shows it.
    pub own_pid: u32,
    /// How many levels ugc's own namespace lies below that of `/proc`.
    own_depth: usize,
}

impl Namespace {
    pub fn of_proc() -> Result<Self> {
        let status = match super::own_status() {
            Err(error) if super::is_gone(&error) => bail!(
                "/proc is missing, or is that of a PID namespace that ugc is not in: \
                 mount ugc's own, as `unshare --mount --mount-proc` does"
            ),
            status => status.context("cannot read /proc/self/status")?,
        };
        let own_depth = status.nspid.map_or(0, |pids| pids.len().saturating_sub(1));
        let namespace = fs::metadata("/proc/self/ns/pid")?;
        let id = FileId { device: namespace.dev(), inode: namespace.ino() };
        Ok(Self {
            id: (id.inode != INITIAL_INODE).then_some(id),
            own_pid: status.pid as u32,
            own_depth,
        })
    }

    /// The PID that ugc's system calls take for the process that `/proc` shows as `pid`. `nested`
    /// is its `NSpid` line: its PID in each namespace, from that of `/proc` inwards.
    pub(super) fn callable_pid(&self, pid: u32, nested: &[i32]) -> Result<u32> {
        if self.own_depth == 0 {
            return Ok(pid);
        }
        // The process may be as deep as ugc, yet in another namespace.
        let candidate = nested.get(self.own_depth).map(|&candidate| candidate as u32);
        candidate.filter(|&candidate| shown_pid(candidate) == Some(pid)).context(
            "it is outside ugc's PID namespace, where the kernel cannot name it: \
             run ugc in the host's namespace, as `docker run --pid=host` does",
        )
    }

    /// `shown` as a PID for system calls, if `/proc` belongs to ugc's own namespace.
    pub fn callable_if_same(&self, shown: u32) -> Option<Pid> {
        (self.own_depth == 0).then_some(Pid::from_raw(shown as i32))
    }

    /// The reverse of [`Self::shown_pid`], for a descendant of ugc or a thread of one.
    pub fn callable_descendant(&self, shown: u32) -> Option<Pid> {
        match self.own_depth {
            0 => Some(shown as i32),
            depth => super::status_of(shown).ok()?.nspid?.get(depth).copied(),
        }
        .map(Pid::from_raw)
    }

    /// The PID that `/proc` shows for one that a system call returned.
    pub fn shown_pid(&self, callable: u32) -> Option<u32> {
        if self.own_depth == 0 { Some(callable) } else { shown_pid(callable) }
    }
}

fn shown_pid(callable: u32) -> Option<u32> {
    let pidfd = pidfd_open(Pid::from_raw(callable as i32)).ok()?;
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok())
}

pub fn pidfd_open(pid: Pid) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes no address, and the descriptor that it returns is ours alone.
    unsafe {
        let descriptor = Errno::result(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0))?;
        Ok(OwnedFd::from_raw_fd(descriptor as i32))
    }
}
