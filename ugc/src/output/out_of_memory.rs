//! Says on stderr that a process has run out of memory, since no row does.

use crate::{
    analysis::directory::Directory,
    record::{ExitCause, Record},
    sys::text::printable,
};

/// `directory` must not have been given `record` yet.
pub fn warn_of_death(record: &Record, directory: &Directory) {
    let Record::Exit(usage) = record else { return };
    let what = match usage.cause {
        Some(ExitCause::OomKilled) => "was OOM-killed",
        Some(ExitCause::HeapExhausted) => "has exhausted its heap, and died",
        _ => return,
    };
    let comm = directory.process(usage.pid).map(|it| format!(" ({})", printable(&it.comm)));
    log::warn!("process {}{} {what}", usage.pid, comm.unwrap_or_default());
}
