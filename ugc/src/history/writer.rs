//! Appends to the newest file of a history, and begins the next when that is full.

use std::{
    io,
    sync::{Arc, mpsc::Receiver},
};

use super::{
    folder::{Draft, Folder, NoRoom},
    gzip::GrowingGzip,
    housekeeper::Housekeeper,
    position::Position,
};
use crate::{
    analysis::thinning::Grade,
    output::json,
    record::{Record, Tick},
    replay::history::Label,
    tuning::MeaningsByLanguage,
};

/// A burst is written in parts, each of which fits the smallest file.
const RECORDS_IN_WRITE: usize = 128;

/// The records of one period.
pub struct Batch {
    /// Where they begin, if that is not where the last batch ended.
    pub after_gap: Option<Position>,
    pub records: Vec<Record>,
}

pub struct Writer {
    folder: Arc<Folder>,
    housekeeper: Housekeeper,
    position: Position,
    newest: Option<Newest>,
    last_number: u64,
    last_write: LastWrite,
}

/// What has become of the records just before the position.
#[derive(PartialEq)]
enum LastWrite {
    NotTried,
    Done,
    Failed,
}

struct Newest {
    gzip: GrowingGzip,
    /// The size of its opening, which does not make it full: the next file's would be as large.
    opening_bytes: u64,
}

impl Writer {
    pub fn new(folder: Arc<Folder>, meanings: &MeaningsByLanguage) -> io::Result<Self> {
        Ok(Self {
            last_number: folder.last_inherited,
            housekeeper: Housekeeper::start(folder.clone(), meanings.clone())?,
            folder,
            position: Position::default(),
            newest: None,
            last_write: LastWrite::NotTried,
        })
    }

    pub fn run(mut self, batches: Receiver<Batch>) {
        for Batch { after_gap, records } in batches {
            if let Some(position) = after_gap {
                (self.position, self.newest, self.last_write) =
                    (position, None, LastWrite::NotTried);
            }
            records.chunks(RECORDS_IN_WRITE).for_each(|records| self.add(records));
        }
    }

    fn add(&mut self, records: &[Record]) {
        // The next file begins at the last tick, so every write ends with one.
        let latest_ns = records.iter().filter_map(Record::known_at).max().unwrap_or(0);
        let tick = Record::Tick(Tick { time_ns: latest_ns.max(self.position.time_ns) });
        let has_tick = matches!(records.last(), Some(Record::Tick(_)));
        let records = || records.iter().chain((!has_tick).then_some(&tick));
        let mut text = Vec::new();
        records().for_each(|record| json::line(record, &mut text));
        let written = self.write(&text);
        if let Err(error) = &written
            && self.last_write != LastWrite::Failed
        {
            log::warn!("the history will have a gap, because ugc cannot write to it: {error}");
        }
        self.last_write = if written.is_ok() { LastWrite::Done } else { LastWrite::Failed };
        records().for_each(|record| self.position.note(record));
    }

    fn write(&mut self, text: &[u8]) -> io::Result<()> {
        if let Some(Newest { mut gzip, opening_bytes }) = self.newest.take()
            && !gzip.is_deleted()
            && gzip.append(text, self.folder.file_bytes()).is_ok()
        {
            if !self.folder.is_full(gzip.bytes() - opening_bytes, gzip.text_bytes()) {
                self.newest = Some(Newest { gzip, opening_bytes });
            }
            return Ok(());
        }
        self.newest = Some(match self.begin(text) {
            Err(error) if NoRoom::is(&error) => {
                self.housekeeper.make_room_and_wait();
                self.begin(text)?
            }
            begun => begun?,
        });
        self.housekeeper.make_room();
        Ok(())
    }

    /// A file gets its name only once it has `text`, so a full disk leaves no empty ones.
    fn begin(&mut self, text: &[u8]) -> io::Result<Newest> {
        let header = self.position.header(Label {
            numbers: [self.last_number.saturating_add(1); 2],
            continues: self.last_write == LastWrite::Done,
            period_ns: Grade::ALL[0].period_ns(),
            ..Label::default()
        });
        let max_bytes = self.folder.file_bytes();
        // The housekeeper needs room too, to thin a file before it deletes that.
        let newest = self.folder.make(Draft::Newest, 2 * max_bytes, |file| {
            let mut gzip = GrowingGzip::new(file);
            gzip.append(&self.position.opening(&header), max_bytes)?;
            let opening_bytes = gzip.bytes();
            gzip.append(text, max_bytes)?;
            Ok(Newest { gzip, opening_bytes })
        })?;
        self.folder.publish(Draft::Newest, &header.file_name())?;
        self.last_number = header.label.numbers[0];
        Ok(newest)
    }
}
