//! Builds a session. All that can fail is tried before a command is started or a file is emptied.

use std::{collections::HashMap, io, os::fd::AsFd, panic::resume_unwind, sync::Arc};

use anyhow::Result;

use super::{Clock, Control, Descendants, Session, Settings, Targets};
use crate::{
    attach::{
        Catalog, Census, Feed, Reach, Watch, guard::Guard, kernel::Prober, look::Inspector,
        pacer::Pacer, pools::Pools, tracer::Tracer,
    },
    bpf::{self, Kernel},
    collect::{
        reader::{self, Reader},
        sampling::{Rosters, Sampling, WithRosters},
        why,
    },
    launch::{self, Command, Holder},
    output::{self, Destination, Outlet, Report},
    process::{Namespace, Process},
    sys::{diagnostics, readiness, signals::Signals, threads},
};

impl<'a> Session<'a> {
    pub fn new(settings: &'a Settings, output: &output::Settings) -> Result<Self> {
        let namespace = Namespace::of_proc()?;
        let (follow, mut wants) = (settings.follow, settings.wants);
        // This comes before any thread is started.
        let holder = match &settings.targets {
            Targets::Command(words) => Some((words, Holder::fork(follow)?)),
            _ => None,
        };
        bpf::start_closer()?;
        let needs_census = match settings.targets {
            Targets::Pids(_) => true,
            // The hold sees every descendant of a command that is followed.
            Targets::Command(_) => !follow,
            Targets::Everything => false,
        };
        // Opening the first perf event blocks about as long as loading the BPF program does, so the
        // two are done in parallel.
        let open_feed = || threads::spawn("ugc-feed", move || Feed::open(follow));
        let feed = needs_census.then(open_feed).transpose()?;
        let mut catalog = Arc::new(Catalog::new(&settings.runtimes, wants));
        if let Targets::Pids(pids) = &settings.targets {
            analyse_meanwhile(catalog.clone(), pids[0])?;
        }
        let (kernel, ring, trips) = Kernel::load(bpf::Options {
            namespace,
            link_kind: settings.link_kind,
            sampling: wants.samples,
            stacks: wants.stacks,
            logging: settings.verbose,
        })?;
        let (kernel, wake_ups) = (Arc::new(kernel), readiness(ring.as_fd())?);
        let counters =
            wants.samples.then(|| why::check(kernel.start_sampling(), wants.why)).flatten();
        if wants.samples && counters.is_none() {
            wants.samples = false;
            catalog = Arc::new(Catalog::new(&settings.runtimes, wants));
        }
        let mut prober: Box<dyn Prober> = Box::new(Guard::start(kernel.clone(), trips)?);
        let mut sampling = None;
        if let Some((counters, table)) = counters.zip(kernel.rosters()) {
            let rosters = Arc::new(Rosters::start(table)?);
            prober = Box::new(WithRosters { prober, rosters: rosters.clone() });
            sampling = Some(Sampling { counters, explains: settings.explains, namespace, rosters });
        }
        let extras = reader::Extras { concurrent: wants.concurrent, sampling };
        let reader = Reader::new(Box::new(ring), extras);
        let inspector = Inspector {
            catalog,
            prober,
            namespace,
            pattern: settings.pattern.clone(),
            verbose: settings.verbose,
            pools: Pools::default(),
            next_attachment: 0.into(),
        };

        let pacer = Pacer::new(matches!(settings.targets, Targets::Command(_)));
        let tracer = Tracer::new(inspector, reader, pacer);
        let feed = feed.map(|feed| feed.join().unwrap_or_else(|panic| resume_unwind(panic)));
        let mut census = feed.map(|feed| Census::new(tracer.inspector(), namespace, feed));

        let (report, destination) = (Report::new(output)?, Destination::new(output));
        let control = match holder {
            Some((words, holder)) => {
                destination.check()?;
                diagnostics::write_in_background()?;
                let enrol = |pid| census.iter_mut().for_each(|census| census.add_command(pid));
                Control::Command(Command::start(words, holder, launch::block_signals()?, enrol)?)
            }
            None => {
                diagnostics::write_in_background()?;
                Control::Signals(Signals::block()?)
            }
        };
        let reach = match settings.targets {
            Targets::Everything => Reach::Everything,
            Targets::Pids(_) if settings.follow => Reach::Descendants,
            // The hold knows a command's descendants.
            _ => Reach::NoOthers,
        };
        Ok(Self {
            settings,
            namespace,
            kernel,
            wake_ups,
            control,
            watch: Watch::new(reach, namespace),
            descendants: Descendants::new(census, follow),
            tracer,
            report,
            outlet: Outlet::new(destination),
            clock: Clock::new(settings.duration, output.interval),
            held: HashMap::new(),
            exit: None,
            interrupted_at: None,
            early_failures: Vec::new(),
            failure: None,
            has_warned_of_shortage: false,
        })
    }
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
