//! Attaches probes so that none is ever copied with a program's code, and proves that they are in.
//!
//! A *tripwire* is a probe just ahead of a copy, which stops the process. There is one in a program
//! that may copy itself, and one in the loader, for the libraries that an `exec` may preload. Other
//! probes may be in a process only while its tripwires are, and only while it cannot be between one
//! of them and the end of a copy:
//!
//! 1. The tripwires go in first and come out last.
//! 2. Probes follow only if the process has finished starting, or is held before it copies.
//! 3. When a tripwire fires, it stops the process. ugc takes all out, and resumes the process.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, PipeReader, PipeWriter, Read},
    os::fd::AsRawFd,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    catalog::check_backing,
    prober::{AttachRequest, Prober, Probes},
    proof::Instructions,
};
use crate::{
    bpf::{ArmedTripwire, Kernel, LinkKind, SiteLinks, Trips},
    code::arch,
    launch::Held,
    probe::Tripwire,
    process::{Ending, FileId, Ids, MappedFile, Process},
    sys::{
        diagnostics,
        threads::{self, lock},
    },
};

/// How long a stopped process waits for another ugc to take its probes out too.
const OTHER_TRACER_TIMEOUT: Duration = Duration::from_secs(2);
/// Most programs' constructors are done within this time. After it, a later look tries again.
const CONSTRUCTORS_TIMEOUT: Duration = Duration::from_millis(30);
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_PRELOAD_FILE_BYTES: u64 = 4096;

type Registry = Arc<Mutex<HashMap<u32, Weak<Guarded>>>>;

pub struct Guard {
    kernel: Arc<Kernel>,
    /// By the ids of their tripwires.
    guarded: Registry,
    next_tripwire: AtomicU32,
}

/// An attachment, and its tripwires.
struct Guarded {
    kernel: Arc<Kernel>,
    process: Arc<Process>,
    ids: Ids,
    links: Mutex<GuardedLinks>,
}

#[derive(Default)]
struct GuardedLinks {
    sites: Option<SiteLinks>,
    tripwires: Vec<(ArmedTripwire, Place)>,
}

/// Where a tripwire is.
struct Place {
    file: FileId,
    tripwire: Tripwire,
    /// Whether a copy is sure to follow, and not merely possible.
    is_certain: bool,
}

/// The owner of a [`Guarded`], which the thread that answers trips only borrows.
struct GuardedProbes(Arc<Guarded>);

impl Guard {
    /// Trips are answered on threads of their own, so a stopped process waits for nothing else.
    pub fn start(kernel: Arc<Kernel>, mut trips: Trips) -> io::Result<Self> {
        let guarded = Registry::default();
        let registry = guarded.clone();
        threads::spawn("ugc-tripwires", move || {
            loop {
                let id = trips.wait();
                let Some(tripped) = lock(&registry).get(&id).and_then(Weak::upgrade) else {
                    continue;
                };
                let shared = tripped.clone();
                if threads::spawn("ugc-trip", move || shared.take_out()).is_err() {
                    tripped.take_out();
                }
            }
        })?;
        Ok(Self { kernel, guarded, next_tripwire: 0.into() })
    }

    fn set_tripwire(
        &self,
        owner: &Arc<Guarded>,
        file: &File,
        tripwire: &Tripwire,
    ) -> Result<ArmedTripwire> {
        let id = self.next_tripwire.fetch_add(1, Relaxed);
        let mut registry = lock(&self.guarded);
        registry.retain(|_, guarded| guarded.strong_count() > 0);
        registry.insert(id, Arc::downgrade(owner));
        drop(registry);
        self.kernel.tripwires.set(id, owner.ids.callable, file, tripwire)
    }

