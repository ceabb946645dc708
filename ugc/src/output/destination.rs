//! Where the output goes: stdout or a file.

use std::{
    fs::File,
    io::{self, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::settings::Settings;
use crate::sys::{blocking::Blocking, invoker::Invoker};

/// A file is emptied by the first write and no sooner, so a trace that fails to start leaves the
/// previous one as it was.
pub struct Destination {
    /// `None` is stdout.
    path: Option<PathBuf>,
    owner: Option<Invoker>,
    opened: OnceLock<Opened>,
    is_written: AtomicBool,
}

struct Opened {
    file: File,
    is_regular: bool,
}

impl Destination {
    pub fn new(settings: &Settings) -> Self {
        Self {
            path: settings.file.clone().filter(|path| path.as_os_str() != "-"),
            owner: settings.owner.clone(),
            opened: OnceLock::new(),
            is_written: AtomicBool::new(false),
        }
    }

    /// Whether `path` is a name for stdout or for the terminal.
    pub fn is_the_screen(path: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let screens = ["/proc/self/fd/1", "/dev/tty"].map(|screen| identity(screen.as_ref()));
        path.as_os_str() == "-" || identity(path).is_some_and(|file| screens.contains(&Some(file)))
    }

    /// Fails now if the first write would, and leaves what the file holds.
    pub fn check(&self) -> Result<()> {
        self.open().map(drop)
    }

    fn open(&self) -> Result<&Opened> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let file = match &self.path {
            Some(path) => create(path, self.owner.as_ref())?,
            None => {
                io::stdout().as_fd().try_clone_to_owned().context("cannot write to stdout")?.into()
            }
        };
        let is_regular = file.metadata()?.is_file();
        Ok(self.opened.get_or_init(|| Opened { file, is_regular }))
    }

    /// Returns false if the reader has gone.
    pub fn write(&self, bytes: &[u8]) -> Result<bool> {
        let Opened { file, is_regular } = self.open()?;
        let is_first = !self.is_written.swap(true, Relaxed);
        let emptied =
            if is_first && *is_regular && self.path.is_some() { file.set_len(0) } else { Ok(()) };
        match emptied.and_then(|()| Blocking(file).write_all(bytes)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            written => written.map(|()| true).with_context(|| {
                let name = self.path.as_deref().unwrap_or("stdout".as_ref()).display();
                format!("cannot write to {name}, which is now incomplete")
            }),
        }
    }

    /// Whether the other end of a pipe or a terminal is closed. This does not block.
    pub fn has_lost_its_reader(&self) -> bool {
        self.opened.get().filter(|opened| !opened.is_regular).is_some_and(|opened| {
            let mut descriptors = [PollFd::new(opened.file.as_fd(), PollFlags::empty())];
            let events =
                poll(&mut descriptors, PollTimeout::ZERO).ok().and(descriptors[0].revents());
            events.is_some_and(|events| events.intersects(PollFlags::POLLERR | PollFlags::POLLHUP))
        })
    }

    /// Whether a write may block for ever, as on a pipe. So may the open of a FIFO, so this is also
    /// true until the file is open.
    pub fn may_stall(&self) -> bool {
        !self.opened.get().is_some_and(|opened| opened.is_regular)
    }

    pub fn is_file(&self) -> bool {
        self.path.is_some()
    }
}

/// Opens the file with the rights of `owner`, the user who ran sudo. With root's rights, a symbolic
/// link could make ugc overwrite any file.
fn create(path: &Path, owner: Option<&Invoker>) -> Result<File> {
    let (name, path) = (path.display(), path.to_owned());
    let open = move || File::options().write(true).create(true).truncate(false).open(path);
    match owner {
        None => open().with_context(|| format!("cannot create {name} (give -o a writable path)")),
        Some(owner) => owner.with_rights(open).with_context(|| {
            format!(
                "cannot create {name} (give -o a path that is writable for the user who ran sudo)"
            )
        }),
    }
}
