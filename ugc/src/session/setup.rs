//! Builds a session. All that can fail is tried before a command is started or a file is emptied.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    panic::resume_unwind,
    process::ExitCode,
    sync::Arc,
};

use anyhow::Result;
use tokio::io::unix::AsyncFd;

use super::{
    Settings, Targets,
    control::{self, Control},
    event_loop::Session,
    failures::Failures,
    publisher::{Publisher, STALLED_READER_TIMEOUT},
    timeline::Timeline,
};
use crate::{
    attach::{
        self, Catalog, ChildReport, ChildWatcher, Discovery, ForkEvents, Guard, Inspector, Pacer,
        Reach, Tracer,
    },
    bpf::{self, Kernel},
    collect::{self, Reader, Sampling},
    history::History,
    launch::{self, Command, Holder},
    output::{self, Destination, Report},
    process::{Namespace, Process},
    sys::{diagnostics, raise_file_limit, readiness, signals::Signals, threads},
};

pub fn run(settings: &Settings, output: &output::Settings) -> Result<ExitCode> {
    if let [pid] = *settings.targets.pids() {
        // Report a mistyped PID first, before the user is told to use sudo and types a password.
        Process::named_by_user(pid)?;
    }
    bpf::check_support()?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(attach::MAX_THREADS)
        .build()?;
    let status = runtime.block_on(async {
        match build(settings, output) {
            Ok((session, wake_ups)) => {
                // The limit is raised only now, so that a command inherits the original one.
                raise_file_limit();
                session.run(wake_ups).await
            }
            Err(error) => {
                let status = diagnostics::fail(error);
                diagnostics::flush(STALLED_READER_TIMEOUT);
                status
            }
        }
    });
    // A thread may be stuck on a reader that has stopped reading, or on a file.
    runtime.shutdown_background();
    Ok(status)
}

fn build<'a>(
    settings: &'a Settings,
    output: &output::Settings,
) -> Result<(Session<'a>, AsyncFd<OwnedFd>)> {
    let namespace = Namespace::of_proc()?;
    let (follow, mut wants) = (settings.follow, settings.wants);
    // This comes before any thread is started.
    let holder = match &settings.targets {
        Targets::Command(words) => Some((words, Holder::fork(follow)?)),
        _ => None,
    };
    bpf::start_closer()?;
    let (reach, watches_children, watches_forks) = match settings.targets {
        Targets::Everything => (Reach::Everything, false, false),
        Targets::Pids(_) if follow => (Reach::Descendants, true, true),
        // Fork events would slow each of the target's context switches.
        Targets::Pids(_) => (Reach::NoOthers, true, false),
        // The hold sees every descendant of a command that is followed.
        Targets::Command(_) => (Reach::NoOthers, !follow, !follow),
    };
    // Opening the first perf event blocks for milliseconds, so the program is loaded meanwhile.
    let open_events = || threads::spawn("ugc-fork-events", move || ForkEvents::open(follow));
    let events = watches_forks.then(open_events).transpose()?;
    let mut catalog = Arc::new(Catalog::new(&settings.runtimes, wants));
    if let Some(&pid) = settings.targets.pids().first() {
        analyse_meanwhile(catalog.clone(), pid)?;
    }
    let (kernel, ring, trips) = Kernel::load(bpf::Options {
        namespace,
        link_kind: settings.link_kind,
        sampling: wants.samples,
        stacks: wants.stacks,
        logging: settings.verbose,
    })?;
    let (kernel, wake_ups) = (Arc::new(kernel), readiness(ring.as_fd())?);
    let mut sampling = None;
    if wants.samples {
        let counters = collect::check_counters(kernel.start_sampling());
        if let Some((counters, table)) = counters.zip(kernel.rosters()) {
            sampling = Some(Sampling::new(counters, table, namespace)?);
        } else {
            wants.samples = false;
            catalog = Arc::new(Catalog::new(&settings.runtimes, wants));
        }
    }
    let inspector = Inspector {
        catalog: catalog.clone(),
        prober: Box::new(Guard::start(kernel.clone(), trips)?),
        namespace,
        pattern: settings.pattern.clone(),
        sampling,
        pools: Default::default(),
        configs: Default::default(),
        next_attachment: 0.into(),
    };
    let has_command = holder.is_some();
    let tracer = Tracer::new(inspector, Reader::new(Box::new(ring)), Pacer::new(has_command));
    let events = events.map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
    let mut watcher =
        watches_children.then(|| ChildWatcher::new(catalog.clone(), namespace, events));

    let (report, destination) = (Report::new(output)?, Destination::new(output));
    let history = History::start(output)?;
    let source = match holder {
        Some((words, holder)) => {
            destination.check()?;
            diagnostics::write_in_background()?;
            let watch = |pid| {
                if let Some(watcher) = &mut watcher {
                    watcher.add_command(pid);
                }
            };
            control::Source::Command(Command::start(
                words,
                holder,
                launch::block_signals()?,
                watch,
            )?)
        }
        None => {
            diagnostics::write_in_background()?;
            control::Source::Signals(Signals::block()?)
        }
    };
    let children = ChildReport::new(watcher, namespace, follow, has_command);
    let session = Session {
        settings,
        catalog,
        kernel,
        control: Control::new(source, namespace),
        discovery: Discovery::new(reach, follow, namespace, children),
        tracer,
        publisher: Publisher::new(report, destination, history),
        timeline: Timeline::new(settings.duration, output.interval),
        not_judged: Default::default(),
        failures: Failures::default(),
    };
    Ok((session, wake_ups))
}

/// Fills `catalog` with the files of process `pid`, while the kernel verifies the program. The look
/// at that process then finds them there, and reports whatever fails here.
fn analyse_meanwhile(catalog: Arc<Catalog>, pid: u32) -> io::Result<()> {
    let analyse = move || -> Result<()> {
        let process = Process::named_by_user(pid)?;
        catalog.examine(&process, &process.mapped_files()?);
        Ok(())
    };
    threads::spawn("ugc-analysis", analyse).map(drop)
}
