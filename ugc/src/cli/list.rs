//! `--list` and `--ebpf`, which say what ugc would trace without attaching anything.

use std::{fmt::Write, path::Path, process::ExitCode, sync::Arc};

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::{
    attach::{Catalog, ConfigReader, Examined, Found, LoadedPlan},
    bpf,
    output::{self, Destination, Format, json},
    probe::{Plan, Wants},
    process::{
        self, Capabilities, Capability, Namespace, Process,
        service::{self, Service},
    },
    record::Config,
    runtime::Runtime,
    sys::text::printable,
};

pub struct Settings {
    /// The processes to examine. An empty list means every process.
    pub pids: Vec<u32>,
    /// The runtimes to look for.
    pub runtimes: Vec<&'static dyn Runtime>,
    /// Only the processes whose service or command line contains this.
    pub pattern: Option<String>,
}

/// The `list` record: one runtime in one process. For a PID that the user has named, and that has
/// none, it has only `pid` and `error`.
#[skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "list")]
struct Entry {
    pid: u32,
    comm: Option<Arc<str>>,
    language: Option<&'static str>,
    version: Option<String>,
    service: Option<Arc<str>>,
    unit: Option<String>,
    pod: Option<String>,
    pod_namespace: Option<String>,
    file: Option<String>,
    container: Option<String>,
    route: Option<&'static str>,
    facts: Option<Vec<&'static str>>,
    /// How many the runtime has counted so far.
    collections: Option<u64>,
    blind_spots: Option<Vec<String>>,
    limits: Option<Vec<&'static str>>,
    #[serde(flatten)]
    config: Config,
    /// Why it cannot be traced.
    error: Option<String>,
}

