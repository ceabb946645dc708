//! ugc's presence in the kernel: the program, the probes that run it, and the hits that it sends.
//!
//! All of it is held by file descriptors. However ugc ends, the kernel removes the breakpoints and
//! lowers the semaphores.

mod assembler;
mod attach;
mod btf;
mod ending;
mod fields;
mod kernel;
mod object;
mod preemption;
mod program;
mod recipes;
mod registers;
mod ring;
mod ring_buffer;
mod rosters;
mod signatures;
mod support;
mod sys;
mod tripwire;
mod unkillable;
mod walker;

pub use self::{
    attach::LinkKind,
    fields::Counters,
    kernel::{Kernel, Options, SiteLinks},
    object::disassembly,
    ring::{Delivery, Ring},
    rosters::RosterTable,
    support::check_support,
    tripwire::{ArmedTripwire, Trips},
    unkillable::start_closer,
};
