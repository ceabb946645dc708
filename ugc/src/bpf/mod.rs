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
mod support;
mod sys;

use std::{
    fs::File,
    os::fd::{AsFd, OwnedFd},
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
    support::check_support,
};
use self::{attach::Links, layout::Layout, object::Loaded, recipes::Slots, support::explain};
use crate::{
    process::{Ids, Namespace},
    runtime::Site,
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
    pub logging: bool,
}

pub struct Kernel {
    link_kind: LinkKind,
    program: OwnedFd,
    calibration: Option<OwnedFd>,
    recipes: Array<MapData, Plain<Recipe>>,
    slots: Slots,
    layout_map: Array<MapData, Plain<KernelLayout>>,
    /// Read on first need: most traces have none.
    layout: Option<Layout>,
    in_initial_namespace: bool,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
}

/// The probes of one attachment, until they are given to [`Kernel::detach`].
pub struct Probes {
    links: Links,
    recipes: Vec<Recipe>,
}

impl Kernel {
    pub fn load(options: Options) -> Result<(Self, Ring)> {
        let link_kind = options.link_kind.unwrap_or_else(LinkKind::best);
        let Loaded { program, calibration, mut maps } =
            object::load(&options, link_kind).map_err(explain)?;
        let logger = options.logging.then(|| logger(&program)).flatten();
        let mut take =
            |name| maps.remove(name).with_context(|| format!("the program has no map {name}"));
        let ring = Ring::new(take("HITS")?, take("LOST")?)?;
        let kernel = Self {
            link_kind,
            program,
            calibration,
            recipes: Map::Array(take("RECIPES")?).try_into()?,
            slots: Slots::new(),
            layout_map: Map::Array(take("LAYOUT")?).try_into()?,
            layout: None,
            in_initial_namespace: options.namespace.id.is_none(),
            logger,
        };
        log::info!("attaching with {link_kind}");
        Ok((kernel, ring))
    }

    pub fn link_kind(&self) -> LinkKind {
        self.link_kind
    }

    fn layout(&mut self) -> Result<&Layout> {
        match &mut self.layout {
            Some(layout) => Ok(layout),
            missing => {
                let layout = Layout::of_running_kernel()?;
                self.layout_map.set(0, Plain(layout.offsets), 0)?;
                Ok(missing.insert(layout))
            }
        }
    }

    /// Prepares for samples, and says which of their counters this kernel keeps.
    pub fn start_sampling(&mut self) -> Result<Counters> {
        let counters = self.layout()?.counters.clone().map_err(anyhow::Error::msg)?;
        self.calibrate()?;
        Ok(counters)
    }

    /// Measures the scheduler's clock against the monotonic one, from which it drifts.
    pub fn calibrate(&self) -> Result<()> {
        let Some(calibration) = &self.calibration else { return Ok(()) };
        // Reading this clock makes the kernel update the run queue's.
        ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
        sys::run_once(calibration.as_fd()).context("cannot read the scheduler's clock")
    }

    /// Puts probes on `sites` of `file`, for one process. Its hits will carry `attachment`.
    pub fn attach(
        &mut self,
        attachment: u32,
        ids: Ids,
        file: &File,
        sites: &[Site],
    ) -> Result<Probes> {
        let depth = if self.in_initial_namespace { 0 } else { ids.depth };
        if depth > 0 {
            self.layout().context(
                "cannot name its threads from outside its PID namespace: \
                 run ugc in that namespace, or in the host's",
            )?;
        }
        let mut recipes = Vec::new();
        let cookies = (0..).zip(sites).map(|(number, site)| {
            let recipe = Recipe { namespace_depth: depth, ..site.recipe() };
            let store = |slot: u16| Ok(self.recipes.set(slot.into(), Plain(recipe), 0)?);
            let slot = self.slots.take(recipe, store)?;
            recipes.push(recipe);
            Ok(bytemuck::cast(Cookie { attachment, site: number, recipe: slot }))
        });
        let links = cookies.collect::<Result<Vec<u64>>>().and_then(|cookies| {
            self.link_kind.attach(self.program.as_fd(), ids.callable, file, sites, &cookies)
        });
        match links {
            Ok(links) => Ok(Probes { links, recipes }),
            Err(error) => {
                recipes.into_iter().for_each(|recipe| self.slots.give_back(recipe));
                Err(explain(error))
            }
        }
    }

    /// Returns the rest of the job, which blocks until the kernel has removed the probes.
    pub fn detach(&mut self, Probes { links, recipes }: Probes) -> impl FnOnce() + Send + use<> {
        recipes.into_iter().for_each(|recipe| self.slots.give_back(recipe));
        move || drop(links)
    }

    /// Passes on what the kernel program has logged.
    pub fn flush_log(&mut self) {
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
    }
}

fn logger(program: &OwnedFd) -> Option<EbpfLogger<&'static dyn log::Log>> {
    let open = || anyhow::Ok(EbpfLogger::init_from_id(sys::program_id(program.as_fd())?)?);
    open().inspect_err(|_| log::warn!("the kernel program's log needs CAP_SYS_ADMIN")).ok()
}

/// The clock that stamps hits.
pub fn now() -> u64 {
    let time = ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
    (std::time::Duration::from(time).as_nanos() as u64).wrapping_sub(*support::MONOTONIC_OFFSET)
}
