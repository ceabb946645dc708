//! Which runtime a mapped file holds, and its plan. A file is analysed once, however many
//! processes map it, and only those processes wait for that.

pub mod absence;
mod analysis;
mod found;

use std::{
    fs::{File, Metadata},
    num::NonZeroUsize,
    os::unix::fs::MetadataExt,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use lru::LruCache;

use self::analysis::{Analyser, Analysis};
pub use self::found::{Found, Loader, PoolId, check_backing};
use crate::{
    probe::Wants,
    process::{FileId, MappedFile, Process, Root},
    runtime::{Declined, Runtime},
    sys::{diagnostics, threads::lock},
};

const MAX_KNOWN: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// Identifies an analysis. It has the file's ctime, because an inode's number may be reused. It has
/// the process's root directory, because a plan may rest on a debug file there, which the processes
/// of another root have no reason to trust.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    file: FileId,
    size: u64,
    changed: (i64, i64),
    root: Option<FileId>,
}

/// It is locked while its file is analysed, and stays empty if that fails.
type Entry = Mutex<Option<Arc<Analysis>>>;

pub struct Catalog {
    analyser: Analyser,
    known: Mutex<LruCache<Key, Arc<Entry>>>,
}

/// What a look at some of a process's files found.
#[derive(Default)]
pub struct Examined {
    pub found: Vec<Found>,
    /// The runtimes that ugc does not trace, each with its file.
    pub declined: Vec<(&'static Declined, PathBuf)>,
    /// The files that could not be read, and why.
    pub unread: Vec<(FileId, anyhow::Error)>,
}

impl Catalog {
    pub fn new(runtimes: &[&'static dyn Runtime], wants: Wants) -> Self {
        Self {
            analyser: Analyser::new(runtimes, wants),
            known: Mutex::new(LruCache::sparse(MAX_KNOWN)),
        }
    }

    pub fn wants(&self) -> Wants {
        self.analyser.wants
    }

    pub fn examine<'a>(
        &self,
        process: &Process,
        files: impl IntoIterator<Item = &'a MappedFile>,
    ) -> Examined {
        let root = process.root().ok();
        let mut examined = Examined::default();
        for mapped in files {
            if let Err(error) = self.examine_file(process, root.as_ref(), mapped, &mut examined) {
                let error = error.context(format!("cannot read {}", mapped.path.display()));
                examined.unread.push((mapped.id, error));
            }
        }
        refuse_ambiguity(&mut examined.found);
        examined
    }

    fn examine_file(
        &self,
        process: &Process,
        root: Option<&Root>,
        mapped: &MappedFile,
        examined: &mut Examined,
    ) -> Result<()> {
        let file = process.open_mapped(mapped)?;
        let metadata = file.metadata()?;
        let analysis = self.analysis(&file, &metadata, root, mapped)?;
        let found = |(runtime, plan, instructions)| {
            let (mapped, tripwire) = (mapped.clone(), analysis.tripwire.clone());
            let pool = PoolId { inode: mapped.id.inode, size: metadata.len() };
            Ok(Found {
                runtime,
                mapped,
                file: file.try_clone()?,
                plan,
                instructions,
                tripwire,
                pool,
            })
        };
        let found = analysis.plans.iter().cloned().map(found);
        examined.found.extend(found.collect::<Result<Vec<_>>>()?);
        examined.declined.extend(analysis.declined.map(|declined| (declined, mapped.path.clone())));
        Ok(())
    }

    /// The loader among `files`, if it is one that can be guarded.
    pub fn loader(&self, process: &Process, files: &[MappedFile]) -> Result<Option<Loader>> {
        let is_loader = |mapped: &&MappedFile| {
            mapped.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"))
        };
        let Some(mapped) = files.iter().find(is_loader) else { return Ok(None) };
        let file = match process.open_mapped(mapped) {
            // An upgrade has replaced it, so no `exec` will map it again.
            Err(error) if diagnostics::os_error(&error).is_none() => return Ok(None),
            file => file?,
        };
        let analysis =
            self.analysis(&file, &file.metadata()?, process.root().ok().as_ref(), mapped)?;
        Ok(analysis.preloader.clone().map(|preloader| Loader { id: mapped.id, file, preloader }))
    }

    /// An earlier analysis if `file` proves to be the same, and otherwise a new one.
    fn analysis(
        &self,
        file: &File,
        metadata: &Metadata,
        root: Option<&Root>,
        mapped: &MappedFile,
    ) -> Result<Arc<Analysis>> {
        let (size, changed) = (metadata.len(), (metadata.ctime(), metadata.ctime_nsec()));
        let key = Key { file: mapped.id, size, changed, root: root.map(Root::id) };
        let entry = lock(&self.known).get_or_insert(key, Arc::default).clone();
        let mut known = lock(&entry);
        let analysis = match &*known {
            Some(analysis) if analysis.excerpts.are_in(file)? => analysis,
            _ => {
                let analyse =
                    AssertUnwindSafe(|| self.analyser.analyse_file(file, root, &mapped.path));
                let panicked = |_| Ok(Analysis { has_panicked: true, ..Analysis::default() });
                known.insert(Arc::new(panic::catch_unwind(analyse).unwrap_or_else(panicked)?))
            }
        };
        ensure!(!analysis.has_panicked, diagnostics::BUG);
        Ok(analysis.clone())
    }
}

fn refuse_ambiguity(all: &mut Vec<Found>) {
    if let [first, _, ..] = &all[..]
        && first.runtime.is_named_by_user()
    {
        let others: Vec<_> =
            all.drain(1..).map(|found| found.mapped.path.display().to_string()).collect();
        all[0].plan = Err(format!(
            "the probe is ambiguous: it is also in {}. Put FILE: before it",
            others.join(" and ")
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{binary::Binary, probe::Plan};

    /// Panics over the C library, and recognises nothing else.
    struct Buggy;

    impl Runtime for Buggy {
        fn language(&self) -> &'static str {
            "buggy"
        }

        fn recognises(&self, binary: &Binary) -> bool {
            binary.exports("getpid")
        }

        fn plan(&self, _: &Binary, _: Wants) -> Result<Plan> {
            panic!("as this test expects")
        }
    }

    #[test]
    fn a_panic_costs_only_its_file() {
        let process = Process::open(std::process::id()).unwrap();
        let (catalog, files) = (Catalog::new(&[&Buggy], Wants::default()), process.mapped_files());
        for _ in 0..2 {
            let Examined { unread, .. } = catalog.examine(&process, files.as_ref().unwrap());
            let [(_, error)] = &unread[..] else { panic!("{unread:?}") };
            let message = format!("{error:#}");
            assert!(message.contains("libc.so") && message.contains("bug in ugc"), "{message}");
        }
    }
}
