//! Parses a recording on several threads, and hands it on in order. Parsing takes several times as
//! long as all that a summary then does with a record.
//!
//! The threads take turns to read a block. During its turn a thread also reserves the block's place
//! in the queue, which it fills when it has parsed the block. A batch that has been used goes back
//! to them, so that its memory is used again.

use std::{
    io::Read,
    mem,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender, SyncSender},
    },
    thread,
};

use anyhow::{Context, Result};

use super::{
    lines::{Block, Lines},
    parse::Parsed,
};
use crate::sys::threads::{self, lock};

/// Any more would only wait for the thread that takes the records.
const MAX_THREADS: usize = 3;

/// Consecutive objects, each with the number of its first line.
pub type Batch = Vec<(u64, Parsed)>;

/// Where a batch arrives once it is parsed.
type Place = Receiver<Batch>;

pub struct Batches {
    queue: Receiver<Result<Place>>,
    used: Sender<Batch>,
}

/// What the threads take turns at.
struct Source<R> {
    lines: Lines<R>,
    /// `None` once the input has ended or failed.
    queue: Option<SyncSender<Result<Place>>>,
    used: Receiver<Batch>,
}

impl Batches {
    /// The threads are never joined, because one may wait for ever on a pipe. They end at their
    /// next turn after this is dropped.
    pub fn start(input: impl Read + Send + 'static) -> Result<Self> {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (reserve, queue) = mpsc::sync_channel(2 * count);
        let (used, reuse) = mpsc::channel();
        let source = Source { lines: Lines::new(input), queue: Some(reserve), used: reuse };
        let source = Arc::new(Mutex::new(source));
        for _ in 0..count {
            let source = source.clone();
            threads::spawn("parser", move || parse_blocks(&source))
                .context("cannot start a thread: raise the limit on processes")?;
        }
        Ok(Self { queue, used })
    }

    /// Replaces `batch` with the next, which may be empty. Returns false at the end.
    pub fn advance(&mut self, batch: &mut Batch) -> Result<bool> {
        // This fails only after the last block.
        let _ = self.used.send(mem::take(batch));
        let Ok(place) = self.queue.recv() else { return Ok(false) };
        *batch = place?.recv().context("a parser has crashed: please report this")?;
        Ok(true)
    }
}

impl<R: Read> Source<R> {
    /// Reads the next block. Returns a batch to parse it into, and where to send that.
    fn take_turn(&mut self, block: &mut Block) -> Option<(Batch, SyncSender<Batch>)> {
        let queue = self.queue.take()?;
        let has_more = self.lines.read_block(block);
        let (sender, place) = mpsc::sync_channel(1);
        queue.send(Ok(place)).ok()?;
        match has_more {
            Ok(true) => self.queue = Some(queue),
            Ok(false) => {}
            Err(error) => queue.send(Err(error)).ok()?,
        }
        Some((self.used.try_recv().unwrap_or_default(), sender))
    }
}

fn parse_blocks(source: &Mutex<Source<impl Read>>) {
    let mut block = Block::default();
    loop {
        let Some((mut batch, sender)) = lock(source).take_turn(&mut block) else { return };
        batch.resize_with(block.objects().len(), Default::default);
        for ((line, parsed), (number, text)) in batch.iter_mut().zip(block.objects()) {
            *line = number;
            parsed.read(text);
        }
        if sender.send(batch).is_err() {
            return;
        }
    }
}
