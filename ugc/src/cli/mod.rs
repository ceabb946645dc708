//! The command line. [`Arguments`] is what was typed. This module checks it once, turns it into
//! each part's own settings, and runs those parts. No other module imports it.

mod arguments;
mod list;

use std::{ffi::OsString, io::IsTerminal, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, error::ErrorKind};

pub use self::arguments::Arguments;
use crate::{
    analysis::By,
    history::History,
    output::{self, Condition, Destination, Format, Origin, Rows},
    probe::Wants,
    replay::{self, Question},
    runtime::{
        self, Runtime,
        custom::{Custom, Labelled, syntax::Kind},
    },
    session::{self, Targets},
    sys::invoker::Invoker,
};

pub enum Action {
    Trace(session::Settings),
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
    /// Parses the command line, and exits with status 2 if it is wrong. Under a name such as
    /// `javagc`, ugc traces only that language.
    pub fn from_words(words: Vec<OsString>) -> Self {
        let program = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
        let implied = program.and_then(|name| runtime::by_language(name.strip_suffix("gc")?));
        Self::new(Arguments::parse_from(&words), implied).unwrap_or_else(|message| {
            Arguments::command().error(ErrorKind::ArgumentConflict, message).exit()
        })
    }

    fn new(arguments: Arguments, implied: Option<&'static dyn Runtime>) -> Result<Self, String> {
        check(&arguments)?;
        let custom =
            custom(&arguments)?.map(|custom| &*Box::leak(Box::new(custom)) as &dyn Runtime);
        let only = custom.or(arguments.language).or(implied);
        let runtimes = only.map_or_else(|| runtime::ALL.to_vec(), |only| vec![only]);
        let output = output_settings(&arguments);
        let replay = replay_settings(&arguments, only.map(Runtime::language));

        let Arguments { mut pids, command, pattern, follow, duration, verbose, .. } = arguments;
        pids.sort_unstable();
        pids.dedup();
        let is_whole_host = pids.is_empty() && command.is_empty() && !arguments.ebpf;
        let is_wide = follow || pids.len() > 1 || is_whole_host;
        let wants = wants(&output, is_wide);
        let action = match replay {
            Some(settings) => Action::Replay(settings),
            None if arguments.list => Action::List(list::Settings { pids, runtimes, pattern }),
            None if arguments.ebpf => {
                Action::ShowProgram(list::Settings { pids, runtimes, pattern }, wants)
            }
            None => Action::Trace(session::Settings {
                targets: match (is_whole_host, command.is_empty()) {
                    (true, _) => Targets::Everything,
                    (false, true) => Targets::Pids(pids),
                    (false, false) => Targets::Command(command),
                },
                runtimes,
                pattern,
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
            Action::Trace(settings) => session::run(settings, &self.output),
            Action::Replay(settings) => {
                let mut history = History::start(&self.output)?;
                let status = replay::run(settings, &self.output, &mut |record| {
                    if let Some(history) = &mut history {
                        history.record(record);
                    }
                });
                history.into_iter().for_each(History::finish);
                status
            }
            Action::List(settings) => list::runtimes(settings, &self.output),
            Action::ShowProgram(settings, wants) => list::program(settings, *wants, &self.output),
        }
    }
}

/// Refuses the combinations of options that clap's own rules cannot express.
fn check(arguments: &Arguments) -> Result<(), String> {
    if arguments.replay.len() > 1 {
        return Err("--replay takes one recording or history: replay them one by one".into());
    }
    if arguments.top && arguments.output.as_deref().is_some_and(Destination::is_the_screen) {
        return Err("with --top, rows on the screen would go over the view: give -o a file".into());
    }
    if arguments.top && !std::io::stdout().is_terminal() {
        return Err("--top needs a terminal: for a pipe or a file, use -S -i 1".into());
    }
    let asks_question = !arguments.compare.is_empty() || arguments.requests.is_some();
    if (asks_question || arguments.list) && !matches!(arguments.format, Format::Text | Format::Json)
    {
        return Err(
            "--list, --compare and --requests answer as text or JSON: use no other --format".into(),
        );
    }
    let inputs = arguments.replay.iter().chain(&arguments.compare).chain(&arguments.requests);
    if inputs.filter(|path| path.as_os_str() == "-").count() > 1 {
        return Err("only one input can be stdin: name a file for the other".into());
    }
    if arguments.format == Format::Html && arguments.interval.is_some() {
        return Err("a page of HTML covers the whole trace: leave -i out, and zoom in".into());
    }
    let [kept, read] = [arguments.history.as_ref(), arguments.replay.first()]
        .map(|path| path.and_then(|path| path.canonicalize().ok()));
    if kept.is_some() && kept == read {
        return Err(
            "--history would add to the history that is replayed: give another folder".into()
        );
    }
    let is_shown = arguments.output.is_none() && std::io::stdout().is_terminal();
    if arguments.format == Format::Html && is_shown {
        return Err("a page of HTML is for a browser: give -o a file".into());
    }
    Ok(())
}

/// `None` unless there is a recording to read.
fn replay_settings(
    arguments: &Arguments,
    language: Option<&'static str>,
) -> Option<replay::Settings> {
    let Arguments { pids, pattern, replay, compare, requests, .. } = arguments;
    let choice = replay::Choice { pids: pids.clone(), pattern: pattern.clone(), language };
    let bounds = replay::Bounds { since: arguments.since, until: arguments.until };
    let comparison = compare.get(1).cloned().map(Question::Compare);
    Some(replay::Settings {
        path: replay.first().or(compare.first())?.clone(),
        selection: replay::Selection { choice, bounds, duration: arguments.duration },
        question: comparison.or(requests.clone().map(Question::Requests)),
    })
}

fn output_settings(arguments: &Arguments) -> output::Settings {
    let is_page = arguments.format == Format::Html;
    output::Settings {
        origin: match arguments.replay.first().or(arguments.compare.first()) {
            Some(_) => Origin::Recording,
            None if arguments.command.is_empty() => Origin::Processes,
            None => Origin::Command,
        },
        recording: (arguments.replay.first().filter(|path| path.as_os_str() != "-"))
            .and_then(|path| path.canonicalize().ok()),
        format: arguments.format,
        file: arguments.output.clone(),
        owner: arguments.output.as_ref().and_then(|_| Invoker::from_sudo()),
        milliseconds: arguments.milliseconds,
        minimum: arguments.minimum,
        filter: arguments.filter.clone(),
        conditions: arguments.conditions.clone(),
        count: arguments.count,
        quiet: arguments.quiet,
        // Seconds since the start of a trace say nothing in a history of many.
        timestamps: arguments.timestamp || arguments.replay.iter().any(|path| path.is_dir()),
        details: arguments.details,
        why: arguments.why || arguments.conditions.iter().any(Condition::needs_why),
        stacks: arguments.stack || arguments.format == Format::Folded,
        explicit_only: arguments.explicit,
        rows: arguments.rows,
        concurrent: arguments.concurrent,
        stalls: arguments.stalls || arguments.all_stops,
        all_stops: arguments.all_stops,
        hide_rows: arguments.summary_only || is_page,
        summary: arguments.summary
            || arguments.summary_only
            || is_page
            || arguments.brief
            || arguments.hist
            || arguments.interval.is_some(),
        brief: arguments.brief,
        by: arguments.by.unwrap_or(if is_page { By::Service } else { By::Process }),
        histogram: arguments.hist,
        interval: arguments.interval,
        top: arguments.top,
        listen: arguments.listen,
        history: arguments.history.clone().map(|folder| (folder, arguments.history_size)),
        meanings: runtime::ALL.iter().map(|it| (it.language(), it.meanings())).collect(),
    }
}

/// The facts that the chosen output shows. No other fact gets a probe.
fn wants(output: &output::Settings, is_wide: bool) -> Wants {
    let facts = output.details
        || output.format != Format::Text
        || output.top
        || output.stacks
        || output.explicit_only
        || output.needs_evidence()
        || output.conditions.iter().any(Condition::needs_facts);
    let (rows, why) = (output.rows(is_wide), output.why || output.needs_evidence());
    Wants {
        facts,
        heap: facts || rows == Rows::Pause,
        pools: facts || rows == Rows::Pool || output.filter.is_some(),
        concurrent: output.concurrent,
        samples: why,
        why,
        all_stops: output.all_stops,
        stacks: output.stacks,
        explicit_only: output.explicit_only,
        only_listed: false,
    }
}

/// The collector that `--begin`, `--end` and `--phase` describe, if they are given.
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
        return Err("--begin names a USDT probe, which has no return: also give --end".into());
    }
    Ok((begin.is_some() || phase.is_some()).then(|| Custom { begin, end: end.clone(), phase }))
}
