//! A runtime that was found in a process, and whether its plan can be used there.

use std::{fs::File, sync::Arc};

use anyhow::{Result, anyhow, bail, ensure};

use crate::{
    attach::proof::Instructions,
    probe::{Plan, PreloadTripwire, Tripwire},
    process::{FileId, MappedFile},
    runtime::Runtime,
    sys::text::printable,
};

/// A plan, or why the runtime cannot be traced.
pub type PlanOrReason = Result<Arc<Plan>, String>;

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

impl Found {
    pub fn describe_plan(&self, pid: u32, plan: &Plan) -> String {
        let (language, route, path) =
            (self.runtime.language(), plan.route.name(), self.mapped.path.display());
        let title = format!("probe plan for {language} in process {pid}, by {route}, in {path}:");
        let lines: Vec<String> =
            [title].into_iter().chain(plan.sites.iter().map(|site| format!("  {site}"))).collect();
        lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
    }

    pub fn serves_main_file(&self) -> bool {
        self.plan.as_ref().is_ok_and(|plan| plan.serves_main_file)
    }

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
