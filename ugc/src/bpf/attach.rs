//! The two ways to put probes into one process. With either, the kernel manages the semaphores.

use std::{
    ffi::CString,
    fmt,
    fs::{self, File},
    io, mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use anyhow::{Context, Error, Result, anyhow, ensure};
use aya_obj::generated::bpf_attach_type;

use super::{
    program, support,
    sys::{self, PerfEvent, Uprobe},
    unkillable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LinkKind {
    /// One link for all the probes in a file (Linux 6.10).
    Multi,
    /// One perf event for each probe (Linux 5.15), which takes far longer to remove.
    Perf,
}

/// Keeps probes in place. Dropping it blocks until the kernel has removed them.
pub struct Links {
    /// One of the perf events behind the links, if they are of that kind.
    event: Option<PerfEvent>,
    links: Vec<OwnedFd>,
}

impl Links {
    /// A descriptor that holds on to the process's first thread, even once that has been reaped.
    pub fn holder(&self) -> Option<BorrowedFd<'_>> {
        self.event.as_ref().map(PerfEvent::as_fd).or(self.links.first().map(OwnedFd::as_fd))
    }

    /// The kernel ties probes to a process's first thread. An `exec` by another thread replaces
    /// that one, and the probes never fire again. This takes no lock of the process.
    pub fn are_orphaned(&self) -> bool {
        match (&self.event, self.links.first()) {
            (Some(event), _) => event.has_lost_its_thread(),
            (None, Some(link)) => sys::has_lost_its_thread(link.as_fd()),
            (None, None) => false,
        }
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        // Closing a link removes its probe only if nothing else keeps the event.
        self.event = None;
        unkillable::close(mem::take(&mut self.links));
    }
}

impl fmt::Display for LinkKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Multi => "multi links",
            Self::Perf => "perf uprobes",
        })
    }
}

impl LinkKind {
    pub(super) fn best() -> Self {
        // The multi links of these versions cannot tell that they are orphaned.
        if multi_links_are_sound() && !support::is_one_of(&[(6, 6), (6, 7)]) {
            Self::Multi
        } else {
            Self::Perf
        }
    }

    pub(super) fn attach_type(self) -> Option<bpf_attach_type> {
        (self == Self::Multi).then_some(bpf_attach_type::BPF_TRACE_UPROBE_MULTI)
    }

    /// Attaches each program to its probes.
    pub(super) fn attach(
        self,
        pid: u32,
        file: &File,
        programs: &[(BorrowedFd, &[(&str, Uprobe)])],
    ) -> Result<Links> {
        // To the kernel, PID 0 is every process that maps the file.
        ensure!(pid != 0, "it has no PID in ugc's namespace");
        // This path leads to the very file that was analysed, even if it was renamed or deleted.
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let mut attached = Links { event: None, links: Vec::new() };
        for &(program, named_probes) in programs.iter().filter(|(_, probes)| !probes.is_empty()) {
            match self {
                Self::Multi => {
                    let probes: Vec<Uprobe> =
                        named_probes.iter().map(|&(_, probe)| probe).collect();
                    let link = sys::link_uprobes(program, pid, &path, &probes);
                    attached.links.push(link.context("cannot attach the probes")?);
                }
                Self::Perf => {
                    let pmu = uprobe_pmu()?;
                    for &(name, probe) in named_probes {
                        let (event, link) = sys::link_perf_uprobe(program, pmu, pid, &path, probe)
                            .with_context(|| format!("cannot attach a perf uprobe to {name}"))?;
                        attached.links.push(link);
                        if attached.event.is_none() {
                            attached.event = Some(PerfEvent::watch(event).context(
                            "cannot map a page of a perf event (raise `ulimit -l`, or use sudo)",
                        )?);
                        }
                    }
                }
            }
        }
        Ok(attached)
    }
}

fn uprobe_pmu() -> Result<u32> {
    const PATH: &str = "/sys/bus/event_source/devices/uprobe/type";
    let text = fs::read_to_string(PATH).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            anyhow!("cannot read {PATH}: mount /sys, or boot a kernel with CONFIG_UPROBE_EVENTS")
        }
        _ => Error::new(error).context(format!("cannot read {PATH}")),
    })?;
    text.trim().parse().with_context(|| format!("{PATH} holds no number"))
}

/// The first multi links filtered by thread, not by process, and so missed collections on other
/// threads. The fix, which is often backported, also made a negative PID invalid.
fn multi_links_are_sound() -> bool {
    let code = program::return_zero();
    let Ok(program) = program::load_trial("ugc_check", LinkKind::Multi.attach_type(), &code) else {
        return false;
    };
    // A directory cannot be probed, so neither call attaches anything.
    let error_for = |pid: i32| {
        let probe = Uprobe { offset: 0, semaphore: 0, cookie: 0 };
        sys::link_uprobes(program.as_fd(), pid as u32, c"/", &[probe]).err()?.raw_os_error()
    };
    error_for(std::process::id() as i32) == Some(libc::EBADF) && error_for(-1) == Some(libc::EINVAL)
}
