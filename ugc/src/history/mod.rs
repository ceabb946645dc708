//! `--history`: keeps recordings in a folder, within a size.
//!
//! ```text
//! event loop      writer's thread        housekeeper's thread
//! Thinner    ->   the newest file   ->   thinner files, and then none
//! ```
//!
//! Each file is a recording that stands alone. The event loop only fills a queue, so a slow or full
//! disk stops no other output: what does not fit becomes a gap. `replay` reads the files.

mod folder;
mod gzip;
mod housekeeper;
mod position;
mod rewrite;
mod writer;

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    time::Duration,
};

use anyhow::{Context, Result};

pub use self::folder::MIN_BYTES;
use self::{
    folder::Folder,
    position::Position,
    writer::{Batch, Writer},
};
use crate::{
    analysis::thinning::{Grade, Thinner},
    output::{self, Origin},
    record::{Record, Start, Tick},
    sys::{diagnostics, threads},
};

/// How many periods may wait for the disk.
const MAX_BATCHES: usize = 60;
/// A hit is read this long after it fired, at the latest. A period stays open for that.
const READING_LAG_NS: u64 = 130_000_000;

pub struct History {
    thinner: Thinner,
    /// After the last batch, whether the writer got that or not.
    position: Position,
    /// False in a replay, which waits for the disk.
    may_drop: bool,
    has_begun: bool,
    has_dropped: bool,
    batches: SyncSender<Batch>,
    /// Nothing is sent. It closes when the writer ends.
    written: Receiver<()>,
}

impl History {
    /// `None` unless the user has asked for one.
    pub fn start(output: &output::Settings) -> Result<Option<Self>> {
        let Some((path, max_bytes)) = &output.history else { return Ok(None) };
        let (meanings, may_drop) = (&output.meanings, output.origin != Origin::Recording);
        let cannot = || format!("cannot keep a history in {}", path.display());
        let folder = Arc::new(Folder::take(path, *max_bytes).with_context(cannot)?);
        let writer = Writer::new(folder, meanings).with_context(cannot)?;
        let ((batches, queue), (writing, written)) =
            (mpsc::sync_channel(MAX_BATCHES), mpsc::channel());
        threads::spawn("ugc-history", move || {
            writer.run(queue);
            drop(writing);
        })?;
        let (thinner, position) = (Thinner::new(Grade::ALL[0], meanings), Position::default());
        Ok(Some(Self {
            thinner,
            position,
            may_drop,
            has_begun: false,
            has_dropped: true,
            batches,
            written,
        }))
    }

    pub fn record(&mut self, record: &Record) {
        if let Record::Start(start @ Start { time: Some(_), .. }) = record {
            self.position.note(record);
            self.has_begun = true;
            start.gap().into_iter().for_each(|gap| self.record(&Record::Gap(gap)));
        }
        if !self.has_begun {
            return;
        }
        if let Some(records) = self.thinner.add(record.clone()) {
            self.send(records);
        }
    }

    pub fn refresh(&mut self, elapsed_ns: u64) {
        self.record(&Record::Tick(Tick { time_ns: elapsed_ns.saturating_sub(READING_LAG_NS) }));
    }

    fn send(&mut self, records: Vec<Record>) {
        let after_gap = self.has_dropped.then(|| self.position.clone());
        records.iter().for_each(|record| self.position.note(record));
        let batch = Batch { after_gap, records };
        self.has_dropped = match self.may_drop {
            true => self.batches.try_send(batch).is_err(),
            false => self.batches.send(batch).is_err(),
        };
        if self.has_dropped {
            diagnostics::warn_once("the history will have a gap, because its disk is slow".into());
        }
    }

    /// Waits until all is written. A trace does not wait for a disk that is stuck.
    pub fn finish(mut self) {
        if self.has_begun {
            let records = self.thinner.finish();
            self.send(records);
        } else if !self.may_drop {
            log::warn!("the history got nothing: it needs a `start` record with its time");
        }
        drop(self.batches);
        let timeout = if self.may_drop { threads::SLOW } else { Duration::MAX };
        if self.written.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
            log::warn!("the history's disk does not answer: its last records were not written");
        }
    }
}
