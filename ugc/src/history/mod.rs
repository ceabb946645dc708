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

use std::sync::{
    Arc,
    mpsc::{self, Receiver, SyncSender},
};

use anyhow::{Context, Result};

pub use self::folder::{MIN_BYTES, Settings};
use self::{
    folder::Folder,
    housekeeper::Housekeeper,
    position::Position,
    writer::{Batch, Writer},
};
use crate::{
    analysis::thinning::{Grade, Thinner},
    record::{Record, Tick},
    sys::threads,
    tuning::MeaningsByLanguage,
};

/// How many periods may wait for the disk.
const MAX_BATCHES: usize = 60;
/// A hit is read this long after it fired, at the latest. A period stays open for that.
const READING_LAG_NS: u64 = 130_000_000;

pub struct History {
    thinner: Thinner,
    /// After the last batch, whether the writer got that or not.
    position: Position,
    has_begun: bool,
    has_dropped: bool,
    batches: SyncSender<Batch>,
    /// Nothing is sent. It closes when the writer ends.
    written: Receiver<()>,
}

impl History {
    pub fn start(settings: &Settings, meanings: &MeaningsByLanguage) -> Result<Self> {
        let folder =
            Arc::new(Folder::take(settings).with_context(|| {
                format!("cannot keep a history in {}", settings.folder.display())
            })?);
        let housekeeper = Housekeeper::start(folder.clone(), meanings.clone())?;
        let ((batches, queue), (writing, written)) =
            (mpsc::sync_channel(MAX_BATCHES), mpsc::channel());
        threads::spawn("ugc-history", move || {
            Writer::new(folder, housekeeper).run(queue);
            drop(writing);
        })?;
        let (thinner, position) = (Thinner::new(Grade::ALL[0], meanings), Position::default());
        Ok(Self { thinner, position, has_begun: false, has_dropped: true, batches, written })
    }

    pub fn record(&mut self, record: &Record) {
        if let Record::Start(_) = record {
            self.position.note(record);
            self.has_begun = true;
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
        self.has_dropped = self.batches.try_send(Batch { after_gap, records }).is_err();
        if self.has_dropped {
            writer::warn_of_gap("its disk is too slow");
        }
    }

    /// Waits until all is written, unless the disk is stuck.
    pub fn finish(mut self) {
        if self.has_begun {
            let records = self.thinner.finish();
            self.send(records);
        }
        drop(self.batches);
        if self.written.recv_timeout(threads::SLOW) == Err(mpsc::RecvTimeoutError::Timeout) {
            log::warn!("the history's disk does not answer: its last records were not written");
        }
    }
}
