//! A process, as ugc's `/proc` shows it.

mod capability;
mod container;
mod cpu_time;
mod handle;
mod mapping;
mod namespace;
mod origin;
mod relatives;
mod root;
pub mod service;
mod start;
mod threads;

use std::{
    fmt::Display,
    fs,
    io::{self, IoSliceMut, Read},
    os::unix::fs::DirEntryExt,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, anyhow, bail};
use nix::{
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};
use procfs::{
    FromRead, ProcError,
    process::{Stat, StatFlags, Status},
};

use self::handle::Handle;
pub use self::{
    capability::{Capabilities, Capability},
    cpu_time::{CpuTime, own_thread_cpu_time},
    mapping::{FileId, MappedFile},
    namespace::{Namespace, pidfd_open},
    relatives::{Activity, Vitals},
    root::Root,
};

/// A handle on one process. It stays with that process, even if the PID is given to another.
pub struct Process {
    pid: u32,
    /// When it started, in clock ticks since the boot.
    start_ticks: u64,
    pinned: Mutex<Option<Arc<Handle>>>,
}

/// Changes when a process maps or unmaps code, or calls `exec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeFingerprint([u64; 2]);

/// Where `exec` put a process's code and stack. The kernel chooses both at random, so a change
/// shows an `exec` even of the same program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image([u64; 2]);

impl Image {
    /// The address of the count of arguments. The pointers to them follow.
    pub fn top_of_stack(self) -> u64 {
        self.0[1]
    }
}

/// A process's ids.
#[derive(Clone, Copy, Debug)]
pub struct Ids {
    /// Its PID as ugc's system calls take it.
    pub callable: u32,
    /// Its PID in its own namespace, and how far that lies below the namespace of ugc's `/proc`.
    pub inner: u32,
    pub depth: u8,
}

impl Ids {
    /// Fills `buffer` from `address` in the process's memory.
    pub fn read_memory(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
        let pid = Pid::from_raw(self.callable as i32);
        match process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &remote)? {
            length if length == remote[0].len => Ok(()),
            _ => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        }
    }

    pub fn read_byte(&self, address: u64) -> Option<u8> {
        let mut byte = [0];
        self.read_memory(address, &mut byte).ok().map(|()| byte[0])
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
        let (pid, stat) = (process.pid, process.stat()?);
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

    pub fn pid(&self) -> u32 {
        self.pid
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        read_in(&self.handle()?.dir, name)
    }

    fn read_text(&self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }

    fn stat(&self) -> io::Result<Stat> {
        parse(&self.read("stat")?)
    }

    fn status(&self) -> io::Result<Status> {
        parse(&self.read("status")?)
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

    pub fn ids(&self, namespace: &Namespace) -> Result<Ids> {
        let nested = self.status()?.nspid.unwrap_or_else(|| vec![self.pid as i32]);
        let inner = *nested.last().context("the kernel reports no PID")? as u32;
        let callable = namespace.callable_pid(self.pid, &nested)?;
        Ok(Ids { callable, inner, depth: (nested.len() - 1) as u8 })
    }

    /// `None` if the process has no memory: it has exited, or is a kernel thread.
    pub fn code_fingerprint(&self) -> Option<CodeFingerprint> {
        let [size, _, _, text, _, data] = self.pages()?;
        Some(CodeFingerprint([text, size.wrapping_sub(data)]))
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        let [_, resident, ..] = self.pages()?;
        Some(resident * procfs::page_size())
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
        let is_exiting = |stat: &Stat| stat.flags & StatFlags::PF_EXITING.bits() != 0;
        let tasks = self.handle().ok().and_then(|handle| handle.dir.tasks().ok());
        let mut threads = tasks.into_iter().flatten().filter_map(|task| task.ok()?.stat().ok());
        self.stat().is_ok_and(|stat| stat.state == 'Z') && threads.any(|stat| !is_exiting(&stat))
    }

    /// Whether its PID is sure to still mean this process.
    pub fn holds_its_pid(&self) -> bool {
        self.read_statm(&mut [0]).is_ok()
    }

    /// Whether it is sure to have been reaped.
    pub fn has_lost_its_pid(&self) -> bool {
        self.read_statm(&mut [0]).is_err_and(|error| is_gone(&error))
    }

    /// The files from which it has mapped code.
    pub fn mapped_files(&self) -> Result<Vec<MappedFile>> {
        let maps = self.read("maps").map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                let remedy = Capabilities::own().remedy(&[Capability::SYS_PTRACE]);
                anyhow!("no permission to inspect it: {remedy}")
            }
            _ => error.into(),
        })?;
        Ok(mapping::parse(&maps))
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

/// A thread's name, up to the scheme of any URL in it. A program that takes a URL as its title gives
/// the kernel the first 15 bytes, which may reach into a password.
pub fn without_url(name: &str) -> &str {
    name.split("://").next().unwrap_or(name)
}

/// The status of whichever process or thread has this id now.
pub fn status_of(id: impl Display) -> io::Result<Status> {
    parse(&fs::read(format!("/proc/{id}/status"))?)
}

/// The parent of whichever process has this PID now.
pub fn parent_of(pid: u32) -> io::Result<u32> {
    Ok(parse::<Stat>(&fs::read(format!("/proc/{pid}/stat"))?)?.ppid as u32)
}

/// Whether it is one of the children that set and remove ugc's probes, which alone send no `SIGCHLD`.
pub fn is_probe_helper(pid: u32, namespace: &Namespace) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).and_then(|stat| parse::<Stat>(&stat));
    stat.is_ok_and(|stat| stat.ppid as u32 == namespace.own_pid && stat.exit_signal == Some(0))
}

pub fn own_status() -> io::Result<Status> {
    status_of("self")
}

/// Whether a thread is this process's own, or that of a child that runs the same program.
pub fn is_part_of_ugc(thread: u32) -> bool {
    let Ok((theirs, own)) = status_of(thread).and_then(|it| Ok((it, own_status()?))) else {
        return false;
    };
    let program = |pid| fs::read_link(format!("/proc/{pid}/exe")).ok();
    [theirs.tgid, theirs.ppid].contains(&own.tgid) && program(theirs.tgid) == program(own.tgid)
}

fn read_in(dir: &procfs::process::Process, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    dir.open_relative(name).map_err(io_error)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A process chooses its own name, which need not be UTF-8.
fn parse<T: FromRead>(contents: &[u8]) -> io::Result<T> {
    T::from_read(String::from_utf8_lossy(contents).as_bytes()).map_err(io_error)
}

pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
}

pub fn is_short_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// The PIDs in `/proc`, each with the inode of its folder.
pub fn list() -> io::Result<Vec<(u32, u64)>> {
    let entries = fs::read_dir("/proc")?.filter_map(Result::ok);
    Ok(entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
        .collect())
}

fn io_error(error: ProcError) -> io::Error {
    match error {
        ProcError::NotFound(_) => io::ErrorKind::NotFound.into(),
        ProcError::PermissionDenied(_) => io::ErrorKind::PermissionDenied.into(),
        ProcError::Io(error, _) => error,
        other => io::Error::other(other),
    }
}