/// Lists the runtimes in `pids`, or in every process. Fails if one that was named cannot be traced.
pub fn runtimes(
    Settings { pids, runtimes, pattern }: &Settings,
    output: &output::Settings,
) -> Result<ExitCode> {
    let catalog =
        Catalog::new(runtimes, Wants { samples: false, only_listed: true, ..Wants::EVERYTHING });
    let (mut all, mut has_failed, mut closed) = (Vec::new(), false, 0);
    if pids.is_empty() {
        for process in process::list()?.into_iter().filter_map(|(pid, _)| Process::open(pid).ok()) {
            match process.mapped_files() {
                Ok(files) => {
                    let examined = catalog.examine(&process, &files);
                    if !(examined.found.is_empty() && examined.declined.is_empty())
                        && let Ok(service) = chosen_service(&process, pattern)
                    {
                        all.extend(entries(&process, &service, &examined));
                    }
                }
                Err(_) => closed += u32::from(process.is_running()),
            }
        }
        if closed > 0 {
            log::warn!(
                "no permission to inspect {closed} processes: {}",
                Capabilities::own().remedy(&[Capability::SYS_PTRACE])
            );
        }
        if all.is_empty() {
            log::warn!("no {}", service::sought(pattern));
        }
    }
    for &pid in pids {
        match examine(&catalog, pid, pattern) {
            Ok((process, service, examined)) => {
                has_failed |= examined.found.is_empty()
                    || examined.found.iter().any(|found| found.usable_plan().is_err());
                all.extend(entries(&process, &service, &examined));
            }
            Err(error) => {
                has_failed = true;
                all.push(Entry { pid, error: Some(format!("{error:#}")), ..Entry::default() });
            }
        }
    }
    let mut out = Vec::new();
    for entry in all {
        match output.format {
            Format::Json => json::line(&entry, &mut out),
            _ => out.extend(entry.into_text().as_bytes()),
        }
    }
    Destination::new(output).write(&out)?;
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
        let (process, _, Examined { found, .. }) = examine(&catalog, pid, pattern)?;
        if found.is_empty() {
            return Err(catalog.explain_absence(&process).into());
        }
        for found in found {
            writeln!(text, "{}", found.describe_plan(pid, &*found.usable_plan()?))?;
        }
    }
    Destination::new(output).write((text + &bpf::disassembly()?).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn examine(
    catalog: &Catalog,
    pid: u32,
    pattern: &Option<String>,
) -> Result<(Process, Service, Examined)> {
    let process = Process::named_by_user(pid)?;
    let examined = catalog.examine(&process, &process.mapped_files().unwrap_or_default());
    if examined.found.is_empty() && examined.declined.is_empty() {
        return Err(catalog.explain_absence(&process).into());
    }
    let service = chosen_service(&process, pattern)?;
    Ok((process, service, examined))
}

fn chosen_service(process: &Process, pattern: &Option<String>) -> Result<Service> {
    let service = Service::of(process);
    match pattern.as_ref().filter(|pattern| !service.matches(pattern)) {
        Some(pattern) => Err(service::mismatch(process.pid(), pattern)),
        None => Ok(service),
    }
}

fn entries(process: &Process, service: &Service, examined: &Examined) -> Vec<Entry> {
    let found = examined.found.iter().map(|found| {
        let (language, (config, collections)) =
            (found.runtime.language(), read_memory(process, found).unwrap_or_default());
        let entry = entry(process, service, language, &found.mapped.path, found.usable_plan());
        Entry { config, collections, ..entry }
    });
    let declined = examined.declined.iter().map(|(declined, path)| {
        entry(process, service, declined.language, path, Err(anyhow!("{declined}")))
    });
    found.chain(declined).collect()
}

/// The settings, and the count of collections.
fn read_memory(process: &Process, found: &Found) -> Option<(Config, Option<u64>)> {
    let loaded =
        LoadedPlan::new(found.runtime.language(), found.plan.as_ref().ok()?, &found.mapped)?;
    let ids = process.ids(&Namespace::of_proc().ok()?).ok()?;
    let config = ConfigReader::default().read(process, ids, &loaded)?.config(&Config::default());
    Some((config, loaded.count(ids).map(|counted| counted.count)))
}

fn entry(
    process: &Process,
    service: &Service,
    language: &'static str,
    file: &Path,
    plan: Result<Arc<Plan>>,
) -> Entry {
    let entry = Entry {
        pid: process.pid(),
        comm: process.comm(),
        language: Some(language),
        service: Some(service.name.clone()),
        unit: service.unit.clone(),
        pod: service.pod.as_ref().map(|pod| pod.name.clone()),
        pod_namespace: service.pod.as_ref().map(|pod| pod.namespace.clone()),
        file: Some(file.display().to_string()),
        container: process.container(),
        ..Entry::default()
    };
    match plan {
        Ok(plan) => Entry {
            version: plan.version.clone(),
            route: Some(plan.route.name()),
            facts: Some([&["duration"], &plan.notes.facts[..]].concat()),
            blind_spots: Some(plan.notes.warnings.clone()),
            limits: Some(plan.notes.limits.clone()),
            ..entry
        },
        Err(error) => Entry { error: Some(format!("{error:#}")), ..entry },
    }
}

impl Entry {
    fn into_text(self) -> String {
        let Some(language) = self.language else {
            return format!("{}\n", printable(&self.error.unwrap_or_default()));
        };
        let mut title = format!("{} {}: {language}", self.pid, self.comm.unwrap_or_default());
        title.extend(self.version.map(|version| format!(" {version}")));
        let pod = self.pod_namespace.zip(self.pod);
        let mut lines = vec![
            ("service", self.service.as_deref().map(String::from)),
            ("unit", self.unit),
            ("pod", pod.map(|(namespace, name)| format!("{namespace}/{name}"))),
            ("file", self.file),
            ("container", self.container),
            ("route", self.route.map(String::from)),
            ("facts", self.facts.map(|facts| facts.join(", "))),
            ("collections", self.collections.map(|count| format!("{count} so far"))),
            ("cannot trace", self.error),
        ];
        let settings = self.config.values().map(|(name, value)| format!("{name}={value}"));
        lines.extend(settings.map(|setting| ("setting", Some(setting))));
        lines.extend(self.blind_spots.into_iter().flatten().map(|it| ("blind spot", Some(it))));
        lines.extend(self.limits.into_iter().flatten().map(|it| ("limit", Some(it.into()))));
        let line = |(label, text): (_, Option<String>)| {
            Some(format!("  {label:<13} {}\n", printable(&text?)))
        };
        format!("{}\n{}", printable(&title), String::from_iter(lines.into_iter().filter_map(line)))
    }
}
