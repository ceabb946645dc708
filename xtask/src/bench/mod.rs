//! Measures ugc beside BCC's `ugc`, libbpf-tools' `javagc` and bpftrace. What is compared takes
//! turns within one run, so that a slow minute of the machine slows all alike.

mod bare_probes;
mod command;
mod cost;
mod flood;
mod forks;
mod history;
mod idle_threads;
mod monitoring;
mod replay;
mod report;
mod run;
mod samples;
mod scale;
mod scan;
mod search;
mod setup;
mod slowdown;
mod soak;
mod stacks;
mod start;
mod switches;
mod target;
mod tracer;
mod traps;
mod why;
mod zgc;

use std::{
    env,
    num::{NonZeroU64, NonZeroUsize},
};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use xshell::Shell;

use self::{scan::OTHER_UGC, search::OTHER_NODE};
use crate::host;

#[derive(Args)]
pub struct Options {
    /// What to measure; without any, all but the soak
    measures: Vec<Measure>,

    /// Take each figure N times, and not its measure's usual number of times
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,

    /// Measure the slowdown only of this runtime, as its row names it; may be repeated
    #[arg(long, value_name = "NAME")]
    runtime: Vec<String>,

    /// Fill a history with only 1/N of a week, and give it 1/N of the size
    #[arg(long, value_name = "N", default_value = "1")]
    part: NonZeroU64,

    /// All is built, and this is root: measure
    #[arg(long, hide = true)]
    prepared: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// Time to attach, time to exit and peak memory
    Start,
    /// What searching a stripped file adds to the start
    Search,
    /// What one hit costs, by the instruction that is probed
    Traps,
    /// What tracing adds to one collection
    Cost,
    /// What tracing adds to an allocation-heavy program, in each runtime
    Slowdown,
    /// How much of that slowdown the traps cause by themselves
    SlowdownFloor,
    /// What tracing adds to a pause of ZGC
    Zgc,
    /// What tracing adds to a program that reads the size of its own heap
    Monitoring,
    /// What `ugc -- COMMAND` adds to programs without a runtime
    Command,
    /// What --why adds to one pause
    Why,
    /// What a summary adds to a program, without idle threads and with 5,000
    IdleThreads,
    /// What --stack adds to one collection
    Stacks,
    /// What a plain trace adds to a context switch
    Switches,
    /// Hundreds of processes at once, and thousands in turn
    Scale,
    /// What a large or churning pool costs ugc, and other programs' forks
    Forks,
    /// A quiet process beside some that collect nonstop
    Flood,
    /// A host whose processes have no runtime
    Scan,
    /// Time and memory to summarise a long recording
    Replay,
    /// How much a history holds, and how fast a period is found in it
    History,
    /// Size and memory over an hour of a daemon with a history.
    Soak,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let usual =
        Vec::from_iter(Measure::value_variants().iter().copied().filter(|it| *it != Measure::Soak));
    let measures = if options.measures.is_empty() { &usual } else { &options.measures };
    if options.prepared {
        return measures.iter().try_for_each(|measure| measure.take(options));
    }

    setup::prepare(shell, measures)?;
    let mut failed = Vec::new();
    for measure in measures {
        if measure.take_as_root(shell, options).is_err() {
            failed.push(measure.name());
        }
    }
    ensure!(failed.is_empty(), "could not measure all of: {}", failed.join(", "));
    Ok(())
}

impl Measure {
    fn name(self) -> String {
        self.to_possible_value().expect("no measure is skipped").get_name().to_owned()
    }

    fn take_as_root(self, shell: &Shell, options: &Options) -> Result<()> {
        let namespace: &[&str] = match self {
            Self::Scale | Self::Forks | Self::Scan | Self::Soak => {
                &["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
            }
            _ => &[],
        };
        let passed_on = |name| shell.var(name).map(|value| format!("{name}={value}"));
        host::as_root(shell, "env")
            // A job in the background ignores Ctrl-C, and the peers would then never end.
            .arg("--default-signal=INT")
            .arg(format!("PATH={}", shell.var("PATH")?))
            .arg(format!("CARGO_TARGET_DIR={}", host::target_dir().display()))
            .args([OTHER_NODE, OTHER_UGC].iter().flat_map(passed_on))
            .args(namespace)
            .arg(env::current_exe()?)
            .args(["bench", "--prepared", &self.name()])
            .args(options.rounds.map(|rounds| format!("--rounds={rounds}")))
            .arg(format!("--part={}", options.part))
            .args(options.runtime.iter().map(|name| format!("--runtime={name}")))
            .quiet()
            .run()?;
        Ok(())
    }

    fn take(self, options: &Options) -> Result<()> {
        let rounds_or = |default| options.rounds.map_or(default, NonZeroUsize::get);
        match self {
            Self::Start => start::measure(rounds_or(15)),
            Self::Search => search::measure(rounds_or(7)),
            Self::Traps => traps::measure(rounds_or(7)),
            Self::Cost => cost::measure(rounds_or(15)),
            Self::Slowdown => slowdown::measure(rounds_or(45), &options.runtime),
            Self::SlowdownFloor => slowdown::measure_floor(rounds_or(45), &options.runtime),
            Self::Zgc => zgc::measure(rounds_or(9)),
            Self::Monitoring => monitoring::measure(rounds_or(9)),
            Self::Command => command::measure(rounds_or(11)),
            Self::Why => why::measure(rounds_or(7)),
            Self::IdleThreads => idle_threads::measure(rounds_or(15)),
            Self::Stacks => stacks::measure(rounds_or(5)),
            Self::Switches => switches::measure(rounds_or(7)),
            Self::Scale => scale::measure(rounds_or(3)),
            Self::Forks => forks::measure(rounds_or(3)),
            Self::Flood => flood::measure(rounds_or(3)),
            Self::Scan => scan::measure(rounds_or(15)),
            Self::Replay => replay::measure(rounds_or(3)),
            Self::History => history::measure(rounds_or(5), options.part.get()),
            Self::Soak => soak::measure(),
        }
    }
}
