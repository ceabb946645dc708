//! Runs the real binary.

use std::process::Command;

use serde_json::Value;

use crate::{Child, Finished, guest};

/// ugc with `options`, which are split at spaces.
pub fn ugc(options: &str) -> Command {
    let mut command =
        Command::new(std::env::var_os("UGC").expect("run this with `cargo xtask test`"));
    // Under sudo, ugc would run its commands as the user, who cannot write root's scratch folders.
    command.args(options.split_whitespace()).env_remove("SUDO_UID");
    command
}

/// Starts a tracer, and waits until the probes are live.
pub(crate) fn start(ugc: &mut Command) -> Child {
    let mut tracer = Child::spawn(ugc);
    tracer.wait_for("");
    tracer
}

pub fn attach(target: &Child, options: &str) -> Child {
    start(ugc(options).arg(target.pid().to_string()))
}

/// Where a tracer with `--listen 0` serves its metrics.
pub fn address_of(tracer: &mut Child) -> String {
    tracer.wait_for_stderr("serving").split('/').nth(2).unwrap().to_owned()
}

/// Starts a program, attaches once it is ready, and lets it do its work. ugc's output comes first.
pub fn watch(program: &mut Command, options: &str) -> (Finished, Finished) {
    let mut target = Child::ready(program);
    let tracer = attach(&target, options);
    target.send("go");
    let log = target.finish().succeeded();
    (tracer.finish().succeeded(), log)
}

/// As [`watch`], in JSON.
pub fn trace(program: &mut Command, options: &str) -> (Trace, Finished) {
    let (traced, log) = watch(program, &format!("--format json {options}"));
    (traced.into(), log)
}

/// The rows of a table, split at white space.
pub fn rows(table: &str) -> Vec<Vec<&str>> {
    let is_row = |line: &&str| line.starts_with(|c: char| c.is_ascii_digit());
    table.lines().filter(is_row).map(|line| line.split_whitespace().collect()).collect()
}

fn is_notice(line: &str) -> bool {
    let of_stalls = ["--stalls shows each stall", " in total, and the worst ", ", and still is: "];
    of_stalls.iter().any(|words| line.contains(words))
        || (guest::is_emulated() && line.contains(" are slow to read: "))
}

/// The output of `--format json`.
#[derive(Debug)]
pub struct Trace {
    pub records: Vec<Value>,
    /// What stderr says of long stalls and pauses, which a busy machine may cause in any test.
    pub notices: Vec<String>,
    /// The rest of stderr.
    pub stderr: String,
}

impl From<Finished> for Trace {
    fn from(finished: Finished) -> Self {
        let Finished { stdout, stderr, .. } = finished.succeeded();
        Self::parse(&stdout, stderr)
    }
}

impl Trace {
    pub fn parse(lines: &str, stderr: String) -> Self {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        let (notices, rest): (Vec<&str>, _) =
            stderr.split_inclusive('\n').partition(|line| is_notice(line));
        let notices = notices.into_iter().map(|line| line.trim_end().to_owned()).collect();
        Self { records: lines.lines().map(parse).collect(), notices, stderr: rest.concat() }
    }

    pub fn of_type(&self, kind: &str) -> Vec<&Value> {
        self.records.iter().filter(|record| record["type"] == kind).collect()
    }

    #[track_caller]
    pub fn only(&self, kind: &str) -> &Value {
        let [record] = self.of_type(kind)[..] else {
            panic!("not one {kind} record: {:?}", self.of_type(kind))
        };
        record
    }

    /// The pauses of a trace that lost nothing.
    pub fn pauses(&self) -> Vec<&Value> {
        assert_eq!(self.of_type("lost"), [] as [&Value; 0]);
        self.of_type("gc").into_iter().filter(|record| record["pause"] == true).collect()
    }

    /// Requires that the process ran `language`, and that ugc warned of nothing.
    #[track_caller]
    pub fn assert_is_whole(&self, language: &str) {
        assert_eq!((&self.only("process")["language"], &*self.stderr), (&language.into(), ""));
    }

    /// The stalls called `name`.
    pub fn stalls(&self, name: &str) -> Vec<&Value> {
        self.of_type("stall").into_iter().filter(|record| record["name"] == name).collect()
    }

    /// The spans that are not pauses.
    pub fn spans(&self) -> Vec<&Value> {
        self.of_type("gc").into_iter().filter(|record| record["pause"] == false).collect()
    }
}
