//! The command line. [`Arguments`] is what was typed. This module checks it once, turns it into
//! each part's own settings, and runs those parts. No other module imports it.

mod arguments;

use std::{ffi::OsString, io::IsTerminal, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, error::ErrorKind};

pub use self::arguments::Arguments;
use crate::{
    invoker::Invoker,
    list,
    output::{self, Destination, Format, Origin, Rows},
    replay,
    runtime::{
        self, Runtime, Wants,
        custom::{Custom, Labelled, syntax::Kind},
    },
    trace::{self, Targets},
};

pub enum Action {
    Trace(trace::Settings),
    Replay(replay::Settings),
    List(list::Settings),
    ShowProgram(list::Settings, Wants),
}

pub struct Invocation {
    pub action: Action,
    pub output: output::Settings,
    pub verbose: bool,
}

impl Invocation {
    /// Exits with status 2 after a wrong call.
    pub fn from_words(words: Vec<OsString>) -> Self {
        let program = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
        let implied = program.and_then(|name| runtime::by_language(name.strip_suffix("gc")?));
        Self::new(Arguments::parse_from(&words), implied).unwrap_or_else(|message| {
            Arguments::command().error(ErrorKind::ArgumentConflict, message).exit()
        })
    }

    fn new(arguments: Arguments, implied: Option<&'static dyn Runtime>) -> Result<Self, String> {
        if arguments.replay.len() > 1 {
            return Err("--replay takes one recording: replay them one by one".into());
        }
        if arguments.top && arguments.output.as_deref().is_some_and(Destination::is_the_screen) {
            return Err(
                "with --top, rows there would be written over the view: give -o a file".into()
            );
        }
        if arguments.top && !std::io::stdout().is_terminal() {
            return Err("--top needs a terminal: for a pipe or a file, use -S -i 1".into());
        }
        let custom =
            custom(&arguments)?.map(|custom| &*Box::leak(Box::new(custom)) as &dyn Runtime);
        let only = custom.or(arguments.language).or(implied);
        let runtimes = only.map_or_else(|| runtime::ALL.to_vec(), |only| vec![only]);
        let output = output_settings(&arguments);

        let Arguments { mut pids, command, follow, duration, verbose, .. } = arguments;
        pids.sort_unstable();
        pids.dedup();
        let is_whole_host = pids.is_empty() && command.is_empty() && !arguments.ebpf;
        let is_wide = follow || pids.len() > 1 || is_whole_host;
        let wants = wants(&output, is_wide, arguments.why);
        let action = match arguments.replay.into_iter().next() {
            Some(path) => {
                let language = only.map(Runtime::language);
                Action::Replay(replay::Settings { path, language, duration })
            }
            None if arguments.list => Action::List(list::Settings { pids, runtimes }),
            None if arguments.ebpf => Action::ShowProgram(list::Settings { pids, runtimes }, wants),
            None => Action::Trace(trace::Settings {
                targets: match (is_whole_host, command.is_empty()) {
                    (true, _) => Targets::Everything,
                    (false, true) => Targets::Pids(pids),
                    (false, false) => Targets::Command(command),
                },
                runtimes,
                wants,
                follow,
                is_wide,
                duration,
                link_kind: arguments.attach,
                verbose,
            }),
        };
        Ok(Self { action, output, verbose })
    }

    pub fn run(&self) -> Result<ExitCode> {
        match &self.action {
            Action::Trace(settings) => trace::run(settings, &self.output),
            Action::Replay(settings) => replay::run(settings, &self.output),
            Action::List(settings) => list::runtimes(settings, &self.output),
            Action::ShowProgram(settings, wants) => list::program(settings, *wants, &self.output),
        }
    }
}

fn output_settings(arguments: &Arguments) -> output::Settings {
    output::Settings {
        origin: match arguments.replay.first() {
            Some(_) => Origin::Recording,
            None if arguments.command.is_empty() => Origin::Processes,
            None => Origin::Command,
        },
        format: arguments.format,
        file: arguments.output.clone(),
        owner: arguments.output.as_ref().and_then(|_| Invoker::from_sudo()),
        milliseconds: arguments.milliseconds,
        minimum: arguments.minimum,
        filter: arguments.filter.clone(),
        count: arguments.count,
        quiet: arguments.quiet,
        timestamps: arguments.timestamp,
        details: arguments.details,
        rows: arguments.rows,
        concurrent: arguments.concurrent,
        stalls: arguments.stalls || arguments.all_stops,
        all_stops: arguments.all_stops,
        hide_rows: arguments.summary_only,
        summary: arguments.summary
            || arguments.summary_only
            || arguments.hist
            || arguments.interval.is_some(),
        histogram: arguments.hist,
        interval: arguments.interval,
        top: arguments.top,
        listen: arguments.listen,
    }
}

/// The facts that the chosen output shows. No other fact gets a probe.
fn wants(output: &output::Settings, is_wide: bool, why: bool) -> Wants {
    let facts = output.details
        || output.format != Format::Text
        || output.summary
        || output.listen.is_some();
    let rows = output.rows(is_wide);
    Wants {
        facts,
        heap: facts || rows == Rows::Pause,
        pools: facts || rows == Rows::Pool || output.filter.is_some(),
        concurrent: output.concurrent,
        samples: why || output.summary,
        why,
        all_stops: output.all_stops,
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
    let is_usdt = |Labelled(point, _): &Labelled| matches!(point.kind, Kind::Usdt { .. });
    if end.is_none() && begin.as_ref().is_some_and(is_usdt) {
        return Err("a USDT probe does not return: say with --end where its span ends".into());
    }
    Ok((begin.is_some() || phase.is_some()).then(|| Custom { begin, end: end.clone(), phase }))
}
