//! Whether the default history holds a week of 20 ordinary services, and how fast ten minutes are
//! found in it.
//!
//! The services are the corpus's healthy servers under load. Their recordings are repeated, with
//! figures that vary so that they compress no better than new ones, and a replay fills the history.

use std::{
    fs,
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use super::{report, samples::Samples, setup};
use crate::host;

const SECOND: u64 = 1_000_000_000;
/// Each case of the corpus, with the number of processes that its services get.
const SERVERS: [(&str, u64); 7] = [
    ("tomcat_marking", 1),
    ("django", 4),
    ("express", 1),
    ("puma", 4),
    ("caddy", 1),
    ("dotnet", 1),
    ("php", 4),
];
const SERVICES: usize = 20;
/// How long each recording lasts.
const ROUND_SECONDS: u64 = 6;
/// 2026-03-01T00:00:00Z
const EPOCH: u64 = 1_772_323_200;
const WEEK_SECONDS: u64 = 7 * 86_400;
const DEFAULT_MIB: u64 = 256;

/// A record, as the text around each of the numbers that change.
struct Template {
    end_ns: u64,
    pieces: Vec<(String, Figure)>,
    rest: String,
}

enum Figure {
    Time(u64),
    Measured(u64),
}

/// It takes a `part` of the week, and the same part of the size.
pub fn measure(rounds: usize, part: u64) -> Result<()> {
    let (shell, folder) = (Shell::new()?, TempDir::new_in(setup::built("."))?);
    let (seconds, size) = (WEEK_SECONDS / part, format!("{}K", DEFAULT_MIB * 1024 / part));
    let began = Instant::now();
    let records = fill(&shell, folder.path(), &size, seconds)?;
    let filled_in = began.elapsed().as_secs_f64();

    let (ugc, path) = (setup::ugc(), folder.path());
    let began = Instant::now();
    let whole = cmd!(shell, "{ugc} --replay {path} -S --by service --format json").output()?;
    let read_in = began.elapsed().as_secs_f64();
    let summaries = String::from_utf8(whole.stdout)?;
    let summaries = summaries.lines().filter(|line| line.starts_with(r#"{"type":"summary""#));
    let days =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["elapsed_ns"].as_f64()? / 86_400e9);
    let least_days = summaries.filter_map(days).reduce(f64::min).context("there is no summary")?;

    report::heading(
        &format!("A history of {size}, after {records} records of {SERVICES} services"),
        rounds,
    );
    report::table(&["Measured once", "Value"]);
    let sizes =
        Result::<Vec<u64>>::from_iter(fs::read_dir(path)?.map(|it| Ok(it?.metadata()?.len())))?;
    report::row(
        "Days recorded, and the fewest kept",
        &[format!("{:.2}, {least_days:.2}", seconds as f64 / 86_400.0)],
    );
    report::row(
        "Files, MiB",
        &[format!("{}, {:.1}", sizes.len(), sizes.iter().sum::<u64>() as f64 / 1048576.0)],
    );
    report::row(
        "Seconds to fill it, and to summarise all",
        &[format!("{filled_in:.0}, {read_in:.1}")],
    );

    report::table(&["Ten minutes", "`-S --by service` (s)", "`-M 1` (s)", "`--format html` (s)"]);
    let mut slowest = 0.0;
    for (name, ago) in [
        ("the last", 600),
        ("a sixth of the way back", seconds / 6),
        ("near the start", seconds - 900),
    ] {
        let [since, until] = [0, 600].map(|it| format!("@{}", EPOCH + seconds - ago + it));
        let mut cells = Vec::new();
        for options in
            ["-S --by service", "-M 1", "--format html"].map(|it| Vec::from_iter(it.split(' ')))
        {
            let time = |_| -> Result<f64> {
                let (began, options) = (Instant::now(), &options);
                let found = cmd!(
                    shell,
                    "{ugc} --replay {path} --since {since} --until {until} {options...}"
                )
                .output()?;
                ensure!(found.stdout.len() > 1000, "nothing was found from {since}");
                Ok(began.elapsed().as_secs_f64())
            };
            let times = Samples::of(Result::<Vec<f64>>::from_iter((0..rounds).map(time))?, |it| it);
            slowest = times.median().max(slowest);
            cells.push(times.with_spread(2));
        }
        report::row(name, &cells);
    }
    let lost_days = seconds as f64 / 86_400.0 - least_days;
    report::goals(&[("Ten minutes (s)", slowest, 1.0), ("Days lost", lost_days, 0.01)]);
    Ok(())
}

/// Returns the number of records.
fn fill(shell: &Shell, folder: &Path, size: &str, seconds: u64) -> Result<u64> {
    let mut ugc = Command::new(setup::ugc());
    ugc.args(["--replay", "-", "-qM", "1h", "--history-size", size, "--history"]).arg(folder);
    let mut ugc = ugc.stdin(Stdio::piped()).spawn()?;
    let mut lines = BufWriter::with_capacity(1 << 16, ugc.stdin.take().expect("stdin is piped"));
    writeln!(lines, r#"{{"type":"start","schema":1,"time":"2026-03-01T00:00:00Z","wide":true}}"#)?;

    let (mut round, mut pid) = (Vec::new(), 1000);
    for (service, (case, processes)) in SERVERS.iter().cycle().take(SERVICES).enumerate() {
        let file =
            host::workspace().join(format!("ugc/tests/corpus/recordings/{case}/healthy.jsonl.gz"));
        let recording = cmd!(shell, "zcat {file}").read()?;
        for _ in 0..*processes {
            pid += 137;
            let mut is_announced = false;
            for line in recording.lines() {
                let mut record: Value = serde_json::from_str(line)?;
                match record["type"].as_str().unwrap_or_default() {
                    "process" if !std::mem::replace(&mut is_announced, true) => {
                        (record["pid"], record["service"]) =
                            (pid.into(), format!("{case}-{service}").into());
                        writeln!(lines, "{record}")?;
                    }
                    "gc" | "cycle" | "stall" | "cpu" | "memory" => {
                        round.extend(Template::of(line, &record, pid))
                    }
                    _ => {}
                }
            }
        }
    }
    round.sort_by_key(|template| template.end_ns);

    let (rounds, mut random) = (seconds / ROUND_SECONDS, 1u64);
    for start_ns in (0..rounds).map(|it| it * ROUND_SECONDS * SECOND) {
        for template in &round {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            template.write(start_ns, random >> 44, &mut lines)?;
        }
    }
    drop(lines);
    ensure!(ugc.wait()?.success(), "the history could not be filled");
    Ok(rounds * round.len() as u64)
}

impl Template {
    /// `None` for a record from after the round.
    fn of(line: &str, record: &Value, pid: u64) -> Option<Self> {
        let number = |key: &str| record[key].as_u64();
        let end_ns =
            number("time_ns").or_else(|| Some(number("start_ns")? + number("duration_ns")?))?;
        let (mut pieces, mut text) = (Vec::new(), String::new());
        for field in line.split_inclusive([',', '}']) {
            let (key, value) = field.split_at(field.rfind(':').map_or(0, |colon| colon + 1));
            let (digits, end) = value.split_at(value.len() - 1);
            let has = |words: &[&str]| words.iter().any(|word| key.contains(word));
            text += key;
            let figure = match digits.parse::<u64>() {
                Ok(id) if has(&["\"pid", "\"tid"]) => {
                    text += &format!("{}{end}", id + pid - number("pid")?);
                    continue;
                }
                Ok(time) if has(&["start_ns", "time_ns"]) => Figure::Time(time),
                Ok(value)
                    if has(&[
                        "_ns",
                        "used",
                        "heap_",
                        "promoted",
                        "rss",
                        "anonymous",
                        "objects",
                    ]) =>
                {
                    Figure::Measured(value)
                }
                _ => {
                    text += value;
                    continue;
                }
            };
            pieces.push((std::mem::replace(&mut text, end.into()), figure));
        }
        (end_ns <= ROUND_SECONDS * SECOND).then_some(Self { end_ns, pieces, rest: text })
    }

    /// `random` has 20 bits. It moves the times by up to a millisecond, and the rest by a sixteenth.
    fn write(&self, start_ns: u64, random: u64, out: &mut impl Write) -> Result<()> {
        for (text, figure) in &self.pieces {
            let value = match *figure {
                Figure::Time(time) => start_ns + time + random,
                Figure::Measured(value) => value + ((value * random) >> 24),
            };
            write!(out, "{text}{value}")?;
        }
        Ok(writeln!(out, "{}", self.rest)?)
    }
}
