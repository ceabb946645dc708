//! Analyses one file: which runtimes it holds, their plans, and the tripwires that it needs.

use std::{
    fmt::Display,
    fs::File,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};

use super::found::PlanOrReason;
use crate::{
    attach::proof::{Excerpts, Instructions},
    binary::{Binary, Obstacle, Opener},
    code::{arch, locate},
    probe::{Plan, PreloadTripwire, Tripwire, Wants},
    process::Root,
    runtime::{self, Declined, Runtime},
    sys::{diagnostics, threads::lock},
};

#[derive(Default)]
pub struct Analysis {
    pub plans: Vec<(&'static dyn Runtime, PlanOrReason, Arc<Instructions>)>,
    pub tripwire: Option<Arc<Tripwire>>,
    pub preloader: Option<Arc<PreloadTripwire>>,
    pub declined: Option<&'static Declined>,
    pub excerpts: Excerpts,
    pub has_panicked: bool,
}

pub struct Analyser {
    pub runtimes: Vec<&'static dyn Runtime>,
    pub wants: Wants,
    /// The last program that lacked the custom probe that the user named. It is kept so that ugc
    /// can suggest similar names once the command has exited.
    pub last_miss: Mutex<Option<Binary>>,
    /// The last file in which no runtime could be looked for, and why.
    pub last_obstacle: Mutex<Option<String>>,
}

impl Analyser {
    pub fn new(runtimes: &[&'static dyn Runtime], wants: Wants) -> Self {
        let (last_miss, last_obstacle) = Default::default();
        Self { runtimes: runtimes.to_vec(), wants, last_miss, last_obstacle }
    }

    pub fn analyse_file(&self, file: &File, root: Option<&Root>, path: &Path) -> Result<Analysis> {
        if let Some(obstacle) = Obstacle::in_header(file) {
            *lock(&self.last_obstacle) = Some(describe(path, obstacle));
        }
        let analysis = match Binary::open(file.try_clone()?, path, root.cloned().map(opener)) {
            Ok(binary) => {
                let analysis = self.analyse(&binary);
                binary.check_reads()?;
                if analysis.plans.is_empty() {
                    self.note_miss(binary);
                }
                analysis
            }
            Err(error) if diagnostics::os_error(&error).is_some() => return Err(error),
            // Code may be mapped from a file that is not ELF. No runtime is in it.
            Err(_) => Analysis::default(),
        };
        let plans = analysis.plans.iter().filter_map(|(_, plan, _)| plan.as_ref().ok());
        let sites = plans.flat_map(|plan| &plan.sites).map(|site| site.offset);
        let tripwire =
            analysis.tripwire.as_deref().or(analysis.preloader.as_deref().map(AsRef::as_ref));
        let excerpts = Excerpts::take(file, sites.chain(tripwire.map(|it| it.offset)))?;
        Ok(Analysis { excerpts, ..analysis })
    }

    fn analyse(&self, binary: &Binary) -> Analysis {
        let unguarded =
            |error: &_| log::info!("{}: no tripwire: {error:#}", binary.path().display());
        let preloader =
            PreloadTripwire::in_file(binary).and_then(|it| it.inspect_err(unguarded).ok());
        let preloader = preloader.map(Arc::new);
        let present: Vec<_> =
            self.runtimes.iter().copied().filter(|runtime| runtime.recognises(binary)).collect();
        let declined = Declined::in_file(binary);
        let is_forbidden = declined.is_some_and(|declined| declined.forbids_probes);
        if present.is_empty() || is_forbidden {
            // A user who asked for one runtime need not be told of an unsupported other.
            let declined = declined.filter(|_| self.runtimes.len() > 1 || is_forbidden);
            if let Some(declined) = declined {
                *lock(&self.last_obstacle) = Some(describe(binary.path(), declined));
            }
            return Analysis { declined, preloader, ..Analysis::default() };
        }
        let tripwire = runtime::tripwire_in(binary).map_err(|error| format!("{error:#}"));
        let plan = |runtime: &'static dyn Runtime| {
            let plan = self.plan(runtime, binary).map_err(|error| format!("{error:#}"))?;
            tripwire.as_ref().map(|_| Arc::new(plan)).map_err(String::clone)
        };
        let with_instructions = |runtime| {
            let plan = plan(runtime);
            let instructions = plan.as_ref().map(|plan| Instructions::of(plan, binary));
            (runtime, plan.clone(), Arc::new(instructions.unwrap_or_default()))
        };
        let plans = present.into_iter().map(with_instructions).collect();
        let tripwire = tripwire.ok().flatten().map(Arc::new);
        Analysis { plans, tripwire, preloader, ..Analysis::default() }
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
}

pub fn describe(path: &Path, obstacle: impl Display) -> String {
    format!("{}: {obstacle}", path.display())
}

pub fn opener(root: Root) -> Opener {
    Box::new(move |path| root.open(path))
}
