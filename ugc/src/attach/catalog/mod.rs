//! Which runtime a mapped file holds, and its plan. A file is analysed once, however many
//! processes map it, and only those processes wait for that.

mod analysis;

use std::{
    fmt::Display,
    fs::{self, File, Metadata},
    num::NonZeroUsize,
    os::unix::fs::MetadataExt,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Result, anyhow, bail, ensure};
use lru::LruCache;

use self::analysis::Analysis;
use super::proof::Instructions;
use crate::{
    binary::{Binary, Obstacle, Opener},
    probe::{Plan, PreloadTripwire, Tripwire, Wants},
    process::{FileId, MappedFile, Process, Root},
    runtime::{self, Declined, Runtime},
    sys::{diagnostics, threads::lock},
};

const MAX_KNOWN: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// A plan, or why the runtime cannot be traced.
type PlanOrReason = Result<Arc<Plan>, String>;

/// A runtime in a process.
pub struct Found {
    pub runtime: &'static dyn Runtime,
    pub mapped: MappedFile,
    pub file: File,
    pub plan: PlanOrReason,
    pub instructions: Arc<Instructions>,
    /// Set if the file may copy its own code.
    pub tripwire: Option<Arc<Tripwire>>,
    pub pool: PoolId,
}

/// Stands for a file, and so for the processes that share its probes. The device is left out,
/// because each container sees the files of its image on one of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PoolId {
    pub inode: u64,
    pub size: u64,
}

/// The dynamic loader of a process.
pub struct Loader {
    pub id: FileId,
    pub file: File,
    pub preloader: Arc<PreloadTripwire>,
}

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
    runtimes: Vec<&'static dyn Runtime>,
    wants: Wants,
    known: Mutex<LruCache<Key, Arc<Entry>>>,
    /// The last program that lacked the custom probe that the user named. It is kept so that ugc
    /// can suggest similar names once the command has exited.
    last_miss: Mutex<Option<Binary>>,
    /// The last file in which no runtime could be looked for, and why.
    last_obstacle: Mutex<Option<String>>,
}

/// What a look at some of a process's files found.
#[derive(Default)]
pub struct Findings {
    pub found: Vec<Found>,
    /// The runtimes that ugc does not trace, each with its file.
    pub declined: Vec<(&'static Declined, PathBuf)>,
    /// The files that could not be read, and why.
    pub unread: Vec<(FileId, anyhow::Error)>,
}

impl Catalog {
    pub fn new(runtimes: &[&'static dyn Runtime], wants: Wants) -> Self {
        Self {
            runtimes: runtimes.to_vec(),
            wants,
            known: Mutex::new(LruCache::sparse(MAX_KNOWN)),
            last_miss: Mutex::default(),
            last_obstacle: Mutex::default(),
        }
    }

    pub fn examine<'a>(
        &self,
        process: &Process,
        files: impl IntoIterator<Item = &'a MappedFile>,
    ) -> Findings {
        let root = process.root().ok();
        let mut findings = Findings::default();
        for mapped in files {
            if let Err(error) = self.examine_file(process, root.as_ref(), mapped, &mut findings) {
                let error = error.context(format!("cannot read {}", mapped.path.display()));
                findings.unread.push((mapped.id, error));
            }
        }
        refuse_ambiguity(&mut findings.found);
        findings
    }

