//! Names a process as its owner would: by `OTEL_SERVICE_NAME`, else by its Kubernetes workload,
//! else by its systemd unit, else by the program that it runs.
//!
//! Command lines and environments hold secrets. They are read here and nowhere else, and only a
//! name leaves this module. Reading them takes a lock of the target's, so it may block.

mod cgroup;
mod files;
mod folder;
mod interpreter;
mod pod;
mod program;
mod workload;

use std::{fs, sync::Arc};

use anyhow::{Error, anyhow};
use percent_encoding::percent_decode_str;

use self::{files::Files, pod::Pod, program::CommandLine};
use crate::process::Process;

/// A longer name is cut.
const MAX_NAME_CHARACTERS: usize = 128;
/// How far up a worker's ancestors are followed to find its server.
const MAX_GENERATIONS: usize = 8;

pub struct Service {
    pub name: Arc<str>,
    pub unit: Option<String>,
    pub pod: Option<Pod>,
    /// The command line of the process, and those of its ancestors up to its server.
    command_lines: Vec<String>,
}

impl Service {
    pub fn of(process: &Process) -> Self {
        let (mut lines, mut given) =
            (vec![CommandLine::new(process.arguments())], given_name(process));
        let mut server: Option<Process> = None;
        for _ in 0..MAX_GENERATIONS {
            let worker = server.as_ref().unwrap_or(process);
            let is_worker = worker.is_fork() || lines.last().is_some_and(CommandLine::is_helper);
            if !is_worker {
                break;
            }
            let Some(parent) = worker.parent_with_same_program() else { break };
            lines.push(CommandLine::new(parent.arguments()));
            given = given.or_else(|| given_name(&parent));
            server = Some(parent);
        }

        let cgroups = process.cgroups().unwrap_or_default();
        let (unit, pod) = (cgroup::unit(&cgroups), Pod::of(process, &cgroups));
        // A unit that ugc also runs in, such as a CI runner or a web console, has merely started
        // both, so it does not name the service.
        let own_unit = || cgroup::unit(&fs::read_to_string("/proc/self/cgroup").ok()?);
        let name = given
            .or_else(|| Some(pod.as_ref()?.service.clone()))
            .or_else(|| cgroup::service_of(unit.as_ref().filter(|_| unit != own_unit())?))
            .unwrap_or_else(|| {
                let server = server.as_ref().unwrap_or(process);
                let executable =
                    server.executable_name().or_else(|| Some(server.comm()?.to_string()));
                lines[lines.len() - 1].name(&executable.unwrap_or_default(), &Files::of(server))
            });
        Self {
            name: String::from_iter(name.chars().take(MAX_NAME_CHARACTERS)).into(),
            unit,
            pod,
            command_lines: lines.iter().map(|line| line.words.join(" ")).collect(),
        }
    }

    /// Whether `--match text` chooses it.
    pub fn matches(&self, text: &str) -> bool {
        self.name.contains(text) || self.command_lines.iter().any(|line| line.contains(text))
    }
}

/// What ugc looks for, in the words of a warning that there is none.
pub fn sought(pattern: &Option<String>) -> String {
    let matching = pattern.as_ref().map(|pattern| format!(" that matches {pattern:?}"));
    format!("process with a known runtime{}", matching.unwrap_or_default())
}

/// The error for a process that the user named by PID, but that `--match` leaves out.
pub fn mismatch(pid: u32, pattern: &str) -> Error {
    anyhow!(
        "neither the service nor the command line of process {pid} contains {pattern:?}: \
         `ugc --list` names the services"
    )
}

/// The service's name from OpenTelemetry's variables. As there, an empty variable counts as unset.
fn given_name(process: &Process) -> Option<String> {
    let name = process.variable("OTEL_SERVICE_NAME").and_then(|name| unless_blank(&name));
    name.or_else(|| name_in_attributes(&process.variable("OTEL_RESOURCE_ATTRIBUTES")?))
}

fn name_in_attributes(attributes: &str) -> Option<String> {
    let mut pairs = attributes.split(',').filter_map(|pair| pair.split_once('='));
    let (_, name) = pairs.rfind(|(key, _)| key.trim() == "service.name")?;
    unless_blank(&percent_decode_str(name).decode_utf8_lossy())
}

fn unless_blank(name: &str) -> Option<String> {
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn attributes_name_a_service_as_they_do_for_opentelemetry() {
        for (attributes, name) in [
            ("a=b, service.name = cart", Some("cart")),
            ("service.name=my%20shop%2C%C3%A9+1", Some("my shop,é+1")),
            ("service.name=,my.service.name=a,service.names=b", None),
        ] {
            assert_eq!(super::name_in_attributes(attributes).as_deref(), name);
        }
    }
}
