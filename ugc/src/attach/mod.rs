//! Which processes are traced, which of their files hold a runtime, and their probes.
//!
//! [`Discovery`] finds the processes. The [`Tracer`] gives each a [`look`] on another thread, which
//! asks the [`Catalog`] for the plans of its files, and has the [`Guard`] attach them.
//!
//! These modules use the following terms:
//!
//! - A *look* is one inspection of a process, which attaches probes to any new runtime in it.
//! - An *attachment* is the probes of one file's plan in one process. Its hits carry its number.
//! - A *pool* is the processes that map one file with a runtime. Only so many get a *slot* in it.
//! - The *hold* is the use of ptrace, in `launch`, to keep a started command stopped during a look.
//! - A *callable* PID is one in ugc's own PID namespace, which its system calls take. It differs
//!   from the PID that is shown if `/proc` belongs to another namespace.

mod catalog;
mod children;
mod config;
mod discovery;
mod fate;
mod guard;
mod look;
mod pacer;
mod pools;
mod prober;
mod proof;
mod removal;
mod retry;
mod selection;
mod target;
#[cfg(test)]
mod tests;
mod tracer;
mod unseen_children;
mod watch;

pub use self::{
    catalog::{Catalog, Examined, Found, PoolId},
    children::{ChildReport, ChildWatcher, ForkEvents},
    config::{ConfigReader, LoadedPlan},
    discovery::Discovery,
    guard::Guard,
    look::inspector::Inspector,
    pacer::Pacer,
    retry::is_short_of_descriptors,
    tracer::{Tracer, outcome::Outcome},
    watch::Reach,
};

/// The most threads on which looks and removals may block at once.
pub const MAX_THREADS: usize = look::queue::MAX_THREADS + pacer::MAX_OVERLAPPING;
