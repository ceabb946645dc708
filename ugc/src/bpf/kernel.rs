//! The loaded programs and their maps, and the attaching of a plan's probes.

use std::{
    fs::File,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result};
use aya::maps::{Array, Map, MapData};
use aya_log::EbpfLogger;
use nix::time::ClockId;
use ugc_common::{Cookie, KernelOffsets, RING_BYTES, Recipe, Settings};

use super::{
    attach::{LinkKind, Links},
    ending::EndingReader,
    fields::{Counters, KernelFields},
    object::Object,
    recipes::Slots,
    registers,
    ring::Ring,
    rosters::RosterTable,
    support::explain,
    sys::{self, Plain, Uprobe},
    tripwire::{Trips, Tripwires},
    walker::Walkers,
};
use crate::{
    probe::Plan,
    process::{Ending, Ids, Namespace},
    sys::{diagnostics, threads::lock},
};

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
    offsets: Mutex<Array<MapData, Plain<KernelOffsets>>>,
    /// Read from the kernel's BTF on first use, because most traces do not need it.
    fields: Mutex<Option<KernelFields>>,
    /// Loaded when the first target has ended.
    ending_reader: OnceLock<Option<EndingReader>>,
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
        Self::load_programs(options).map_err(explain)
    }

    fn load_programs(options: Options) -> Result<(Self, Ring, Trips)> {
        let link_kind = options.link_kind.unwrap_or_else(LinkKind::best);
        // A hit with a sample is four times as large as one without, and a stack is larger still.
        let ring_bytes =
            if options.sampling || options.stacks { 4 * RING_BYTES } else { RING_BYTES };
        let settings = Settings {
            namespace_device: options.namespace.id.map_or(0, |id| id.device),
            namespace_inode: options.namespace.id.map_or(0, |id| id.inode),
            ring_bytes,
            instruction_pointer: registers::INSTRUCTION_POINTER,
            stack_pointer: registers::STACK_POINTER,
            registers: registers::COUNT,
            _padding: [0; _],
        };
        let mut object = Object::new(&settings, options.logging)?;
        let name = if options.sampling { "ugc_sampled_hit" } else { "ugc_hit" };
        let program = object.load_for_uprobes(name, link_kind)?;
        let tripwire = object.load_for_uprobes("ugc_tripwire", link_kind)?;
        let (mut calibration, mut rosters) = (None, None);
        if options.sampling {
            calibration = Some(object.load_to_run("ugc_calibrate")?);
            let lister = object.load_to_run("ugc_list")?;
            let (listing, table) = (object.take_map("LISTING")?, object.take_map("ROSTERS")?);
            rosters = Some(Arc::new(RosterTable::new(lister, listing, table)?));
        }

        let (hits, sent_bytes) = (object.take_map("HITS")?, object.take_map(".bss.sent")?);
        let walkers = || Walkers::new(program.as_fd(), [&hits, &sent_bytes], link_kind);
        let kernel = Self {
            tripwires: Tripwires::new(tripwire, link_kind, object.take_map("TRIGGERS")?)?,
            link_kind,
            calibration,
            rosters,
            walkers: options.stacks.then(walkers).transpose()?,
            recipes: Mutex::new(Map::Array(object.take_map("RECIPES")?).try_into()?),
            slots: Arc::new(Mutex::new(Slots::new())),
            offsets: Mutex::new(Map::Array(object.take_map(".bss.offsets")?).try_into()?),
            fields: Mutex::default(),
            ending_reader: OnceLock::new(),
            in_initial_namespace: options.namespace.id.is_none(),
            logger: if options.logging { logger(&program).map(Mutex::new) } else { None },
            program,
        };
        let ring = Ring::new(hits, ring_bytes, object.take_map("LOST")?)?;
        log::info!("attaching with {link_kind}");
        Ok((kernel, ring, Trips::new(object.take_map("TRIPS")?)?))
    }

    pub fn link_kind(&self) -> LinkKind {
        self.link_kind
    }

    /// Tells the program where this kernel keeps its fields.
    fn locate_fields(&self) -> Result<KernelFields> {
        let mut known = lock(&self.fields);
        if let Some(fields) = *known {
            return Ok(fields);
        }
        let fields = KernelFields::of_running_kernel()?;
        lock(&self.offsets).set(0, Plain(fields.offsets), 0)?;
        Ok(*known.insert(fields))
    }

    /// Prepares for samples, and says which of their counters this kernel keeps.
    pub fn start_sampling(&self) -> Result<Counters> {
        let counters = self.locate_fields()?.counters()?;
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
        sys::run_once(calibration.as_fd(), &[])
            .map(drop)
            .context("cannot read the scheduler's clock")
    }

    /// Periodic work: recalibrates the clock, and passes on what the kernel program has logged.
    pub fn maintain(&self) {
        if let Err(error) = self.calibrate() {
            diagnostics::warn_once(format!("{error:#}"));
        }
        if let Some(logger) = &self.logger {
            lock(logger).flush();
        }
    }

    /// Puts the probes of `plan` into `file`, for one process. Its hits will carry `attachment`.
    pub fn attach(&self, attachment: u32, ids: Ids, file: &File, plan: &Plan) -> Result<SiteLinks> {
        let depth = if self.in_initial_namespace { 0 } else { ids.depth };
        if depth > 0 {
            self.locate_fields().context(
                "cannot name its threads from outside its PID namespace: \
                 run ugc in that namespace, or in the host's",
            )?;
        }
        let mut attached =
            SiteLinks { links: None, recipes: Vec::new(), slots: self.slots.clone() };
        let (mut plain, mut walked) = (Vec::new(), Vec::new());
        for (number, site) in (0..).zip(&plan.sites) {
            let recipe = site.recipe();
            let recipe =
                Recipe { namespace_depth: depth, hit_bytes: recipe.measure_hit(), ..recipe };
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

    /// How the process of `sites` ended, if it has, and this kernel can tell.
    pub fn ending(&self, sites: &SiteLinks) -> Option<Ending> {
        let tell = |error: &_| log::info!("cannot tell how a process ended: {error:#}");
        let load = || EndingReader::load(self.link_kind).inspect_err(tell).ok();
        self.ending_reader.get_or_init(load).as_ref()?.read(sites.links.as_ref()?.holder()?)
    }

    /// The program for the probes of `plan` that take a stack, if it has any.
    fn walker(&self, plan: &Plan) -> Result<Option<Arc<OwnedFd>>> {
        let Some((walkers, walker)) = self.walkers.as_ref().zip(plan.walker.as_ref()) else {
            return Ok(None);
        };
        let locate = || {
            let offset = self.locate_fields().and_then(|fields| {
                fields.thread_pointer.context("the kernel's tasks have no thread pointer")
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
        for recipe in self.recipes.drain(..) {
            slots.give_back(recipe);
        }
    }
}

fn logger(program: &OwnedFd) -> Option<EbpfLogger<&'static dyn log::Log>> {
    let open = || anyhow::Ok(EbpfLogger::init_from_id(sys::program_id(program.as_fd())?)?);
    open().inspect_err(|_| log::warn!("the kernel program's log needs CAP_SYS_ADMIN")).ok()
}
