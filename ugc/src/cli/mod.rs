//! The command line. [`Arguments`] is what was typed; [`Config`] is what it means, checked once.

mod arguments;

use std::{
    ffi::OsString,
    io::IsTerminal,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{CommandFactory, Parser, error::ErrorKind};

pub use self::arguments::{Arguments, Format, Rows};
use crate::{
    bpf::Way,
    runtime::{
        self, Runtime, Wants,
        custom::{Custom, Labelled},
    },
};

pub enum Action {
    Trace(Targets),
    Replay(PathBuf),
    List(Vec<u32>),
    ShowProgram(Vec<u32>),
}

pub enum Targets {
    Pids(Vec<u32>),
    Everything,
    Command(Vec<OsString>),
}

pub struct Config {
    pub action: Action,
    /// The runtimes to look for.
    pub runtimes: Vec<&'static dyn Runtime>,
    pub follow: bool,
    pub duration: Option<Duration>,
    pub why: bool,
    pub way: Option<Way>,
    pub verbose: bool,
    pub view: View,
}

/// What to make of the records.
#[derive(Clone, Default)]
pub struct View {
    pub format: Format,
    pub output: Option<PathBuf>,
    pub milliseconds: bool,
    pub minimum: Duration,
    pub filter: Option<String>,
    pub count: Option<u64>,
    pub quiet: bool,
    pub timestamps: bool,
    pub details: bool,
    pub rows: Option<Rows>,
    pub concurrent: bool,
    pub hide_rows: bool,
    pub summary: bool,
    pub histogram: bool,
    pub interval: Option<Duration>,
    pub top: bool,
    pub listen: Option<SocketAddr>,
}

impl Config {
    /// Exits with status 2 after a wrong call.
    pub fn from_words(words: Vec<OsString>) -> Self {
        let program = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
        let implied = program.and_then(|name| runtime::by_language(name.strip_suffix("gc")?));
        Self::new(Arguments::parse_from(&words), implied).unwrap_or_else(|message| {
            Arguments::command().error(ErrorKind::ArgumentConflict, message).exit()
        })
    }

    fn new(arguments: Arguments, implied: Option<&'static dyn Runtime>) -> Result<Self, String> {
        if arguments.top && !std::io::stdout().is_terminal() {
            return Err("--top needs a terminal: for a pipe or a file, use -S -i 1".into());
        }
        let custom =
            custom(&arguments)?.map(|custom| &*Box::leak(Box::new(custom)) as &dyn Runtime);
        let Arguments { mut pids, command, .. } = arguments;
        pids.sort_unstable();
        pids.dedup();
        let action = match arguments.replay {
            Some(path) => Action::Replay(path),
            None if arguments.list => Action::List(pids),
            None if arguments.ebpf => Action::ShowProgram(pids),
            None if !command.is_empty() => Action::Trace(Targets::Command(command)),
            None if pids.is_empty() => Action::Trace(Targets::Everything),
            None => Action::Trace(Targets::Pids(pids)),
        };
        let view = View {
            format: arguments.format,
            output: arguments.output,
            milliseconds: arguments.milliseconds,
            minimum: arguments.minimum.unwrap_or_default(),
            filter: arguments.filter,
            count: arguments.count,
            quiet: arguments.quiet,
            timestamps: arguments.timestamp,
            details: arguments.details,
            rows: arguments.rows,
            concurrent: arguments.concurrent,
            hide_rows: arguments.summary_only,
            summary: arguments.summary
                || arguments.summary_only
                || arguments.hist
                || arguments.interval.is_some(),
            histogram: arguments.hist,
            interval: arguments.interval,
            top: arguments.top,
            listen: arguments.listen,
        };
        Ok(Self {
            action,
            runtimes: custom
                .or(arguments.language)
                .or(implied)
                .map_or_else(|| runtime::ALL.to_vec(), |only| vec![only]),
            follow: arguments.follow,
            duration: arguments.duration,
            why: arguments.why,
            way: arguments.attach,
            verbose: arguments.verbose,
            view,
        })
    }

    /// Whether rows may come from more than one process.
    pub fn is_wide(&self) -> bool {
        match &self.action {
            Action::Trace(Targets::Pids(pids)) | Action::ShowProgram(pids) => {
                self.follow || pids.len() > 1
            }
            Action::Trace(Targets::Command(_)) => self.follow,
            _ => true,
        }
    }

    pub fn wants(&self) -> Wants {
        let view = &self.view;
        let facts =
            view.details || view.format != Format::Text || view.summary || view.listen.is_some();
        let rows = view.rows(self.is_wide());
        Wants {
            facts,
            heap: facts || rows == Rows::Pause,
            pools: facts || rows == Rows::Pool || view.filter.is_some(),
            concurrent: view.concurrent,
            samples: self.why || view.summary,
            why: self.why,
        }
    }
}

fn custom(
    Arguments { begin, end, phase, label, .. }: &Arguments,
) -> Result<Option<Custom>, String> {
    let mut labels = label.clone();
    let phase = phase.clone().map(|point| Labelled(point, labels.pop()));
    let begin = begin.clone().map(|point| Labelled(point, labels.pop()));
    if !labels.is_empty() {
        return Err("each --label needs a --begin or a --phase to name".into());
    }
    if end.is_none() && begin.as_ref().is_some_and(|Labelled(point, _)| point.provider.is_some()) {
        return Err("a USDT probe does not return: say with --end where its span ends".into());
    }
    Ok((begin.is_some() || phase.is_some()).then(|| Custom { begin, end: end.clone(), phase }))
}

impl View {
    pub fn rows(&self, is_wide: bool) -> Rows {
        let is_classic = self.format == Format::Text && !is_wide;
        self.rows.unwrap_or(if is_classic { Rows::Pool } else { Rows::Pause })
    }
}
