//! The files of a history: their names, and the label that each has in its `start` record.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::{SCHEMA, Start};

const MAX_HEADER_BYTES: u64 = 1 << 20;

/// The first line of a file. To any other reader it is a `start` record.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename = "start")]
pub struct Header {
    #[serde(flatten)]
    pub start: Start,
    #[serde(rename = "history")]
    pub label: Label,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Label {
    /// The numbers of the first and the last file that this one was made from, or else its own.
    pub numbers: [u64; 2],
    /// When its records begin.
    pub begin_ns: u64,
    /// Whether the same trace wrote the file before, and lost nothing between them.
    pub continues: bool,
    /// That of its [`Grade`](crate::analysis::thinning::Grade).
    pub period_ns: u64,
    /// In a file that was thinned: its size before compression, and the large services' parts.
    #[serde(default)]
    pub bytes: u64,
    #[serde(default)]
    pub service_bytes: BTreeMap<Arc<str>, u64>,
    /// The services that were taken out of it, to make room.
    #[serde(default)]
    pub dropped: BTreeSet<Arc<str>>,
}

#[derive(Clone)]
pub struct HistoryFile {
    pub path: PathBuf,
    pub header: Header,
    /// The date and time of the label's `begin_ns`.
    pub begin: Timestamp,
    pub metadata: fs::Metadata,
}

/// What a folder holds of a history.
#[derive(Default)]
pub struct Listing {
    /// In the order in which they were recorded.
    pub files: Vec<HistoryFile>,
    /// Those whose records are also in a thinner file. They are about to be deleted.
    pub superseded: Vec<HistoryFile>,
    /// Those that have the name of a history's file, but cannot be read as one.
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

impl Header {
    /// `epoch` is what the clock would have read at time 0, had it always been set as it is now.
    pub fn new(epoch: Timestamp, is_wide: bool, label: Label) -> Self {
        Self { start: Start::new(epoch, is_wide), label }
    }

    pub fn begin(&self) -> Option<Timestamp> {
        self.start.time?.checked_add(Duration::from_nanos(self.label.begin_ns)).ok()
    }

    /// The time is for people, who may want to copy one file.
    pub fn file_name(&self) -> String {
        let time = self.begin().unwrap_or_default().strftime("%Y%m%dT%H%M%SZ");
        format!("ugc-{:08}-{time}.jsonl.gz", self.label.numbers[0])
    }
}

/// The entries of `folder` that are named as a history's files are, in the order of their numbers.
pub fn numbered_paths(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let number_in = |name: &str| {
        let (number, _) = name.strip_prefix("ugc-")?.strip_suffix("Z.jsonl.gz")?.split_once('-')?;
        number.parse::<u64>().ok()
    };
    let mut all = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(number_in);
        all.extend(number.map(|number| (number, entry.path())));
    }
    Ok(all.into_iter().map(|(_, path)| path).collect())
}

impl Listing {
    /// Fails with `NotFound` also if a file has gone meanwhile.
    pub fn of(folder: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        for path in numbered_paths(folder)? {
            let last = listing.files.last().map(|file| file.header.label.numbers[1]);
            match HistoryFile::read(&path) {
                Ok(file) if Some(file.header.label.numbers[1]) <= last => {
                    listing.superseded.push(file)
                }
                Ok(file) => listing.files.push(file),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(error),
                Err(error) => listing.unreadable.push((path, error)),
            }
        }
        Ok(listing)
    }
}

impl HistoryFile {
    fn read(path: &Path) -> io::Result<Self> {
        let (file, mut line) = (open(path)?, Vec::new());
        let metadata = file.metadata()?;
        let text = MultiGzDecoder::new(file).take(MAX_HEADER_BYTES);
        BufReader::with_capacity(1 << 10, text).read_until(b'\n', &mut line)?;
        let header: Header = serde_json::from_slice(&line)?;
        if header.start.schema > SCHEMA {
            return Err(io::Error::other("it is from a newer ugc"));
        }
        // A copy under another name is somebody's own.
        let begin = header.begin().filter(|_| path.ends_with(header.file_name()));
        let begin = begin.ok_or_else(|| io::Error::other("it has been renamed"))?;
        Ok(Self { path: path.into(), header, begin, metadata })
    }

    /// Fails with `NotFound` also if a thinner file has taken its name.
    pub fn open(&self) -> io::Result<File> {
        let file = open(&self.path)?;
        let is_same = file.metadata()?.ino() == self.metadata.ino();
        if is_same { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn period(&self) -> Duration {
        Duration::from_nanos(self.header.label.period_ns)
    }
}

/// A link could lead to any file, and opening a FIFO would block.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}
