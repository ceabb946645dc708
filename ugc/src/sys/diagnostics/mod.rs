//! Everything that is not data goes to stderr, through `log`.

mod queue;

use std::{
    collections::VecDeque,
    io::{self, Write},
    num::NonZeroUsize,
    process::ExitCode,
    sync::{Arc, LazyLock, Mutex, OnceLock},
    time::Duration,
};

use anyhow::Error;
use log::{Level, LevelFilter, Log, Metadata};
use lru::LruCache;

use self::queue::Queue;
use super::{
    blocking::Blocking,
    text::printable,
    threads::{self, lock},
};

/// The most messages that are kept while the full-screen view is shown. The oldest are dropped.
const MAX_HELD: usize = 100;
/// The most distinct warnings that [`warn_once`] remembers. One that it has forgotten is repeated.
const MAX_WARNINGS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();

/// Says why one file or process is not traced, after a panic over it.
pub const BUG: &str = "it sets off a bug in ugc: please report that, with the panic's message";

/// Messages that wait while a full-screen view has the terminal.
static HELD: Mutex<Option<Held>> = Mutex::new(None);
/// Set by [`write_in_background`]. Until then, each message is written by the thread that logs it.
static QUEUE: OnceLock<Arc<Queue>> = OnceLock::new();

#[derive(Default)]
struct Held {
    messages: VecDeque<String>,
    dropped: usize,
}

struct Stderr;

impl Log for Stderr {
    /// Accepts ugc's own messages and those of its kernel program, but not those of libraries.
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
        match &mut *lock(&HELD) {
            Some(held) => {
                held.messages.push_back(message);
                if held.messages.len() > MAX_HELD {
                    held.messages.pop_front();
                    held.dropped += 1;
                }
            }
            None => write(&message),
        }
    }

    fn flush(&self) {}
}

/// Writes to stderr. Unlike `eprint!`, this does not panic if stderr is closed.
pub fn write(text: &str) {
    match QUEUE.get() {
        Some(queue) => queue.push(text.to_owned()),
        None => drop(io::stderr().write_all(text.as_bytes())),
    }
}

/// Hands stderr to a background thread, so that logging never blocks. After this, ugc must call
/// [`flush`] before it exits.
pub fn write_in_background() -> io::Result<()> {
    let queue = Arc::<Queue>::default();
    let shared = queue.clone();
    threads::spawn("ugc-stderr", move || {
        loop {
            let _ = shared.write_next(&mut Blocking(io::stderr()));
        }
    })?;
    let _ = QUEUE.set(queue);
    Ok(())
}

/// Waits until every message is written. Returns false if stderr takes nothing for `timeout`.
pub fn flush(timeout: Duration) -> bool {
    QUEUE.get().is_none_or(|queue| queue.flush(timeout))
}

/// Reports the error that ends ugc.
pub fn fail(error: Error) -> ExitCode {
    log::error!("{}", with_remedy(&error));
    ExitCode::FAILURE
}

pub fn init(verbose: bool) {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Warn });
    }
}

pub fn warn_once(warning: String) {
    static WARNED: LazyLock<Mutex<LruCache<String, ()>>> =
        LazyLock::new(|| Mutex::new(LruCache::sparse(MAX_WARNINGS)));
    if lock(&WARNED).put(warning.clone(), ()).is_none() {
        log::warn!("{warning}");
    }
}

/// The `errno` that caused `error`, if a system call did.
pub fn os_error(error: &Error) -> Option<i32> {
    error.chain().find_map(|cause| {
        let bare = || cause.downcast_ref::<nix::Error>().map(|&errno| errno as i32);
        cause.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error).or_else(bare)
    })
}

/// Whether the same call may well succeed later.
pub fn is_passing(error: &io::Error) -> bool {
    use libc::{EAGAIN, EINTR, EIO, EMFILE, ENFILE, ENOMEM, ENOTCONN, ESTALE, ETIMEDOUT};
    let passing = [EAGAIN, EINTR, EIO, EMFILE, ENFILE, ENOMEM, ENOTCONN, ESTALE, ETIMEDOUT];
    error.raw_os_error().is_some_and(|code| passing.contains(&code))
}

/// The text of `error`, with the remedy for a lack of file descriptors, which almost any system call
/// can meet.
pub fn with_remedy(error: &Error) -> String {
    match os_error(error) {
        Some(libc::EMFILE) => format!("{error:#}: raise RLIMIT_NOFILE with `ulimit -n`"),
        _ => format!("{error:#}"),
    }
}

/// Keeps messages back until [`release`], for a full-screen view.
pub fn hold() {
    lock(&HELD).get_or_insert_default();
}

pub fn latest_held() -> Option<String> {
    lock(&HELD).as_ref()?.messages.back().cloned()
}

pub fn release() {
    let Some(Held { messages, dropped }) = lock(&HELD).take() else { return };
    if dropped > 0 {
        log::warn!("{dropped} older messages were dropped while the full-screen view was shown");
    }
    for message in messages {
        write(&message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_warning_is_given_however_many_came_before() {
        init(false);
        hold();
        (0..=MAX_WARNINGS.get()).for_each(|number| warn_once(format!("number {number}")));
        (0..2).for_each(|_| warn_once("one more".into()));
        let held = lock(&HELD).take().unwrap();
        assert_eq!(held.messages.iter().filter(|it| it.contains("one more")).count(), 1);
        assert!(held.dropped + held.messages.len() > MAX_WARNINGS.get() + 1);
    }
}
