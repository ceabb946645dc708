//! Opens files as a target sees them, without trusting it.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::Path,
    sync::Arc,
};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use super::{FileId, Process};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A process's root directory. No path or symbolic link leads out of it.
#[derive(Clone)]
pub struct Root {
    dir: Arc<File>,
    id: FileId,
}

impl Root {
    pub fn id(&self) -> FileId {
        self.id
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        open_if_regular(&openat2(&self.dir, path, HANDLE, Mode::empty(), resolve)?.into())
    }
}

impl Process {
    pub fn root(&self) -> io::Result<Root> {
        let dir = self.open_path("root")?;
        let metadata = dir.metadata()?;
        Ok(Root {
            dir: Arc::new(dir),
            id: FileId { device: metadata.dev(), inode: metadata.ino() },
        })
    }

    /// A handle on what a link in the process's folder leads to. It is not opened for reading.
    pub(super) fn open_path(&self, name: &str) -> io::Result<File> {
        self.dir.open_relative_flags(name, HANDLE).map_err(super::io_error)
    }
}

/// Opens an `O_PATH` handle for reading. Opening a FIFO would block, opening a device may act on
/// it, and reading a file of `/proc`, which claims to be empty, may do either.
pub(super) fn open_if_regular(handle: &File) -> io::Result<File> {
    let metadata = handle.metadata()?;
    if !metadata.is_file() || metadata.len() == 0 {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}
