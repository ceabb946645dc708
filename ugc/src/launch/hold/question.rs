//! What a stopped thread waits to be told.

use std::time::Instant;

use nix::unistd::Pid;

use super::inspect::Inspection;
use crate::launch::{Cause, Held, Verdict, protocol::StopId};

/// What another thread has found out about a stopped process.
pub enum Finding {
    Inspection(StopId, Option<Inspection>),
    StartIsOver(StopId, bool),
}

pub struct Question {
    pub process: Pid,
    pub cause: Cause,
    pub held: Held,
    pub deadline: Instant,
    pub verdict: Option<Verdict>,
    pub is_being_inspected: bool,
    pub inspection: Option<Inspection>,
}

impl Drop for Question {
    fn drop(&mut self) {
        self.held.end();
    }
}