    fn examine_file(
        &self,
        process: &Process,
        root: Option<&Root>,
        mapped: &MappedFile,
        findings: &mut Findings,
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
        findings.found.extend(found.collect::<Result<Vec<_>>>()?);
        findings.declined.extend(analysis.declined.map(|declined| (declined, mapped.path.clone())));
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
                let analyse = AssertUnwindSafe(|| self.analyse_file(file, root, &mapped.path));
                let panicked = |_| Ok(Analysis { has_panicked: true, ..Analysis::default() });
                known.insert(Arc::new(panic::catch_unwind(analyse).unwrap_or_else(panicked)?))
            }
        };
        ensure!(!analysis.has_panicked, diagnostics::BUG);
        Ok(analysis.clone())
    }

    /// Why nothing was found in a command that has exited.
    pub fn explain_empty_trace(&self) -> String {
        if let Some(obstacle) = lock(&self.last_obstacle).clone() {
            return obstacle;
        }
        let languages: Vec<_> = self.runtimes.iter().map(|runtime| runtime.language()).collect();
        (self
            .runtimes
            .iter()
            .find_map(|runtime| runtime.explain_absence(lock(&self.last_miss).as_slice())))
        .unwrap_or_else(|| {
            format!("the command ran no known runtime (ugc looked for {})", languages.join(", "))
        })
    }

    /// Why [`Self::examine`] finds nothing in `process`, and what to do.
    pub fn explain_absence(&self, process: &Process) -> anyhow::Error {
        let (pid, comm) = (process.pid(), process.comm().unwrap_or_default());
        let files = match process.mapped_files() {
            Ok(files) => files,
            Err(error) => return error.context(format!("cannot trace process {pid}")),
        };
        let open = |mapped: &MappedFile| {
            Binary::open(
                process.open_mapped(mapped).ok()?,
                &mapped.path,
                process.root().ok().map(opener),
            )
            .ok()
        };
        let binaries: Vec<Binary> = files.iter().filter_map(open).collect();
        let missing_probe =
            || self.runtimes.iter().find_map(|runtime| runtime.explain_absence(&binaries));
        let declined = |forbids_probes| {
            let is_such = |declined: &&Declined| declined.forbids_probes == forbids_probes;
            binaries
                .iter()
                .find_map(|it| Some(describe(it.path(), Declined::in_file(it).filter(is_such)?)))
        };
        if let Some(explanation) = obstacle_in_program(process)
            .or_else(|| declined(true))
            .or_else(missing_probe)
            .or_else(|| declined(false))
        {
            return anyhow!("cannot trace process {pid} ({comm}): {explanation}");
        }
        let everything = Self::new(runtime::ALL, Wants::default()).examine(process, &files);
        match (&self.runtimes[..], everything.found.first(), everything.unread.into_iter().next()) {
            ([wanted], Some(found), _) => {
                let (wanted, language) = (wanted.language(), found.runtime.language());
                let advice = (found.plan.as_ref().err().cloned())
                    .unwrap_or_else(|| format!("use `-l {language}`, or leave -l out"));
                anyhow!("process {pid} ({comm}) runs {language}, not {wanted}: {advice}")
            }
            (.., Some((_, unread))) => unread.context(format!("cannot trace process {pid}")),
            _ => anyhow!(
                "no known runtime in process {pid} ({comm}): neither its executable nor its libraries \
                 contain {}. \
                 If it only starts the real program, add -f; `ugc --list` shows what can be traced",
                runtime::languages(),
            ),
        }
    }
}

/// A packed program has unmapped its own file by the time it runs, so its maps do not show this.
fn obstacle_in_program(process: &Process) -> Option<String> {
    let link = format!("/proc/{}/exe", process.pid());
    let obstacle = Obstacle::in_header(&File::open(&link).ok()?)?;
    Some(describe(&fs::read_link(link).ok()?, obstacle))
}

fn describe(path: &Path, obstacle: impl Display) -> String {
    format!("{}: {obstacle}", path.display())
}

fn opener(root: Root) -> Opener {
    Box::new(move |path| root.open(path))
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

impl Found {
    /// The plan, if its probes will fire in this process.
    pub fn usable_plan(&self) -> Result<Arc<Plan>> {
        let plan = self
            .plan
            .clone()
            .map_err(|reason| anyhow!("{}: {reason}", self.mapped.path.display()))?;
        check_backing(&plan, &self.mapped)?;
        ensure!(
            !plan.sites.iter().any(|site| self.mapped.is_writable_at(site.offset)),
            "it has made the code of {} writable, and the kernel sets no breakpoint in such code: \
             restart it without the agent or the linker option (-N) that does so",
            self.mapped.path.display()
        );
        Ok(plan)
    }
}

/// Fails if the process runs any of the plan's sites from a copy in memory, and not from the file.
/// A probe there would attach without error, and never fire.
pub fn check_backing(plan: &Plan, mapped: &MappedFile) -> Result<()> {
    if !plan.sites.iter().all(|site| mapped.backs(site.offset)) {
        bail!(
            "it runs a copy of the code in {}, where probes cannot fire: \
             restart it without large pages for code (for Node, without --use-largepages)",
            mapped.path.display()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let Findings { unread, .. } = catalog.examine(&process, files.as_ref().unwrap());
            let [(_, error)] = &unread[..] else { panic!("{unread:?}") };
            let message = format!("{error:#}");
            assert!(message.contains("libc.so") && message.contains("bug in ugc"), "{message}");
        }
    }
}
