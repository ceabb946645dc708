//! Writes to a destination on another thread, so that a stalled reader cannot stall the event loop.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::task::JoinHandle;

use super::destination::Destination;
use crate::sys::diagnostics;

/// The most bytes in one write. Writes are kept small so that a slow reader is seen to make
/// progress.
const CHUNK_BYTES: usize = 64 << 10;
/// How long the first write waits for stderr, so that warnings stand above the table's header.
const HEAD_START: Duration = Duration::from_millis(100);

pub struct Outlet {
    destination: Arc<Destination>,
    waiting: VecDeque<u8>,
    writing: Option<JoinHandle<Result<bool>>>,
    has_begun: bool,
    is_closed: bool,
}

impl Outlet {
    pub fn new(destination: Destination) -> Self {
        Self {
            destination: Arc::new(destination),
            waiting: VecDeque::new(),
            writing: None,
            has_begun: false,
            is_closed: false,
        }
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// The first call opens and empties a file, even if `bytes` is empty.
    pub fn send(&mut self, bytes: &[u8]) {
        if self.is_closed {
            return;
        }
        self.waiting.extend(bytes);
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if self.writing.is_none() && (is_first || !self.waiting.is_empty()) {
            let (destination, chunk) = (self.destination.clone(), self.take_chunk());
            self.writing = Some(tokio::task::spawn_blocking(move || {
                if is_first {
                    diagnostics::flush(HEAD_START);
                }
                destination.write(&chunk)
            }));
        }
    }

    /// A chunk is whole lines, so that what a command writes to the same place falls between rows.
    fn take_chunk(&mut self) -> Vec<u8> {
        let (front, back) = self.waiting.as_slices();
        let from_front = front.len().min(CHUNK_BYTES);
        let from_back = back.len().min(CHUNK_BYTES - from_front);
        let mut chunk = [&front[..from_front], &back[..from_back]].concat();
        chunk.truncate(memchr::memrchr(b'\n', &chunk).map_or(chunk.len(), |last| last + 1));
        self.waiting.drain(..chunk.len());
        chunk
    }

    /// Waits for the current write to complete, and starts the next. If nothing is being written,
    /// this never completes, which suits `select!`.
    pub async fn progress(&mut self) -> Result<()> {
        let Some(writing) = &mut self.writing else { return std::future::pending().await };
        let is_open = writing.await.context("the writer failed").flatten();
        self.writing = None;
        self.is_closed |= !matches!(is_open, Ok(true));
        self.send(&[]);
        is_open.map(drop)
    }

    /// Notices that the reader has gone, even if there is nothing to write.
    pub fn check_reader(&mut self) {
        self.is_closed |= self.destination.has_lost_its_reader();
    }

    /// The bytes that wait for the reader.
    pub fn backlog(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_idle(&self) -> bool {
        self.writing.is_none()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }
}
