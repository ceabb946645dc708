//! Finds the descendants of the targets that run a runtime, so that ugc can trace them or say that
//! it does not.
//!
//! A [`scan`] of `/proc` finds those that last, and notices that briefer ones have come and gone.
//! With `-f` or a command, the kernel's [`fork_events`] report even those, for as long as their
//! [`switch_cost`] is low. Both read files, so the [`watcher`] has a thread of its own.
//!
//! Neither can stop a new process until it has probes. ptrace could, but would put every signal of
//! a running server through ugc. And a uprobe's perf event must never be inherited: the kernel
//! reads its path again at each fork, from the memory of the target, whose fork then fails.

mod fork_events;
mod missed;
mod report;
mod scan;
mod switch_cost;
mod tree;
mod watcher;

pub use self::{fork_events::ForkEvents, report::ChildReport, tree::Notice, watcher::ChildWatcher};
