//! Which file a process runs.

use serde::{Deserialize, Serialize};

use super::sys;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Executable {
    /// The mount is part of the identity, because in another container the same file loads other
    /// libraries.
    mount: u64,
    device: (u32, u32),
    inode: u64,
    changed: (i64, u32),
}

impl Executable {
    /// The file that the process runs. This does not block, even if the file is on a slow mount.
    pub fn of(shown_pid: u32) -> Option<Self> {
        let file = sys::cached_status(format!("/proc/{shown_pid}/exe"))?;
        Some(Self {
            mount: file.stx_mnt_id,
            device: (file.stx_dev_major, file.stx_dev_minor),
            inode: file.stx_ino,
            changed: (file.stx_ctime.tv_sec, file.stx_ctime.tv_nsec),
        })
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}