    fn attach_guarded(&self, request: &AttachRequest) -> Result<Option<GuardedProbes>> {
        let AttachRequest { attachment, process, ids, found, plan, .. } = *request;
        let links = Mutex::default();
        let guarded = Guarded { kernel: self.kernel.clone(), process: process.clone(), ids, links };
        let probes = GuardedProbes(Arc::new(guarded));
        // A trip from here on waits for this lock, and so finds all that there is to take out.
        let mut links = lock(&probes.0.links);
        for (file, place) in tripwires_for(request) {
            links.tripwires.push((self.set_tripwire(&probes.0, file, &place.tripwire)?, place));
        }
        if !is_safe_now(request)? || links.tripwires.iter().any(|(it, _)| it.is_orphaned()) {
            return Ok(None);
        }
        found.instructions.check_unpatched(ids, &found.mapped)?;
        links.sites = Some(self.kernel.attach(attachment, ids, &found.file, plan)?);
        ensure!(
            found.instructions.have_breakpoints(ids, &found.mapped)?,
            "the kernel has set no breakpoint in it, because {} is no longer the file that it \
             runs. On overlayfs, even a chmod or chown replaces a file: restart the process",
            found.mapped.path.display()
        );
        drop(links);
        Ok(Some(probes))
    }
}

impl Prober for Guard {
    fn attach(&self, request: &AttachRequest) -> Result<Option<Box<dyn Probes>>> {
        let AttachRequest { process, ids, found, plan, .. } = *request;
        // The hold stops its process again when the constructors are done.
        let timeout = if request.held.is_some() { Duration::ZERO } else { CONSTRUCTORS_TIMEOUT };
        wait_until(timeout, || process.has_run_constructors(ids).unwrap_or(true));

        // Removing a tripwire is slow, so check once before setting it, as well as after.
        let attach = || if is_safe_now(request)? { self.attach_guarded(request) } else { Ok(None) };
        match attach() {
            Ok(probes) => Ok(probes.map(|probes| Box::new(probes) as _)),
            // Since the look began, the process may have called `exec`, or have copied its code.
            Err(error) => match mapping_now(process, found.mapped.id)? {
                Some(mapped) if mapped == found.mapped && process.image() == request.image => {
                    Err(error)
                }
                Some(mapped) => check_backing(plan, &mapped).map(|()| None),
                None => Ok(None),
            },
        }
    }

    fn is_probed(
        &self,
        instructions: &Instructions,
        ids: Ids,
        mapped: &MappedFile,
    ) -> Result<bool> {
        instructions.have_breakpoints(ids, mapped)
    }

    fn outlives_first_thread(&self) -> bool {
        self.kernel.link_kind() == LinkKind::Multi
    }
}

/// The tripwires that the process needs. There are none if ugc could not resume it after a stop.
fn tripwires_for<'a>(request: &AttachRequest<'a>) -> Vec<(&'a File, Place)> {
    let AttachRequest { process, ids, found, loader, .. } = *request;
    if kill(Pid::from_raw(ids.callable as i32), None) == Err(Errno::EPERM) {
        if found.tripwire.is_some() {
            diagnostics::warn_once(format!(
                "without CAP_KILL, ugc cannot guard {}: if a traced process restarts itself with \
                 large pages for code, it will die of SIGTRAP",
                found.mapped.path.display()
            ));
        }
        return Vec::new();
    }
    let own =
        found.tripwire.as_deref().cloned().map(|tripwire| {
            (&found.file, Place { file: found.mapped.id, tripwire, is_certain: true })
        });
    let in_loader = loader.map(|loader| {
        let tripwire = loader.preloader.for_process(&preloaded_by(process));
        (&loader.file, Place { file: loader.id, tripwire, is_certain: false })
    });
    own.into_iter().chain(in_loader).collect()
}

/// The libraries that the loader was told to preload, as far as that can still be read.
fn preloaded_by(process: &Process) -> String {
    let mut names = process.variable("LD_PRELOAD").unwrap_or_default() + " ";
    if let Ok(file) = process.root().and_then(|root| root.open("/etc/ld.so.preload".as_ref())) {
        let _ = file.take(MAX_PRELOAD_FILE_BYTES).read_to_string(&mut names);
    }
    names
}

