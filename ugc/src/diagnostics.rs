//! Everything that is not data goes to stderr, through `log`.

use std::{
    collections::{BTreeSet, VecDeque},
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Error, anyhow};
use log::{Level, LevelFilter, Log, Metadata};

use crate::text::printable;

const MAX_HELD: usize = 100;
/// A bound on what [`warn_once`] remembers, and so says.
const MAX_WARNINGS: usize = 1000;

/// Messages that wait while a full-screen view has the terminal.
static HELD: Mutex<Option<VecDeque<String>>> = Mutex::new(None);

struct Stderr;

impl Log for Stderr {
    /// ugc's own messages, and those of its kernel program.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("ugc")
    }

    fn log(&self, record: &log::Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        let lines: Vec<_> = message.lines().map(printable).collect();
        let prefix = if record.level() == Level::Warn { "ugc: warning" } else { "ugc" };
        let message = format!("{prefix}: {}\n", lines.join("\n"));
        match &mut *held() {
            Some(held) => {
                held.drain(..(held.len() + 1).saturating_sub(MAX_HELD));
                held.push_back(message);
            }
            None => write(&message),
        }
    }

    fn flush(&self) {}
}

fn held() -> MutexGuard<'static, Option<VecDeque<String>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Unlike `eprint!`, this does not panic if nobody is listening.
pub fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn init(verbose: bool) {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Warn });
    }
}

pub fn warn_once(warning: String) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut warned = WARNED.lock().unwrap_or_else(PoisonError::into_inner);
    if warned.len() < MAX_WARNINGS && warned.insert(warning.clone()) {
        log::warn!("{warning}");
    }
}

/// The number of the system's error that caused `error`, if one did.
pub fn os_error(error: &Error) -> Option<i32> {
    error.chain().find_map(|cause| {
        let bare = || cause.downcast_ref::<nix::Error>().map(|&errno| errno as i32);
        cause.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error).or_else(bare)
    })
}

/// Adds the remedy to the one error that any call may meet.
pub fn with_remedy(error: Error) -> Error {
    match os_error(&error) {
        Some(libc::EMFILE) => anyhow!("{error:#}: raise RLIMIT_NOFILE with `ulimit -n`"),
        _ => error,
    }
}

pub fn hold() {
    held().get_or_insert_default();
}

pub fn latest_held() -> Option<String> {
    held().as_ref()?.back().cloned()
}

pub fn release() {
    held().take().into_iter().flatten().for_each(|message| write(&message));
}
