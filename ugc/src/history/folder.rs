//! The folder of a history, and the room in it. Only this makes a file there.
//!
//! The newest file may grow to [`Folder::file_bytes`] without asking, so that much is always kept
//! free. Any other bytes are measured against what the folder holds, before they are written.

use std::{
    fs::{self, DirBuilder, File, Metadata, TryLockError},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, Uid, eaccess};

use crate::{
    replay::history::{Listing, numbered_paths},
    sys::threads::{self, lock},
};

pub const MIN_BYTES: u64 = 1 << 20;
/// A file takes whole blocks.
const BLOCK_BYTES: u64 = 4096;
/// Room is made a file at a time, so none may be a large part of the history.
const MIN_FILES: u64 = 32;
const MAX_FILE_BYTES: u64 = 4 << 20;
/// A replay reads a file from its start, so this bounds how long it takes to reach a period.
const FULL_TEXT_BYTES: u64 = 16 << 20;

/// A file has one of these names until its first line says that ugc has made it.
#[derive(Clone, Copy)]
pub enum Draft {
    Newest,
    Thinned,
}

pub struct Folder {
    /// The lock on it lasts as long as this is open.
    handle: File,
    pub max_bytes: u64,
    /// The number of the last file that an earlier ugc has recorded, or 0.
    pub last_inherited: u64,
    /// Held from measuring the room to taking it.
    making_file: Mutex<()>,
}

impl Folder {
    pub fn take(folder: &Path, max_bytes: u64) -> Result<Self> {
        const REMEDY: &str = "give --history a folder that ugc may write to";
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let handle = made.and_then(|()| File::open(folder));
        let handle = handle.context(REMEDY)?;
        // A ugc that was killed holds the lock until the kernel has taken out its probes.
        let deadline = Instant::now() + threads::SLOW;
        while let Err(TryLockError::WouldBlock) = handle.try_lock() {
            if Instant::now() > deadline {
                bail!("another ugc keeps its history there: stop that one, or give another folder");
            }
            thread::sleep(Duration::from_millis(50));
        }
        let newest = Listing::of(folder)?.files.pop();
        let last_inherited = newest.map_or(0, |file| file.header.label.numbers[1]);
        let folder = Self { handle, max_bytes, last_inherited, making_file: Mutex::new(()) };
        eaccess(&folder.path(), AccessFlags::W_OK).context(REMEDY)?;
        [Draft::Newest, Draft::Thinned].into_iter().for_each(|draft| folder.discard(draft));
        Ok(folder)
    }

    /// By its descriptor, so that no one can lead ugc elsewhere by putting a link in its place.
    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/.", self.handle.as_raw_fd()).into()
    }

    fn path_of(&self, draft: Draft) -> PathBuf {
        self.path().join(match draft {
            Draft::Newest => ".ugc-newest.tmp",
            Draft::Thinned => ".ugc-thinned.tmp",
        })
    }

    /// The most that the newest file may take.
    pub fn file_bytes(&self) -> u64 {
        (self.max_bytes / MIN_FILES).min(MAX_FILE_BYTES) / BLOCK_BYTES * BLOCK_BYTES
    }

    /// Whether a file of this size, and with this much text, should get no more.
    pub fn is_full(&self, bytes: u64, text_bytes: u64) -> bool {
        bytes >= self.file_bytes() / 2 || text_bytes >= FULL_TEXT_BYTES
    }

    /// The history's files. One that another user owns was not made by this ugc.
    pub fn list(&self) -> io::Result<Listing> {
        let mut listing = Listing::of(&self.path())?;
        for files in [&mut listing.files, &mut listing.superseded] {
            files.retain(|file| file.metadata.uid() == Uid::effective().as_raw());
        }
        Ok(listing)
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let named = numbered_paths(&self.path())?.into_iter();
        let all = named.chain([self.path(), self.path_of(Draft::Thinned)]);
        let used = all.filter_map(|path| path.symlink_metadata().ok()).map(|it| room_for(&it));
        // The folder itself may grow by a block with the next file.
        Ok(self.max_bytes.saturating_sub(used.sum::<u64>() + BLOCK_BYTES))
    }

    /// Has `fill` write a new draft, if `bytes` would leave the newest file its room. Fails with
    /// [`NoRoom`] if not.
    pub fn make<T>(
        &self,
        draft: Draft,
        bytes: u64,
        fill: impl FnOnce(File) -> io::Result<T>,
    ) -> io::Result<T> {
        let _making = lock(&self.making_file);
        let free_bytes = self.free_bytes()?;
        // After --history-size was lowered it is over its size anyway, and thinning is the way back.
        let is_way_back = free_bytes == 0 && matches!(draft, Draft::Thinned);
        if free_bytes < bytes.next_multiple_of(BLOCK_BYTES) + self.file_bytes() && !is_way_back {
            return Err(io::Error::other(NoRoom));
        }
        let file =
            File::options().write(true).create_new(true).mode(0o600).open(self.path_of(draft))?;
        fill(file).inspect_err(|_| self.discard(draft))
    }

    /// Only a thinned file takes the place of another.
    pub fn publish(&self, draft: Draft, name: &str) -> io::Result<()> {
        // In between, a count could miss it under both names.
        let _making = lock(&self.making_file);
        let path = self.path().join(name);
        let renamed = match (draft, path.symlink_metadata()) {
            (Draft::Newest, Ok(_)) => Err(io::ErrorKind::AlreadyExists.into()),
            _ => fs::rename(self.path_of(draft), path),
        };
        renamed.inspect_err(|_| self.discard(draft))
    }

    pub fn discard(&self, draft: Draft) {
        let _ = fs::remove_file(self.path_of(draft));
    }

    /// Makes the names last through a loss of power.
    pub fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

pub fn room_for(file: &Metadata) -> u64 {
    file.len().next_multiple_of(BLOCK_BYTES)
}

/// The history has its size.
#[derive(Debug)]
pub struct NoRoom;

impl NoRoom {
    pub fn is(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

impl std::fmt::Display for NoRoom {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("--history-size is too small for this host")
    }
}

impl std::error::Error for NoRoom {}
