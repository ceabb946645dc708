//! `--list` and `--ebpf`, which say what ugc would trace without attaching anything.

use std::{fmt::Write, path::Path, process::ExitCode, sync::Arc};

use anyhow::{Result, anyhow};

use crate::{
    bpf,
    discover::{Catalog, Findings, Found},
    output::{self, Destination},
    process::{self, Process},
    runtime::{Plan, Runtime, Wants},
    service::{self, Service},
    text::printable,
};

pub struct Settings {
    /// The processes to examine. An empty list means every process.
    pub pids: Vec<u32>,
    /// The runtimes to look for.
    pub runtimes: Vec<&'static dyn Runtime>,
    /// Only the processes whose service or command line contains this.
    pub pattern: Option<String>,
}

/// Lists the runtimes in `pids`, or in every process. Fails if one that was named cannot be traced.
pub fn runtimes(
    Settings { pids, runtimes, pattern }: &Settings,
    output: &output::Settings,
) -> Result<ExitCode> {
    let catalog =
        Catalog::new(runtimes, Wants { samples: false, only_listed: true, ..Wants::EVERYTHING });
    let (mut text, mut has_failed, mut closed) = (String::new(), false, 0);
    if pids.is_empty() {
        for process in process::list()?.into_iter().filter_map(|(pid, _)| Process::open(pid).ok()) {
            match process.mapped_files() {
                Ok(files) => {
                    let findings = catalog.examine(&process, &files);
                    if !(findings.found.is_empty() && findings.declined.is_empty())
                        && let Ok(service) = chosen_service(&process, pattern)
                    {
                        text += &entries(&process, &service, &findings);
                    }
                }
                Err(_) => closed += u32::from(process.is_running()),
            }
        }
        if closed > 0 {
            log::warn!(
                "no permission to inspect {closed} processes: run ugc with sudo to list them too"
            );
        }
        if text.is_empty() {
            log::warn!("no {}", service::sought(pattern));
        }
    }
    for &pid in pids {
        match examine(&catalog, pid, pattern) {
            Ok((process, service, findings)) => {
                has_failed |= findings.found.is_empty()
                    || findings.found.iter().any(|found| found.usable_plan().is_err());
                text += &entries(&process, &service, &findings);
            }
            Err(error) => {
                has_failed = true;
                writeln!(text, "{}", printable(&format!("{error:#}")))?;
            }
        }
    }
    print(output, &text)?;
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Prints the probes that a trace of `pids` would attach, and the program that they would run.
pub fn program(
    Settings { pids, runtimes, pattern }: &Settings,
    wants: Wants,
    output: &output::Settings,
) -> Result<ExitCode> {
    let catalog = Catalog::new(runtimes, wants);
    let mut text = String::new();
    for &pid in pids {
        let (process, _, Findings { found, .. }) = examine(&catalog, pid, pattern)?;
        if found.is_empty() {
            return Err(catalog.explain_absence(&process));
        }
        for found in found {
            writeln!(text, "{}", probe_plan(pid, &found, &*found.usable_plan()?))?;
        }
    }
    print(output, &(text + &bpf::disassembly()?))?;
    Ok(ExitCode::SUCCESS)
}

fn print(output: &output::Settings, text: &str) -> Result<()> {
    Destination::new(output).write(text.as_bytes()).map(drop)
}

fn examine(
    catalog: &Catalog,
    pid: u32,
    pattern: &Option<String>,
) -> Result<(Process, Service, Findings)> {
    let process = Process::named_by_user(pid)?;
    let findings = catalog.examine(&process, &process.mapped_files().unwrap_or_default());
    if findings.found.is_empty() && findings.declined.is_empty() {
        return Err(catalog.explain_absence(&process));
    }
    let service = chosen_service(&process, pattern)?;
    Ok((process, service, findings))
}

fn chosen_service(process: &Process, pattern: &Option<String>) -> Result<Service> {
    let service = Service::of(process);
    match pattern.as_ref().filter(|pattern| !service.matches(pattern)) {
        Some(pattern) => Err(service::mismatch(process.pid(), pattern)),
        None => Ok(service),
    }
}

fn entries(process: &Process, service: &Service, findings: &Findings) -> String {
    let found = findings.found.iter().map(|found| {
        entry(process, service, found.runtime.language(), &found.mapped.path, found.usable_plan())
    });
    let declined = findings.declined.iter().map(|(declined, path)| {
        entry(process, service, declined.language, path, Err(anyhow!("{declined}")))
    });
    found.chain(declined).collect()
}

fn entry(
    process: &Process,
    service: &Service,
    language: &str,
    file: &Path,
    plan: Result<Arc<Plan>>,
) -> String {
    let mut title = format!("{} {}: {language}", process.pid(), process.comm().unwrap_or_default());
    let mut lines = vec![("service", service.name.to_string())];
    lines.extend(service.unit.clone().map(|unit| ("unit", unit)));
    lines.extend(service.pod.iter().map(|pod| ("pod", format!("{}/{}", pod.namespace, pod.name))));
    lines.push(("file", file.display().to_string()));
    lines.extend(process.container().map(|id| ("container", id)));
    match plan {
        Ok(plan) => {
            title.extend(plan.version.iter().map(|version| format!(" {version}")));
            lines.push(("route", plan.route.name().into()));
            lines.push(("facts", [&["duration"], &plan.notes.facts[..]].concat().join(", ")));
            lines.extend(plan.notes.warnings.iter().map(|warning| ("blind spot", warning.clone())));
            lines.extend(plan.notes.limits.iter().map(|&limit| ("limit", limit.into())));
        }
        Err(error) => lines.push(("cannot trace", format!("{error:#}"))),
    }
    let lines = lines.iter().map(|(label, text)| format!("  {label:<13} {}\n", printable(text)));
    format!("{}\n{}", printable(&title), lines.collect::<String>())
}

pub fn probe_plan(pid: u32, found: &Found, plan: &Plan) -> String {
    let (language, route, path) =
        (found.runtime.language(), plan.route.name(), found.mapped.path.display());
    let title = format!("probe plan for {language} in process {pid}, by {route}, in {path}:");
    let lines: Vec<String> =
        [title].into_iter().chain(plan.sites.iter().map(|site| format!("  {site}"))).collect();
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
