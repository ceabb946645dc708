//! Reads the files of `/proc`, for whichever process has a PID at the moment.

use std::{
    fmt::Display,
    fs,
    io::{self, Read},
    os::unix::fs::DirEntryExt,
};

use procfs::{
    FromRead, ProcError,
    process::{Stat, Status},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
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
pub fn is_probe_helper(pid: u32, own_pid: u32) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).and_then(|stat| parse::<Stat>(&stat));
    stat.is_ok_and(|stat| stat.ppid as u32 == own_pid && stat.exit_signal == Some(0))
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

pub(super) fn read_in(dir: &procfs::process::Process, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    dir.open_relative(name).map_err(io_error)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A process chooses its own name, which need not be UTF-8.
pub(super) fn parse<T: FromRead>(contents: &[u8]) -> io::Result<T> {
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

pub(super) fn io_error(error: ProcError) -> io::Error {
    match error {
        ProcError::NotFound(_) => io::ErrorKind::NotFound.into(),
        ProcError::PermissionDenied(_) => io::ErrorKind::PermissionDenied.into(),
        ProcError::Io(error, _) => error,
        other => io::Error::other(other),
    }
}
