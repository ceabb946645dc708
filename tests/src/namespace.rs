//! Where ugc may run without a PID: a PID namespace of the test's own, in which all is the test's.

use std::{fs, process::Command};

use nix::sys::signal::Signal;

use crate::{
    Child, Finished, command, signal,
    ugc::{start, ugc},
    wait_until, wrapped,
};

/// A PID namespace with its own `/proc`. Dropping it kills all that is inside.
pub struct Namespace {
    keeper: Child,
}

impl Namespace {
    pub fn create() -> Self {
        let mut unshare = command!("unshare", "--pid", "--fork", "--mount-proc", "--kill-child");
        Self { keeper: Child::ready(unshare.args(["sh", "-c", "echo ready; read -r _"])) }
    }

    /// `command`, as a child of `nsenter` inside the namespace.
    pub fn inside(&self, command: &Command) -> Command {
        let link =
            |kind: &str, name: &str| format!("--{kind}=/proc/{}/ns/{name}", self.keeper.pid());
        wrapped(&["nsenter", &link("pid", "pid_for_children"), &link("mount", "mnt")], command)
    }

    /// Starts ugc inside, and waits until the probes are live.
    pub fn ugc(&self, options: &str) -> Child {
        start(&mut self.inside(&ugc(options)))
    }
}

/// The PID of the one child of `parent`, as the test sees it.
pub fn child_of(parent: u32) -> u32 {
    wait_until("it has a child", || Some(<[u32; 1]>::try_from(children_of(parent)).ok()?[0]))
}

/// The children that the first thread of `parent` has started.
pub fn children_of(parent: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    list.unwrap_or_default().split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

/// Ends the command that `nsenter` runs, as Ctrl-C would.
pub fn interrupt(nsenter: Child) -> Finished {
    signal(child_of(nsenter.pid()), Signal::SIGINT);
    nsenter.finish()
}
