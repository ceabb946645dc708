//! The PIDs of a process in each namespace that matters, and reading its memory by them.

use std::io::{self, IoSliceMut};

use anyhow::{Context, Result};
use nix::{
    sched::{CpuSet, sched_getaffinity},
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};

use super::{Namespace, Process};

#[derive(Clone, Copy, Debug)]
pub struct Ids {
    /// Its PID as ugc's system calls take it.
    pub callable: u32,
    /// Its PID in its own namespace, and how far that lies below the namespace of ugc's `/proc`.
    pub inner: u32,
    pub depth: u8,
}

impl Ids {
    /// Fills `buffer` from `address` in the process's memory.
    pub fn read_memory(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
        let pid = Pid::from_raw(self.callable as i32);
        match process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &remote)? {
            length if length == remote[0].len => Ok(()),
            _ => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        }
    }

    /// The number of CPUs on which its first thread may run.
    pub fn allowed_cpus(&self) -> Option<u64> {
        let allowed = sched_getaffinity(Pid::from_raw(self.callable as i32)).ok()?;
        Some((0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).count() as u64)
    }

    pub fn read_byte(&self, address: u64) -> Option<u8> {
        let mut byte = [0];
        self.read_memory(address, &mut byte).ok().map(|()| byte[0])
    }
}

impl Process {
    pub fn ids(&self, namespace: &Namespace) -> Result<Ids> {
        let nested = self.status()?.nspid.unwrap_or_else(|| vec![self.pid() as i32]);
        let inner = *nested.last().context("the kernel reports no PID")? as u32;
        let callable = namespace.callable_pid(self.pid(), &nested)?;
        Ok(Ids { callable, inner, depth: (nested.len() - 1) as u8 })
    }
}
