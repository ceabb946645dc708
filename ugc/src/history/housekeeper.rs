//! Makes room in a history that is nearly full, on a thread of its own. Nothing is given up sooner.
//!
//! First the oldest files are thinned, which loses no long pause and no total. If that is not enough,
//! what is over a week old goes, and then the past of the service that takes the most.

use std::{
    collections::BTreeMap,
    fs, io,
    sync::{
        Arc,
        mpsc::{self, Sender, SyncSender},
    },
};

use anyhow::Result;
use jiff::SignedDuration;

use super::{
    folder::{Folder, NoRoom, room_for},
    rewrite::Rewrite,
};
use crate::{
    analysis::thinning::Grade,
    replay::history::{HistoryFile, Listing},
    sys::{diagnostics, threads},
    tuning::MeaningsByLanguage,
};

/// Each grade but the thinnest keeps this part of the size.
const PART_OF_GRADE: u64 = 4;
/// A service with more than this part of the size loses its own past, and not the others theirs.
const PART_OF_SERVICE: u64 = 10;
/// For this long a service's past is safe from the others.
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A file takes no more after this long, so that an old one can go without what is new.
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// Room is made for this many of the largest files: three that the writer wants free when it begins
/// one, and the one that it is writing.
const FREE_FILES: u64 = 4;

pub struct Housekeeper(SyncSender<Option<Sender<()>>>);

enum Step<'a> {
    Rewrite(Rewrite<'a>),
    Delete(&'a HistoryFile),
}

impl Housekeeper {
    /// The thread is not joined. A file that it has not finished is discarded at the next start.
    pub fn start(folder: Arc<Folder>, meanings: MeaningsByLanguage) -> io::Result<Self> {
        let (requests, queue) = mpsc::sync_channel(1);
        threads::spawn("ugc-housekeeper", move || {
            for _done in queue {
                if let Err(error) = make_room(&folder, &meanings) {
                    diagnostics::warn_once(format!("cannot make room in the history: {error:#}"));
                }
            }
        })?;
        Ok(Self(requests))
    }

    pub fn make_room(&self) {
        // If the queue is full, it will come to that anyway.
        let _ = self.0.try_send(None);
    }

    pub fn make_room_and_wait(&self) {
        let (done, has_ended) = mpsc::channel();
        let _ = self.0.send(Some(done));
        let _ = has_ended.recv();
    }
}

fn make_room(folder: &Folder, meanings: &MeaningsByLanguage) -> Result<()> {
    while folder.free_bytes()? < FREE_FILES * folder.file_bytes() {
        let Listing { files, superseded, .. } = folder.list()?;
        let step = superseded.first().map(Step::Delete).or_else(|| next_step(&files, folder));
        let doomed = match step {
            None => return Ok(()),
            Some(Step::Delete(file)) => file,
            Some(Step::Rewrite(rewrite)) => match rewrite.run(folder, meanings) {
                Ok(()) => continue,
                Err(error) if error.downcast_ref().is_some_and(NoRoom::is) => &files[0],
                Err(error) => return Err(error),
            },
        };
        fs::remove_file(&doomed.path)?;
    }
    Ok(())
}

fn next_step<'a>(files: &'a [HistoryFile], folder: &Folder) -> Option<Step<'a>> {
    let (newest, older) = files.split_last()?;
    let is_written_to = newest.header.label.numbers[1] > folder.last_inherited;
    let closed = if is_written_to { older } else { files };
    let oldest = closed.first()?;
    let is_stale = files.get(1).is_some_and(|next| newest.begin.duration_since(next.begin) > WEEK);
    let smaller =
        thinning(closed, folder).or_else(|| without_largest(closed, folder).filter(|_| !is_stale));
    Some(smaller.map_or(Step::Delete(oldest), Step::Rewrite))
}

/// Thins the oldest file of a grade that has more than its part.
fn thinning<'a>(files: &'a [HistoryFile], folder: &Folder) -> Option<Rewrite<'a>> {
    Grade::ALL.array_windows().find_map(|&[grade, thinner]| {
        let is_of_grade = |file: &HistoryFile| file.period() == grade.period;
        let bytes: u64 =
            files.iter().filter(|it| is_of_grade(it)).map(|it| room_for(&it.metadata)).sum();
        let oldest = files.iter().position(is_of_grade)?;
        (bytes > folder.max_bytes / PART_OF_GRADE)
            .then(|| rewrite(files, oldest, thinner, None, folder))
    })
}

/// Takes the service with the most room in the thinnest files out of its oldest, if it has over its
/// part.
fn without_largest<'a>(files: &'a [HistoryFile], folder: &Folder) -> Option<Rewrite<'a>> {
    let (grade, mut all) = (Grade::THINNEST, BTreeMap::new());
    for (index, file) in files.iter().enumerate().filter(|(_, it)| it.period() == grade.period) {
        let label = &file.header.label;
        let compression = file.metadata.len() as f64 / label.bytes.max(1) as f64;
        for (service, &bytes) in &label.service_bytes {
            all.entry(service).or_insert((index, 0.0)).1 += bytes as f64 * compression;
        }
    }
    let (service, (oldest, bytes)) = all.into_iter().max_by_key(|(_, (_, bytes))| *bytes as u64)?;
    let is_too_large = bytes as u64 > folder.max_bytes / PART_OF_SERVICE;
    is_too_large.then(|| rewrite(files, oldest, grade, Some(service.clone()), folder))
}

/// What is left of `files[index]` joins the file before it, if that is like it and not full. There
/// would otherwise be thousands of small files, each of which names every process again.
fn rewrite<'a>(
    files: &'a [HistoryFile],
    index: usize,
    grade: Grade,
    without: Option<Arc<str>>,
    folder: &Folder,
) -> Rewrite<'a> {
    let mut dropped = files[index].header.label.dropped.clone();
    dropped.extend(without);
    let takes_more = |earlier: &HistoryFile| {
        let label = &earlier.header.label;
        (earlier.period(), &label.dropped) == (grade.period, &dropped)
            && files[index].begin.duration_since(earlier.begin) < DAY
            && !folder.is_full(earlier.metadata.len(), label.bytes)
    };
    let first = index - usize::from(files[..index].last().is_some_and(takes_more));
    Rewrite { files: &files[first..=index], grade, dropped, is_oldest: first == 0 }
}
