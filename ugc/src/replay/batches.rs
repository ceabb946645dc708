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

/// Where a recording is parsed.
#[derive(Clone, Copy)]
pub enum Parsers {
    Parallel,
    /// On the thread that takes the records. Beside a trace that spares the host's other CPUs, and
    /// the memory that the allocator keeps for each thread.
    Inline,
}

pub struct Batches {
    queue: Receiver<Result<Place>>,
    used: Sender<Batch>,
    /// Without threads, this parses the next block.
    take_turn: Option<Box<dyn FnMut() -> Option<()>>>,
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
    pub fn start(input: impl Read + Send + 'static, parsers: Parsers) -> Result<Self> {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (reserve, queue) = mpsc::sync_channel(2 * count);
        let (used, reuse) = mpsc::channel();
        let source = Source { lines: Lines::new(input), queue: Some(reserve), used: reuse };
        let source = Arc::new(Mutex::new(source));
        let parser = || {
            let (source, mut block) = (source.clone(), Block::default());
            move || parse_block(&source, &mut block)
        };
        if let Parsers::Inline = parsers {
            return Ok(Self { queue, used, take_turn: Some(Box::new(parser())) });
        }
        for mut take_turn in (0..count).map(|_| parser()) {
            threads::spawn("parser", move || while take_turn().is_some() {})
                .context("cannot start a thread: raise the limit on processes")?;
        }
        Ok(Self { queue, used, take_turn: None })
    }

    /// Replaces `batch` with the next, which may be empty. Returns false at the end.
    pub fn advance(&mut self, batch: &mut Batch) -> Result<bool> {
        // This fails only after the last block.
        let _ = self.used.send(mem::take(batch));
        if let Some(take_turn) = &mut self.take_turn {
            take_turn();
        }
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

/// Returns `None` once there is nothing more to parse, or no one to take it.
fn parse_block(source: &Mutex<Source<impl Read>>, block: &mut Block) -> Option<()> {
    let (mut batch, sender) = lock(source).take_turn(block)?;
    batch.resize_with(block.objects().len(), Default::default);
    for ((line, parsed), (number, text)) in batch.iter_mut().zip(block.objects()) {
        *line = number;
        parsed.read(text);
    }
    sender.send(batch).ok()
}
