//! Which runtime a mapped file holds, and its plan. A file is analysed once, however many
//! processes map it, and only those processes wait for that.

use std::{
    fmt::Display,
    fs::{self, File},
    num::NonZeroUsize,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Result, anyhow, bail, ensure};
use lru::LruCache;

use crate::{
    arch,
    binary::{Binary, Obstacle, Opener},
    locate,
    process::{FileId, MappedFile, Process, Root},
    runtime::{self, Copier, Declined, Plan, Runtime, Wants},
    threads::lock,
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
    /// Set if the file may copy its own code.
    pub copier: Option<Arc<Copier>>,
}

#[derive(Default)]
struct Analysis {
    plans: Vec<(&'static dyn Runtime, PlanOrReason)>,
    copier: Option<Arc<Copier>>,
    declined: Option<&'static Declined>,
}

/// Identifies an analysis. It has the file's ctime, because an inode's number may be reused. It has
/// the process's root directory, because a plan may rest on a debug file there, which the processes
/// of another root have no reason to trust.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    file: FileId,
    changed: (i64, i64),
    root: Option<FileId>,
}

pub struct Catalog {
    runtimes: Vec<&'static dyn Runtime>,
    wants: Wants,
    known: Mutex<LruCache<Key, Arc<OnceLock<Analysis>>>>,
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
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let key = Key { file: mapped.id, changed, root: root.map(Root::id) };
        let entry = lock(&self.known).get_or_insert(key, Arc::default).clone();
        let copy = file.try_clone()?;
        let Analysis { plans, copier, declined } = entry.get_or_init(|| {
            if let Some(obstacle) = Obstacle::in_header(&copy) {
                *lock(&self.last_obstacle) = Some(describe(&mapped.path, obstacle));
            }
            // Code may be mapped from a file that is not ELF. No runtime is in it.
            let binary = Binary::open(copy, &mapped.path, root.cloned().map(opener));
            binary.map(|binary| self.analyse(binary)).unwrap_or_default()
        });
        let found = |(runtime, plan)| {
            let (mapped, copier) = (mapped.clone(), copier.clone());
            Ok(Found { runtime, mapped, file: file.try_clone()?, plan, copier })
        };
        findings.found.extend(plans.iter().cloned().map(found).collect::<Result<Vec<_>>>()?);
        findings.declined.extend(declined.map(|declined| (declined, mapped.path.clone())));
        Ok(())
    }

    fn analyse(&self, binary: Binary) -> Analysis {
        let present: Vec<_> =
            self.runtimes.iter().copied().filter(|runtime| runtime.recognises(&binary)).collect();
        let declined = Declined::in_file(&binary);
        let is_forbidden = declined.is_some_and(|declined| declined.forbids_probes);
        if present.is_empty() || is_forbidden {
            // A user who asked for one runtime need not be told of an unsupported other.
            let declined = declined.filter(|_| self.runtimes.len() > 1 || is_forbidden);
            if let Some(declined) = declined {
                *lock(&self.last_obstacle) = Some(describe(binary.path(), declined));
            }
            self.note_miss(binary);
            return Analysis { declined, ..Analysis::default() };
        }
        let copier = Copier::in_file(&binary).map_err(|error| format!("{error:#}"));
        let plan = |runtime: &'static dyn Runtime| {
            let plan = self.plan(runtime, &binary).map_err(|error| format!("{error:#}"))?;
            copier.as_ref().map(|_| Arc::new(plan)).map_err(String::clone)
        };
        let plans = present.into_iter().map(|runtime| (runtime, plan(runtime))).collect();
        Analysis { plans, copier: copier.ok().flatten().map(Arc::new), declined: None }
    }

    /// Makes the plan for `binary`, and fails if its probes cannot work on this machine.
    fn plan(&self, runtime: &'static dyn Runtime, binary: &Binary) -> Result<Plan> {
        ensure!(
            binary.machine().is_native(),
            "it is built for {}, so it runs under an emulator, where probes cannot fire: run a \
             build for this machine",
            binary.machine()
        );
        let plan = runtime.plan_if_ported(binary, self.wants)?;
        if arch::checks_landings() {
            locate::check_landings(binary, &plan.sites.iter().map(|site| site.address).collect())?;
        }
        Ok(plan)
    }

    fn note_miss(&self, binary: Binary) {
        let is_miss = self.runtimes.iter().any(|runtime| runtime.is_named_by_user());
        // The C library can be run too, but is never the program.
        if is_miss && binary.is_program() && !binary.defines("__libc_start_main") {
            *lock(&self.last_miss) = Some(binary);
        }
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
