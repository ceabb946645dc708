//! Attaches probes so that a program which copies its own code never copies one of them.
//!
//! A *tripwire* is a probe just ahead of the copy, which stops the process. Other probes may be in
//! such a file only while its tripwire is, and only while the process cannot be between that
//! tripwire and the end of its copy:
//!
//! 1. The tripwire goes in first and comes out last.
//! 2. Probes follow only if the process has finished starting, or is held before it starts.
//! 3. When the tripwire fires, it stops the process. ugc takes all out, and resumes the process.

use std::{
    collections::HashMap,
    io::{self, PipeReader, PipeWriter},
    os::fd::AsRawFd,
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::kernel::{Order, Prober, Probes};
use crate::{
    arch,
    bpf::{Kernel, LinkKind, SiteLinks, Trips, Tripwire},
    diagnostics,
    discover::check_backing,
    process::{FileId, Ids, Process},
    runtime::Copier,
    threads::{self, lock},
};

/// How long a stopped process waits for another ugc to take its probes out too.
const PATIENCE: Duration = Duration::from_secs(2);

type Registry = Arc<Mutex<HashMap<u32, Weak<Guarded>>>>;

pub struct Guard {
    kernel: Arc<Kernel>,
    /// By attachment.
    guarded: Registry,
}

/// An attachment with a tripwire.
struct Guarded {
    process: Arc<Process>,
    ids: Ids,
    file: FileId,
    copier: Arc<Copier>,
    links: Mutex<GuardedLinks>,
}

#[derive(Default)]
struct GuardedLinks {
    sites: Option<SiteLinks>,
    tripwire: Option<Tripwire>,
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
                let attachment = trips.wait();
                let Some(tripped) = lock(&registry).get(&attachment).and_then(Weak::upgrade) else {
                    continue;
                };
                let shared = tripped.clone();
                if threads::spawn("ugc-trip", move || shared.take_out()).is_err() {
                    tripped.take_out();
                }
            }
        })?;
        Ok(Self { kernel, guarded })
    }

    fn attach_sites(&self, order: &Order) -> Result<SiteLinks> {
        self.kernel.attach(order.attachment, order.ids, &order.found.file, order.plan)
    }

    fn attach_guarded(&self, order: &Order, copier: &Arc<Copier>) -> Result<Option<GuardedProbes>> {
        let probes = GuardedProbes(Arc::new(Guarded {
            process: order.process.clone(),
            ids: order.ids,
            file: order.found.mapped.id,
            copier: copier.clone(),
            links: Mutex::default(),
        }));
        let mut registry = lock(&self.guarded);
        registry.retain(|_, guarded| guarded.strong_count() > 0);
        registry.insert(order.attachment, Arc::downgrade(&probes.0));
        drop(registry);

        // A trip from here on waits for this lock, and so finds all that there is to take out.
        let mut links = lock(&probes.0.links);
        let (pid, file) = (order.ids.callable, &order.found.file);
        let tripwire = links.tripwire.insert(self.kernel.tripwires.set(
            order.attachment,
            pid,
            file,
            copier,
        )?);
        if !is_safe_now(order, copier)? || tripwire.is_orphaned() {
            return Ok(None);
        }
        links.sites = Some(self.attach_sites(order)?);
        drop(links);
        Ok(Some(probes))
    }
}

impl Prober for Guard {
    fn attach(&self, order: &Order) -> Result<Option<Box<dyn Probes>>> {
        if let Some(copier) = &order.found.copier {
            // Removing a tripwire is slow, so check once before setting it, as well as after.
            if !is_safe_now(order, copier)? {
                return Ok(None);
            }
            if kill(Pid::from_raw(order.ids.callable as i32), None) != Err(Errno::EPERM) {
                return Ok(self.attach_guarded(order, copier)?.map(|probes| Box::new(probes) as _));
            }
            diagnostics::warn_once(format!(
                "without CAP_KILL, ugc cannot guard {}: if a traced process restarts itself with \
                 large pages for code, it will die of SIGTRAP",
                order.found.mapped.path.display()
            ));
        }
        Ok(Some(Box::new(self.attach_sites(order)?)))
    }

    fn outlives_first_thread(&self) -> bool {
        self.kernel.link_kind() == LinkKind::Multi
    }
}

/// Whether the process has yet to reach its tripwire, or is past its copy. Fails if it made one.
fn is_safe_now(order: &Order, copier: &Copier) -> Result<bool> {
    let Order { process, ids, found, plan, is_held, .. } = order;
    // Any probe tells where the file is loaded. The tripwire may lie in a part that was copied.
    let read = |address| {
        let site = plan.sites.first()?;
        let base = load_bias(process, found.mapped.id, site.address, site.offset)?;
        ids.read_byte(base.wrapping_add(address))
    };
    let has_started = copier.started_flag.is_none_or(|flag| read(flag).is_some_and(|set| set != 0));
    // Read the maps after the flag, so that they show any copy that was made before it was set.
    let files = process.mapped_files()?;
    let Some(mapped) = files.iter().find(|mapped| mapped.id == found.mapped.id) else {
        return Ok(false);
    };
    check_backing(plan, mapped)?;
    Ok(has_started || is_held())
}

/// What to add to an address in `file` to get the address in the process. `address` and `offset`
/// give any one instruction of the file. This reads the maps again, because an `exec` since the
/// look may have loaded the file elsewhere.
fn load_bias(process: &Process, file: FileId, address: u64, offset: u64) -> Option<u64> {
    let mapped = process.mapped_files().ok()?.into_iter().find(|mapped| mapped.id == file)?;
    Some(mapped.address_of(offset)?.wrapping_sub(address))
}

impl Guarded {
    /// Takes all probes out, and resumes the process if the tripwire has stopped it.
    fn take_out(&self) {
        let mut links = lock(&self.links);
        let Some(mut tripwire) = links.tripwire.take() else { return };
        let pid = Pid::from_raw(self.ids.callable as i32);
        let _safety_net = tripwire.has_fired().then(|| resume_on_close(pid));
        links.sites = None;
        tripwire.take_out();
        if !tripwire.has_fired() {
            return;
        }

        log::warn!(
            "process {} is about to copy its code to large pages, so ugc has taken its probes out \
             and misses its collections",
            self.process.pid()
        );

        // Another ugc may still have probes in the process. The tripwire's breakpoint stays until
        // that one has removed them too, so wait for it to go.
        let deadline = Instant::now() + PATIENCE;
        let Copier { address, offset, .. } = *self.copier;
        let base = load_bias(&self.process, self.file, address, offset);
        let byte = |n| self.ids.read_byte(base?.wrapping_add(address).wrapping_add(n));
        let breakpoint = arch::NATIVE.abi().breakpoint;
        while (0..).zip(breakpoint).all(|(n, &it)| byte(n) == Some(it)) && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(2));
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
        self.0.links.try_lock().is_ok_and(|links| match &*links {
            GuardedLinks { sites: Some(sites), tripwire: Some(tripwire) } => {
                !sites.are_orphaned() && !tripwire.is_orphaned()
            }
            _ => false,
        })
    }
}

impl Drop for GuardedProbes {
    fn drop(&mut self) {
        self.0.take_out();
    }
}
