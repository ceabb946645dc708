//! Forks the command, and has it wait until it is held.
//!
//! `std::process::Command` returns only after `exec`, which is too late to seize the child. Other
//! threads may hold locks at the fork, so all that the child needs is allocated beforehand.

use std::{
    collections::HashSet,
    env,
    ffi::{CString, OsStr, OsString, c_char},
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::unix::ffi::OsStrExt,
    ptr,
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    unistd::{self, ForkResult, Pid},
};

use super::{Inherited, sys};
use crate::sys::invoker::Invoker;

/// The exit statuses that a shell gives for a command that it cannot run.
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// All that it takes to start the command.
pub struct Launch {
    arguments: Vec<CString>,
    environment: Vec<CString>,
    invoker: Option<Invoker>,
    inherited: Inherited,
}

pub struct Child {
    pub pid: Pid,
    program: String,
    /// Carries the `errno` of a failed start. A successful `exec` closes it.
    failure: PipeReader,
}

/// The child goes on to `exec` when this is dropped, or when ugc dies.
pub struct Gate {
    pub pid: Pid,
    _writer: PipeWriter,
}

impl Launch {
    pub fn prepare(words: &[OsString], inherited: Inherited) -> Result<Self> {
        anyhow::ensure!(!words.is_empty(), "there is no command to start");
        let invoker = Invoker::from_sudo();
        let own: Vec<_> = invoker.iter().flat_map(Invoker::environment).collect();
        let replaced: HashSet<&OsStr> = own.iter().map(|(name, _)| name.as_ref()).collect();
        let environment = env::vars_os()
            .filter(|(name, _)| !replaced.contains(name.as_os_str()))
            .chain(own.iter().map(|&(name, value)| (name.into(), value.into())))
            .map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')))
            .collect::<Result<_, _>>()?;
        let arguments = (words.iter().map(|word| CString::new(word.as_bytes())))
            .collect::<Result<_, _>>()
            .context("an argument of the command contains a NUL byte")?;
        Ok(Self { arguments, environment, invoker, inherited })
    }

    pub fn fork(&self) -> io::Result<(Child, Gate)> {
        let (arguments, environment) = (pointers(&self.arguments), pointers(&self.environment));
        let (mut gate, opener) = io::pipe()?;
        let (failure, mut failure_writer) = io::pipe()?;

        // SAFETY: the child makes only system calls, on memory that is already there.
        match unsafe { unistd::fork() }? {
            ForkResult::Parent { child: pid } => {
                let program = self.arguments[0].to_string_lossy().into_owned();
                Ok((Child { pid, program, failure }, Gate { pid, _writer: opener }))
            }
            ForkResult::Child => {
                drop(opener);
                let _ = gate.read(&mut [0]);
                let error = self.shed_what_is_ugcs().err().unwrap_or_else(|| {
                    // SAFETY: both are null-ended arrays of C strings. nix's form allocates.
                    unsafe {
                        libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr())
                    };
                    Errno::last()
                });
                let _ = failure_writer.write(&(error as i32).to_ne_bytes());
                let status = if error == Errno::ENOENT { NOT_FOUND } else { NOT_EXECUTABLE };
                // SAFETY: it ends the child without running what belongs to the parent.
                unsafe { libc::_exit(status) }
            }
        }
    }

    /// Drops ugc's privileges in the child, and restores its signals and limits.
    fn shed_what_is_ugcs(&self) -> nix::Result<()> {
        sys::clear_inheritable_capabilities()?;
        self.invoker.as_ref().map_or(Ok(()), Invoker::assume)?;
        self.inherited.restore()
    }
}

impl Child {
    /// Why its `exec` failed, if it did. Call this only after the child has exited, or it may
    /// block.
    pub fn failure_to_start(&mut self) -> Option<String> {
        let mut errno = [0; 4];
        self.failure.read_exact(&mut errno).ok()?;
        let error = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
        Some(format!("cannot run {}: {error}", self.program))
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}
