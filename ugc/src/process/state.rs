//! What a process is doing now: whether it runs, under which name, and which program.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use procfs::process::{Stat, StatFlags};

use super::{Process, container, is_gone, is_part_of_ugc, is_short_of_descriptors, parse};
use crate::sys::text::without_url;

/// Changes when a process maps or unmaps code, or calls `exec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeFingerprint([u64; 2]);

/// Where `exec` put a process's code and stack. The kernel chooses both at random, so a change
/// shows an `exec` even of the same program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image([u64; 2]);

pub struct Resident {
    pub bytes: u64,
    /// Those that are neither of a mapped file nor shared memory.
    pub anonymous_bytes: u64,
}

impl Image {
    /// The address of the count of arguments. The pointers to them follow.
    pub fn top_of_stack(self) -> u64 {
        self.0[1]
    }
}

impl Process {
    /// Opens a PID that the user named. A thread stands for its process.
    pub fn named_by_user(id: u32) -> Result<Self> {
        let open = |pid| match Self::open(pid) {
            Err(error) if is_gone(&error) => {
                bail!("no process has PID {pid}: check it with `ps -p {pid}`")
            }
            opened => opened.with_context(|| format!("cannot open /proc/{pid}")),
        };
        let process = open(open(id)?.status()?.tgid as u32)?;
        let (pid, stat) = (process.pid(), process.stat()?);
        if stat.flags & StatFlags::PF_KTHREAD.bits() != 0 {
            bail!("PID {pid} is a kernel thread, which collects no garbage: give a program's PID");
        }
        if process.is_headless() {
            bail!("{}", first_thread_gone(pid));
        }
        if stat.state == 'Z' {
            bail!("process {pid} has exited, and is a zombie: give the PID of a running process");
        }
        Ok(process)
    }

    /// The thread that controls it through ptrace, unless that is one of ugc's own.
    pub fn debugger(&self) -> Option<u32> {
        let tracer = self.status().ok()?.tracerpid as u32;
        (tracer != 0 && !is_part_of_ugc(tracer)).then_some(tracer)
    }

    pub fn comm(&self) -> Option<Arc<str>> {
        let comm = self.read_text("comm").ok()?;
        Some(without_url(comm.strip_suffix('\n').unwrap_or(&comm)).into())
    }

    /// The name of thread `tid`, unless that has exited.
    pub fn name_of_live_thread(&self, tid: u32) -> Option<String> {
        let stat: Stat = parse(&self.read(&format!("task/{tid}/stat")).ok()?).ok()?;
        (!matches!(stat.state, 'Z' | 'X')).then(|| without_url(&stat.comm).to_owned())
    }

    pub fn container(&self) -> Option<String> {
        container::id(&self.cgroups()?).map(str::to_owned)
    }

    /// `None` if the process has no memory: it has exited, or is a kernel thread.
    pub fn code_fingerprint(&self) -> Option<CodeFingerprint> {
        let [size, _, _, text, _, data] = self.pages()?;
        Some(CodeFingerprint([text, size.wrapping_sub(data)]))
    }

    pub fn resident(&self) -> Option<Resident> {
        let [_, bytes, of_files, ..] = self.pages()?.map(|pages| pages * procfs::page_size());
        Some(Resident { bytes, anonymous_bytes: bytes.saturating_sub(of_files) })
    }

    /// The first fields of `statm`, unless the process has no memory.
    fn pages(&self) -> Option<[u64; 6]> {
        let (mut buffer, mut pages) = ([0; 128], [0; 6]);
        let length = self.read_statm(&mut buffer).ok()?;
        let mut fields = str::from_utf8(&buffer[..length]).ok()?.split(' ');
        for count in &mut pages {
            *count = fields.next()?.parse().ok()?;
        }
        (pages[0] != 0).then_some(pages)
    }

    pub fn image(&self) -> Option<Image> {
        self.stat().ok().map(|stat| Image([stat.startcode, stat.startstack]))
    }

    /// Whether any of its threads is still running, or ugc has no descriptor left to find out.
    pub fn is_running(&self) -> bool {
        match self.stat() {
            Ok(stat) => stat.state != 'X' && (stat.state != 'Z' || stat.num_threads > 1),
            Err(error) => is_short_of_descriptors(&error),
        }
    }

    /// Whether its first thread has exited, and left others running.
    pub fn is_headless(&self) -> bool {
        if !self.stat().is_ok_and(|stat| stat.state == 'Z') {
            return false;
        }
        let is_exiting = |stat: &Stat| stat.flags & StatFlags::PF_EXITING.bits() != 0;
        let tasks = self.handle().ok().and_then(|handle| handle.dir.tasks().ok());
        let mut threads = tasks.into_iter().flatten().filter_map(|task| task.ok()?.stat().ok());
        threads.any(|stat| !is_exiting(&stat))
    }

    /// Whether its PID is sure to still mean this process.
    pub fn holds_its_pid(&self) -> bool {
        self.read_statm(&mut [0]).is_ok()
    }

    /// Whether it is sure to have been reaped.
    pub fn has_lost_its_pid(&self) -> bool {
        self.read_statm(&mut [0]).is_err_and(|error| is_gone(&error))
    }
}

/// The message for a process whose first thread has exited. The kernel finds the memory to probe
/// through that thread.
pub fn first_thread_gone(pid: u32) -> String {
    format!(
        "the first thread of process {pid} has exited, and the kernel needs it to probe the others: \
         make the program keep that thread alive"
    )
}
