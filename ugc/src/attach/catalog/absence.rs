//! Explains why no runtime was found, and what to do.

use std::fs::{self, File};

use anyhow::{Error, anyhow};

use super::{
    Catalog,
    analysis::{describe, opener},
};
use crate::{
    binary::{Binary, Obstacle},
    probe::Wants,
    process::{MappedFile, Process},
    runtime::{self, Declined, loading},
    sys::threads::lock,
};

/// Why a process has no runtime that ugc traces.
pub enum Absence {
    /// One of its files names a runtime's library, which it has not loaded.
    NotYet(String),
    Other(Error),
}

impl From<Absence> for Error {
    fn from(absence: Absence) -> Self {
        match absence {
            Absence::NotYet(reason) => anyhow!("{reason}: a trace waits for that"),
            Absence::Other(error) => error,
        }
    }
}

impl Catalog {
    /// Why nothing was found in a command that has exited.
    pub fn explain_empty_trace(&self) -> String {
        if let Some(obstacle) = lock(&self.analyser.last_obstacle).clone() {
            return obstacle;
        }
        let languages: Vec<_> =
            self.analyser.runtimes.iter().map(|runtime| runtime.language()).collect();
        (self
            .analyser
            .runtimes
            .iter()
            .find_map(|runtime| runtime.explain_absence(lock(&self.analyser.last_miss).as_slice())))
        .unwrap_or_else(|| {
            format!("the command ran no known runtime (ugc looked for {})", languages.join(", "))
        })
    }

    /// Why [`Self::examine`] finds nothing in `process`, and what to do.
    pub fn explain_absence(&self, process: &Process) -> Absence {
        let (pid, comm) = (process.pid(), process.comm().unwrap_or_default());
        let files = match process.mapped_files() {
            Ok(files) => files,
            Err(error) => {
                return Absence::Other(error.context(format!("cannot trace process {pid}")));
            }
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
            || self.analyser.runtimes.iter().find_map(|runtime| runtime.explain_absence(&binaries));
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
            return Absence::Other(anyhow!("cannot trace process {pid} ({comm}): {explanation}"));
        }
        let everything = Self::new(runtime::ALL, Wants::default()).examine(process, &files);
        let runtimes = &self.analyser.runtimes;
        let loads =
            |it| loading::linked_by(it, runtimes).or_else(|| loading::opened_by(it, runtimes));
        if let Some((binary, runtime)) = binaries.iter().find_map(|it| Some((it, loads(it)?)))
            && everything.unread.is_empty()
        {
            let (language, path) = (runtime.language(), binary.path().display());
            return Absence::NotYet(format!(
                "process {pid} ({comm}) has no runtime yet, but {path} can load {language}"
            ));
        }
        let (found, unread) = (everything.found.first(), everything.unread.into_iter().next());
        Absence::Other(match (&runtimes[..], found, unread) {
            ([wanted], Some(found), _) => {
                let (wanted, language) = (wanted.language(), found.runtime.language());
                let advice = (found.plan.as_ref().err().cloned())
                    .unwrap_or_else(|| format!("use `-l {language}`, or leave -l out"));
                anyhow!("process {pid} ({comm}) runs {language}, not {wanted}: {advice}")
            }
            (.., Some((_, unread))) => unread.context(format!("cannot trace process {pid}")),
            _ => anyhow!(
                "no known runtime in process {pid} ({comm}): neither its executable nor its \
                 libraries contain {}. If it only starts the real program, add -f; `ugc --list` \
                 shows what can be traced",
                runtime::languages(),
            ),
        })
    }
}

/// A packed program has unmapped its own file by the time it runs, so its maps do not show this.
fn obstacle_in_program(process: &Process) -> Option<String> {
    let link = format!("/proc/{}/exe", process.pid());
    let obstacle = Obstacle::in_header(&File::open(&link).ok()?)?;
    Some(describe(&fs::read_link(link).ok()?, obstacle))
}
