//! Replaces consecutive files of a history with one that is smaller.
//!
//! The new file takes the name of the first, in one step, and its label says which others it holds.
//! So a replay, or a start after a kill, finds each record exactly once.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Write},
    sync::Arc,
};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use super::{
    folder::{Draft, Folder},
    position::Position,
};
use crate::{
    analysis::{
        directory::Directory,
        thinning::{Grade, Thinner},
    },
    output::json,
    record::{Record, Tick},
    replay::{
        Parsers, Source,
        history::{Epoch, HistoryFile, Joined, Label},
    },
    tuning::MeaningsByLanguage,
};

/// A label names the services that have at least this part of the file.
const LARGE_PART: u64 = 64;

pub struct Rewrite<'a> {
    pub files: &'a [HistoryFile],
    pub grade: Grade,
    /// The services to leave out.
    pub dropped: BTreeSet<Arc<str>>,
    /// If so, it goes once no service is left in it. Any other would leave a gap.
    pub is_oldest: bool,
}

/// The records of the new file.
struct Body {
    dropped: BTreeSet<Arc<str>>,
    directory: Directory,
    gzip: GzEncoder<Vec<u8>>,
    bytes: u64,
    service_bytes: BTreeMap<Arc<str>, u64>,
}

impl Rewrite<'_> {
    pub fn run(self, folder: &Folder, meanings: &MeaningsByLanguage) -> Result<()> {
        let [first, last] = [&self.files[0], &self.files[self.files.len() - 1]];
        let (mut joined, mut position) =
            (Joined::open(self.files, Epoch::OfFirstFile, Parsers::Inline)?, Position::default());
        let begin = Record::Tick(Tick { time_ns: joined.latest_ns });
        let mut thinner = Thinner::new(self.grade, meanings);
        let mut body = Body::new(self.dropped.clone(), meanings);
        let mut is_opening = true;
        while joined.advance()? {
            let Some(record) = joined.record() else { continue };
            match record {
                Record::Start(_) => [record, &begin].into_iter().for_each(|it| position.note(it)),
                // The opening goes on as it is, so that a replay can tell what it only repeats.
                _ if is_opening => {
                    is_opening = !matches!(record, Record::Tick(_));
                    body.add(std::slice::from_ref(record))?;
                    thinner.note(record);
                    continue;
                }
                _ => {}
            }
            body.add(&thinner.add(record.clone()).unwrap_or_default())?;
        }
        body.add(&thinner.finish())?;
        if self.is_oldest && !self.dropped.is_empty() && body.service_bytes.is_empty() {
            return delete(self.files);
        }

        let Body { gzip, bytes, mut service_bytes, .. } = body;
        service_bytes.retain(|_, part| *part >= bytes / LARGE_PART);
        let old = &first.header.label;
        let header = position.header(Label {
            numbers: [old.numbers[0], last.header.label.numbers[1]],
            period_ns: self.grade.period_ns(),
            bytes,
            service_bytes,
            dropped: self.dropped,
            ..old.clone()
        });
        // The label is known only now, so it is a gzip member of its own.
        let (mut head, mut line) = (GzEncoder::new(Vec::new(), Compression::best()), Vec::new());
        json::line(&header, &mut line);
        head.write_all(&line)?;
        let whole = [head.finish()?, gzip.finish()?].concat();
        let fill = |mut file: fs::File| file.write_all(&whole).map(|()| file);
        let draft = folder.make(Draft::Thinned, whole.len() as u64, fill)?;
        draft.sync_all().inspect_err(|_| folder.discard(Draft::Thinned))?;
        folder.publish(Draft::Thinned, &header.file_name())?;
        folder.sync()?;
        delete(&self.files[1..])
    }
}

fn delete(files: &[HistoryFile]) -> Result<()> {
    Ok(files.iter().try_for_each(|file| fs::remove_file(&file.path))?)
}

impl Body {
    fn new(dropped: BTreeSet<Arc<str>>, meanings: &MeaningsByLanguage) -> Self {
        Self {
            dropped,
            directory: Directory::new(meanings),
            gzip: GzEncoder::new(Vec::new(), Compression::best()),
            bytes: 0,
            service_bytes: BTreeMap::new(),
        }
    }

    fn add(&mut self, records: &[Record]) -> io::Result<()> {
        let mut text = Vec::new();
        for record in records {
            let service = match record {
                Record::Process(process) => Some(process),
                _ => record.pid().and_then(|pid| self.directory.process(pid)),
            };
            let service = service.map(|process| process.service.clone());
            self.directory.note(record);
            if service.as_ref().is_some_and(|service| self.dropped.contains(service)) {
                continue;
            }
            let start = text.len();
            json::line(record, &mut text);
            if let Some(service) = service {
                *self.service_bytes.entry(service).or_default() += (text.len() - start) as u64;
            }
        }
        self.bytes += text.len() as u64;
        self.gzip.write_all(&text)
    }
}
