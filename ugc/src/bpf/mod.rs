//! ugc's presence in the kernel: the program, the probes that run it, and the hits that it sends.
//!
//! All of it is held by file descriptors. However ugc ends, the kernel removes the breakpoints and
//! lowers the semaphores.

mod attach;
mod layout;
mod object;
mod preemption;
mod recipes;
mod ring;
mod rosters;
mod support;
mod sys;
mod tripwire;
mod unkillable;
mod walker;

use std::{
    fs::File,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use aya::maps::{Array, Map, MapData};
use aya_log::EbpfLogger;
use nix::time::ClockId;
use ugc_common::{Cookie, KernelLayout, Recipe};

pub use self::{
    attach::LinkKind,
    layout::Counters,
    object::disassembly,
    ring::{Delivery, Ring},
    rosters::RosterTable,
    support::check_support,
    tripwire::{ArmedTripwire, Trips, Tripwires},
    unkillable::start_closer,
};
use self::{
    attach::Links, layout::Layout, object::Loaded, recipes::Slots, support::explain, sys::Uprobe,
    walker::Walkers,
};
use crate::{
    probe::Plan,
    process::{Ids, Namespace},
    sys::{diagnostics, threads::lock},
};

/// Lets aya store a type of `ugc-common` in a map.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: both traits promise plain bytes.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

#[derive(Clone, Copy)]
pub struct Options {
    pub namespace: Namespace,
    /// `None` picks the best that the kernel offers.
    pub link_kind: Option<LinkKind>,
    pub sampling: bool,
    pub stacks: bool,
    pub logging: bool,
}

/// The loaded BPF programs and their maps. Any thread may use it. It holds none of its locks while
/// the kernel attaches or removes probes.
pub struct Kernel {
    pub tripwires: Tripwires,
    link_kind: LinkKind,
    program: OwnedFd,
    calibration: Option<OwnedFd>,
    rosters: Option<Arc<RosterTable>>,
    walkers: Option<Walkers>,
    recipes: Mutex<Array<MapData, Plain<Recipe>>>,
    slots: Arc<Mutex<Slots>>,
    layout_map: Mutex<Array<MapData, Plain<KernelLayout>>>,
    /// Read from the kernel's BTF on first use, because most traces do not need it.
    layout: Mutex<Option<Layout>>,
    in_initial_namespace: bool,
    logger: Option<Mutex<EbpfLogger<&'static dyn log::Log>>>,
}

/// The probes of one attachment. Dropping them blocks until the kernel has removed them.
pub struct SiteLinks {
    links: Option<Links>,
    recipes: Vec<Recipe>,
    slots: Arc<Mutex<Slots>>,
}

impl Kernel {
    pub fn load(options: Options) -> Result<(Self, Ring, Trips)> {
        let link_kind = options.link_kind.unwrap_or_else(LinkKind::best);
        let Loaded { program, tripwire, calibration, lister, mut maps } =
            object::load(&options, link_kind).map_err(explain)?;
        let logger = options.logging.then(|| logger(&program)).flatten().map(Mutex::new);
        let mut take =
            |name| maps.remove(name).with_context(|| format!("the program has no map {name}"));
        let (hits, unannounced) = (take("HITS")?, take("UNANNOUNCED")?);
        let walkers = || Walkers::new(program.as_fd(), [&hits, &unannounced], link_kind);
        let walkers = options.stacks.then(walkers).transpose().map_err(explain)?;
        let (ring, trips) = (Ring::new(hits, take("LOST")?)?, Trips::new(take("TRIPS")?)?);
        let (listing, rosters) = (take("LISTING")?, take("ROSTERS")?);
        let rosters =
            lister.map(|lister| RosterTable::new(lister, listing, rosters)).transpose()?;
        let kernel = Self {
            tripwires: Tripwires::new(tripwire, link_kind, take("TRIGGERS")?)?,
            link_kind,
            program,
            calibration,
            rosters: rosters.map(Arc::new),
            walkers,
            recipes: Mutex::new(Map::Array(take("RECIPES")?).try_into()?),
            slots: Arc::new(Mutex::new(Slots::new())),
            layout_map: Mutex::new(Map::Array(take("LAYOUT")?).try_into()?),
            layout: Mutex::default(),
            in_initial_namespace: options.namespace.id.is_none(),
            logger,
        };
        log::info!("attaching with {link_kind}");
        Ok((kernel, ring, trips))
    }

    pub fn link_kind(&self) -> LinkKind {
        self.link_kind
    }

    /// Tells the program where this kernel keeps its fields.
    fn load_layout(&self) -> Result<Layout> {
        let known = &mut *lock(&self.layout);
        let layout = match known {
            Some(layout) => layout,
            None => {
                let layout = Layout::of_running_kernel()?;
                lock(&self.layout_map).set(0, Plain(layout.offsets), 0)?;
                known.insert(layout)
            }
        };
        Ok(layout.clone())
    }

    /// Prepares for samples, and says which of their counters this kernel keeps.
    pub fn start_sampling(&self) -> Result<Counters> {
        let counters = self.load_layout()?.counters.map_err(anyhow::Error::msg)?;
        self.calibrate()?;
        Ok(counters)
    }

    /// `None` if the program was loaded without sampling.
    pub fn rosters(&self) -> Option<Arc<RosterTable>> {
        self.rosters.clone()
    }

    /// Measures the scheduler's clock against the monotonic one, from which it drifts.
    fn calibrate(&self) -> Result<()> {
        let Some(calibration) = &self.calibration else { return Ok(()) };
        // Reading this clock makes the kernel update the run queue's.
        ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
        sys::run_once(calibration.as_fd()).context("cannot read the scheduler's clock")
    }

    /// Periodic work: recalibrates the clock, and passes on what the kernel program has logged.
    pub fn maintain(&self) {
        if let Err(error) = self.calibrate() {
            diagnostics::warn_once(format!("{error:#}"));
        }
        self.logger.iter().for_each(|logger| lock(logger).flush());
    }

    /// Puts the probes of `plan` into `file`, for one process. Its hits will carry `attachment`.
    pub fn attach(&self, attachment: u32, ids: Ids, file: &File, plan: &Plan) -> Result<SiteLinks> {
        let depth = if self.in_initial_namespace { 0 } else { ids.depth };
        if depth > 0 {
            self.load_layout().context(
                "cannot name its threads from outside its PID namespace: \
                 run ugc in that namespace, or in the host's",
            )?;
        }
        let mut attached =
            SiteLinks { links: None, recipes: Vec::new(), slots: self.slots.clone() };
        let (mut plain, mut walked) = (Vec::new(), Vec::new());
        for (number, site) in (0..).zip(&plan.sites) {
            let recipe = Recipe { namespace_depth: depth, ..site.recipe() };
            let store = |slot: u16| Ok(lock(&self.recipes).set(slot.into(), Plain(recipe), 0)?);
            let slot = lock(&self.slots).take(recipe, store)?;
            attached.recipes.push(recipe);
            let cookie = bytemuck::cast(Cookie { attachment, site: number, recipe: slot });
            let probe =
                Uprobe { offset: site.offset, semaphore: site.semaphore.unwrap_or(0), cookie };
            if site.reads.stack { &mut walked } else { &mut plain }.push((&*site.name, probe));
        }
        let walker = self.walker(plan)?;
        let mut programs = vec![(self.program.as_fd(), &*plain)];
        programs.extend(walker.iter().map(|walker| (walker.as_fd(), &*walked)));
        let links = self.link_kind.attach(ids.callable, file, &programs);
        attached.links = Some(links.map_err(explain)?);
        Ok(attached)
    }

    /// The program for the probes of `plan` that take a stack, if it has any.
    fn walker(&self, plan: &Plan) -> Result<Option<Arc<OwnedFd>>> {
        let Some((walkers, walker)) = self.walkers.as_ref().zip(plan.walker.as_ref()) else {
            return Ok(None);
        };
        let locate = || {
            let offset = self.load_layout().and_then(|layout| {
                layout.thread_pointer.context("the kernel's tasks have no thread pointer")
            });
            offset.context("cannot take its stacks: leave --stack out")
        };
        let thread_pointer = walker.program.reads_thread_pointer.then(locate).transpose()?;
        walkers.program(walker, &plan.sites, thread_pointer).map(Some)
    }
}

impl SiteLinks {
    pub fn are_orphaned(&self) -> bool {
        self.links.as_ref().is_none_or(Links::are_orphaned)
    }
}

impl Drop for SiteLinks {
    fn drop(&mut self) {
        self.links = None;
        let mut slots = lock(&self.slots);
        self.recipes.drain(..).for_each(|recipe| slots.give_back(recipe));
    }
}

fn logger(program: &OwnedFd) -> Option<EbpfLogger<&'static dyn log::Log>> {
    let open = || anyhow::Ok(EbpfLogger::init_from_id(sys::program_id(program.as_fd())?)?);
    open().inspect_err(|_| log::warn!("the kernel program's log needs CAP_SYS_ADMIN")).ok()
}
