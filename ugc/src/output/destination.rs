//! Where the output goes: stdout or a file.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::Arc,
};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::task::JoinHandle;

use super::Settings;

/// With this much waiting for the reader, no more is produced.
const BACKLOG_BYTES: usize = 256 << 10;
/// Written at once, so that a slow reader is seen to make progress.
const CHUNK_BYTES: usize = 64 << 10;

pub struct Destination {
    file: File,
    name: String,
}

impl Destination {
    pub fn open(settings: &Settings) -> Result<Self> {
        let Some(path) = settings.file.as_ref().filter(|path| path.as_os_str() != "-") else {
            let file =
                io::stdout().as_fd().try_clone_to_owned().context("cannot write to stdout")?;
            return Ok(Self { file: file.into(), name: "stdout".into() });
        };
        let name = path.display().to_string();
        let file = File::create(path)
            .with_context(|| format!("cannot create {name} (give -o a writable path)"))?;
        Ok(Self { file, name })
    }

    /// Returns false if the reader has gone.
    pub fn write(&self, mut bytes: &[u8]) -> Result<bool> {
        while !bytes.is_empty() {
            match (&self.file).write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(false),
                // A command that shares the pipe may have made it non-blocking. Node does.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) =>
                {
                    self.poll(PollFlags::POLLOUT, PollTimeout::NONE);
                }
                Err(error) => {
                    return Err(error).context(format!(
                        "cannot write to {}, which is now incomplete",
                        self.name
                    ));
                }
            }
        }
        Ok(true)
    }

    fn poll(&self, events: PollFlags, timeout: PollTimeout) -> PollFlags {
        let mut descriptors = [PollFd::new(self.file.as_fd(), events)];
        poll(&mut descriptors, timeout)
            .ok()
            .and(descriptors[0].revents())
            .unwrap_or(PollFlags::empty())
    }
}

/// Writes on another thread, so that a stalled reader cannot keep ugc from its signals.
pub struct Outlet {
    destination: Arc<Destination>,
    waiting: Vec<u8>,
    writing: Option<JoinHandle<Result<bool>>>,
    is_closed: bool,
}

impl Outlet {
    pub fn open(settings: &Settings) -> Result<Self> {
        Ok(Self {
            destination: Arc::new(Destination::open(settings)?),
            waiting: Vec::new(),
            writing: None,
            is_closed: false,
        })
    }

    pub fn send(&mut self, bytes: Vec<u8>) {
        if self.is_closed {
            return;
        }
        self.waiting.extend(bytes);
        if self.writing.is_none() && !self.waiting.is_empty() {
            let limit = &self.waiting[..self.waiting.len().min(CHUNK_BYTES)];
            let whole_lines = memchr::memrchr(b'\n', limit).map_or(limit.len(), |last| last + 1);
            let chunk: Vec<u8> = self.waiting.drain(..whole_lines).collect();
            let destination = self.destination.clone();
            self.writing = Some(tokio::task::spawn_blocking(move || destination.write(&chunk)));
        }
    }

    /// Completes when a write does, and never while there is none.
    pub async fn progress(&mut self) -> Result<()> {
        let Some(writing) = &mut self.writing else { return std::future::pending().await };
        let is_open = writing.await.context("the writer failed").flatten();
        self.writing = None;
        self.is_closed |= !matches!(is_open, Ok(true));
        self.send(Vec::new());
        is_open.map(drop)
    }

    /// Notices that the reader has gone, even if there is nothing to write.
    pub fn check_reader(&mut self) {
        let events = self.destination.poll(PollFlags::empty(), PollTimeout::ZERO);
        self.is_closed |= events.intersects(PollFlags::POLLERR | PollFlags::POLLHUP);
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() < BACKLOG_BYTES
    }

    pub fn is_idle(&self) -> bool {
        self.writing.is_none()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether a write may wait for ever.
    pub fn is_pipe(&self) -> bool {
        !self.destination.file.metadata().is_ok_and(|metadata| metadata.is_file())
    }
}