/// Whether the process has yet to reach its tripwires, or is past its copies. Fails if it has made
/// a copy of its own.
fn is_safe_now(request: &AttachRequest) -> Result<bool> {
    let AttachRequest { process, ids, found, plan, held, .. } = *request;
    // A function that the user has named may run before the hold's next stop.
    let cannot_wait = found.runtime.is_named_by_user()
        && held.is_some_and(Held::is_still_stopped)
        && preloaded_by(process).trim().is_empty();
    if !cannot_wait && !process.has_run_constructors(ids)? {
        return Ok(false);
    }
    let Some(tripwire) = &found.tripwire else { return Ok(true) };
    // Any probe tells where the file is loaded. The tripwire may lie in a part that was copied.
    let read = |address: u64| {
        let site = plan.sites.first()?;
        let site_in_process =
            mapping_now(process, found.mapped.id).ok()??.address_of(site.offset)?;
        ids.read_byte(site_in_process.wrapping_sub(site.address).wrapping_add(address))
    };
    let has_started =
        tripwire.started_flag.is_none_or(|flag| read(flag).is_some_and(|set| set != 0));
    // Read the maps after the flag, so that they show any copy that was made before it was set.
    let Some(mapped) = mapping_now(process, found.mapped.id)? else { return Ok(false) };
    check_backing(plan, &mapped)?;
    Ok(has_started || held.is_some_and(Held::is_still_stopped))
}

/// Reads the maps again, because an `exec` since the look may have loaded the file elsewhere.
fn mapping_now(process: &Process, file: FileId) -> Result<Option<MappedFile>> {
    Ok(process.mapped_files()?.into_iter().find(|mapped| mapped.id == file))
}

fn wait_until(timeout: Duration, is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + timeout;
    while Instant::now() < deadline && !is_so() {
        thread::sleep(POLL_INTERVAL);
    }
}

impl Guarded {
    /// Takes all probes out, and resumes the process if a tripwire has stopped it.
    fn take_out(&self) {
        let mut links = lock(&self.links);
        let mut tripwires = std::mem::take(&mut links.tripwires);
        let pid = Pid::from_raw(self.ids.callable as i32);
        let has_fired = |(tripwire, _): &&(ArmedTripwire, Place)| tripwire.has_fired();
        let _safety_net = tripwires.iter().find(has_fired).map(|_| resume_on_close(pid));
        links.sites = None;
        for (tripwire, _) in &mut tripwires {
            tripwire.take_out();
        }
        let Some((_, place)) = tripwires.iter().find(has_fired) else { return };
        if place.is_certain {
            log::warn!(
                "process {} is about to copy its code to large pages, so ugc has taken its probes \
                 out and misses its collections",
                self.process.pid()
            );
        }

        // Another ugc may still have probes in the process. The tripwire's breakpoint stays until
        // that one has removed them too, so wait for it to go.
        let mapped = mapping_now(&self.process, place.file).ok().flatten();
        if let Some(address) = mapped.and_then(|mapped| mapped.address_of(place.tripwire.offset)) {
            let breakpoint = arch::NATIVE.abi().breakpoint;
            let differs = |(address, &byte)| self.ids.read_byte(address) != Some(byte);
            wait_until(OTHER_TRACER_TIMEOUT, || (address..).zip(breakpoint).any(differs));
        }
        if self.process.holds_its_pid() {
            let _ = kill(pid, Signal::SIGCONT);
        }
    }
}

/// A pipe that makes the kernel send `SIGCONT` when it is closed, even by ugc being killed.
/// Each end signals when the other is closed, so the order of closing does not matter.
fn resume_on_close(pid: Pid) -> Result<(PipeReader, PipeWriter)> {
    const F_SETSIG: i32 = 10;
    let (reader, writer) = io::pipe()?;
    let settings =
        [(libc::F_SETOWN, pid.as_raw()), (F_SETSIG, libc::SIGCONT), (libc::F_SETFL, libc::O_ASYNC)];
    for end in [reader.as_raw_fd(), writer.as_raw_fd()] {
        for (command, value) in settings {
            // SAFETY: these commands take an integer, and no address.
            Errno::result(unsafe { libc::fcntl(end, command, value) }).context("fcntl")?;
        }
    }
    Ok((reader, writer))
}

impl Probes for GuardedProbes {
    /// The lock is held for long only while the probes are being removed, so a busy lock means no.
    fn are_live(&self) -> bool {
        self.0
            .links
            .try_lock()
            .is_ok_and(|links| links.sites.as_ref().is_some_and(|sites| !sites.are_orphaned()))
    }

    fn ending(&self) -> Option<Ending> {
        self.0.kernel.ending(self.0.links.try_lock().ok()?.sites.as_ref()?)
    }
}

impl Drop for GuardedProbes {
    fn drop(&mut self) {
        self.0.take_out();
    }
}
