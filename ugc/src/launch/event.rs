//! What the supervisor tells the session.

use super::Stop;

pub enum Event {
    /// A process stands still until [`Stop::resume`], or until its deadline.
    Stopped(Stop),
    /// A process for which there was a [`Stop`] has exited. Its CPU time is unknown if it was no
    /// longer held, and its parent reaped it first.
    Exited { pid: u32, cpu_ns: Option<u64> },
    /// ugc got a signal that asks it to end. The command has it too.
    Interrupted,
    /// The command has exited. `has_started` is false if its `exec` failed, and `left` are its
    /// descendants that still run. Those stay held until [`super::Command::release_all`].
    Finished { status: u8, has_started: bool, left: Vec<u32> },
}
