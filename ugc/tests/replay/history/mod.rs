//! `--history` and `--replay DIR`. A replay fills the history here, so hours take seconds.

mod host;
mod room;

use std::{fs, io::Read, os::unix::fs::PermissionsExt, path::PathBuf};

use flate2::read::MultiGzDecoder;
use serde_json::Value;
use tempfile::TempDir;

use self::host::{Host, at};
use crate::{
    Outcome, SECOND_RELEASE, command,
    recording::{MS, SECOND},
    replay, run, ugc,
};

struct History(TempDir);

impl History {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn folder(&self) -> PathBuf {
        self.0.path().join("history")
    }

    #[track_caller]
    fn add(self, options: &str, recording: &str) -> Self {
        let options = format!("--history {} -o /dev/null -S {options}", self.folder().display());
        let kept = replay(&options, recording);
        assert!(kept.status == 0 && !kept.stderr.contains("history"), "{}", kept.stderr);
        self
    }

    /// Without a hidden draft, which stays if ugc ends while it thins.
    fn files(&self) -> Vec<PathBuf> {
        let mut all =
            Vec::from_iter(fs::read_dir(self.folder()).unwrap().map(|it| it.unwrap().path()));
        all.retain(|path| path.extension() != Some("tmp".as_ref()));
        all.sort();
        all
    }

    fn replay(&self, options: &str) -> Outcome {
        ugc(&format!("--replay {} {options}", self.folder().display()), "")
    }

    #[track_caller]
    fn summary(&self, service: &str, options: &str) -> Value {
        let options = format!("-S --by service --format json --match {service} {options}");
        <[Value; 1]>::try_from(self.replay(&options).of_type("summary")).unwrap()[0].take()
    }
}

fn totals(summary: &Value) -> [u64; 2] {
    ["count", "total_ns"].map(|field| summary["all_pauses"][field].as_u64().unwrap())
}

/// A minute from `start` in which process 7 pauses each second. It ends as after a kill.
fn minute(start: u64, service: &'static str, start_ticks: u64) -> Host {
    let mut host = Host::traced_from(start);
    host.start(0, 7, service, start_ticks);
    (1..=60).for_each(|second| host.pause(second * SECOND - 100 * MS, 7, service, 20 * MS));
    host
}

#[test]
fn a_history_with_room_replays_as_its_recording_does() {
    let history = History::new().add("-M 1000 -F nothing", SECOND_RELEASE);
    for options in
        ["-T -x --why --stack --all-stops", "-T --format csv --concurrent", "-T -S --hist"]
    {
        let rows = history.replay(&format!("-q {options}"));
        assert_eq!(
            rows.stdout,
            replay(&format!("-q {options}"), SECOND_RELEASE).stdout,
            "{options}"
        );
        assert!(rows.stdout.lines().count() > 10);
    }
}

#[test]
fn only_its_owner_can_read_it_and_gzip_can() {
    let history = History::new().add("", &minute(0, "shop", 1).lines);
    let [file] = &history.files()[..] else { panic!("{:?}", history.files()) };
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&history.folder()), mode(file)], [0o700, 0o600]);
    let text = run(std::process::Command::new("gzip").arg("-dc").arg(file), "");
    assert_eq!(text.of_type("gc").len(), 60);
    assert_eq!(run(command("--format json --replay").arg(file), "").of_type("gc").len(), 60);
}

#[test]
fn a_restart_is_a_gap_and_a_pid_that_comes_again_is_another_process() {
    let runs = [
        minute(0, "shop", 1),
        minute(100, "shop", 1),
        minute(200, "cart", 2),
        minute(300, "shop", 3),
    ];
    let history = runs.iter().fold(History::new(), |history, host| history.add("", &host.lines));
    let shop = history.summary("shop", "");
    assert_eq!((totals(&shop), &shop["processes"]), ([180, 3600 * MS], &2.into()));
    assert_eq!(totals(&history.summary("cart", "")), [60, 1200 * MS]);
    assert!((shop["stopped_fraction"].as_f64().unwrap() - 0.02).abs() < 0.001, "{shop}");

    let across = history.replay(&format!("-S --by service --since {} --until {}", at(30), at(130)));
    let gap = "a gap of 40 s, from 2026-03-01T14:00:59.9Z to 2026-03-01T14:01:40.0Z";
    assert!(across.stderr.contains(gap) && across.stderr.lines().count() == 1, "{}", across.stderr);
    let said = [
        "(1 process), from 2026-03-01T14:00:30Z to 2026-03-01T14:02:10Z",
        "Not everything was seen",
    ];
    assert!(said.iter().all(|words| across.words().contains(words)), "{}", across.stdout);

    let within = history.replay(&format!("-q --since {} --until {}", at(110), at(120)));
    assert_eq!((within.stdout.lines().count(), &*within.stderr), (10, ""));
    assert!(
        within.stdout.starts_with("2026-03-01T14:01:50.880000Z 20000.00 "),
        "{}",
        within.stdout
    );
}

#[test]
fn a_period_that_the_history_lacks_is_never_a_quiet_one() {
    let history = History::new()
        .add("", &minute(1000, "shop", 1).lines)
        .add("", &minute(5000, "shop", 1).lines);
    for ([since, until], words) in [
        ([0, 1030], "the history begins only at 2026-03-01T14:16:40Z"),
        ([2000, 3000], "from 2026-03-01T14:17:39.9Z to 2026-03-01T15:23:20.0Z"),
        ([5030, 6000], "from 2026-03-01T15:24:19.9Z to 2026-03-01T15:40:00.0Z"),
        ([7000, 8000], "from 2026-03-01T15:24:19.9Z to 2026-03-01T16:13:20.0Z"),
    ] {
        let outcome = history.replay(&format!("-S --since {} --until {}", at(since), at(until)));
        assert!(outcome.status == 0 && outcome.stderr.contains(words), "{}", outcome.stderr);
        assert!(!outcome.stdout.contains("Nothing is wrong"), "{}", outcome.stdout);
    }
    history.replay("--since 9999-12-30T22:00:00Z").assert_refused("--since is after the end");
    history.replay(&format!("--until {}", at(10))).assert_refused("--until is before it starts");
}

#[test]
fn a_clock_that_was_set_back_between_two_runs_loses_neither() {
    let history =
        History::new().add("", &minute(1000, "shop", 1).lines).add("", &minute(0, "shop", 2).lines);
    let Outcome { stdout: rows, stderr, .. } = history.replay("-q");
    assert!(
        stderr.contains("goes back from 2026-03-01T14:17:39.9Z to 2026-03-01T14:00"),
        "{stderr}"
    );
    let times = Vec::from_iter(rows.lines().map(|row| &row[11..19]));
    assert_eq!((times.len(), times[0], times[60]), (120, "14:16:40", "14:00:00"));
    for since in [10, 1010] {
        let period = format!("-q --since {} --until {}", at(since), at(since + 10));
        assert_eq!(history.replay(&period).stdout.lines().count(), 10);
    }
}

#[test]
fn a_damaged_file_costs_only_its_own_end() {
    let history =
        History::new().add("", &minute(0, "shop", 1).lines).add("", &minute(100, "shop", 1).lines);
    let first = &history.files()[0];
    let bytes = fs::read(first).unwrap();
    fs::write(first, &bytes[..bytes.len() / 2]).unwrap();
    let mut left = Vec::new();
    MultiGzDecoder::new(&bytes[..bytes.len() / 2]).read_to_end(&mut left).unwrap_err();
    let left = String::from_utf8(left).unwrap();
    let whole_lines = left.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let count = whole_lines.filter(|line| line.contains(r#""gc""#)).count();

    let outcome = history.replay("--format json");
    assert!(count > 10 && outcome.of_type("gc").len() == count + 60);
    assert!(
        outcome.stderr.contains("is damaged") && outcome.stderr.contains("a gap"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn what_is_no_history_or_no_size_is_refused() {
    let history = History::new();
    fs::create_dir(history.folder()).unwrap();
    history.replay("").assert_refused("it holds no history");
    replay("--history /dev/null/x", SECOND_RELEASE)
        .assert_refused("a folder that ugc may write to");
    let folder = history.folder().display().to_string();
    for (options, words) in [
        (format!("--history {folder} --history-size 100K"), "at least 1M"),
        (format!("--history {folder} --history-size much"), "at least 1M"),
        (format!("--history {folder} --replay {folder}"), "give another folder"),
        ("--history-size 4M --replay -".into(), "--history <DIR>"),
    ] {
        let outcome = ugc(&options, "");
        assert!(outcome.status == 2 && outcome.stderr.contains(words), "{}", outcome.stderr);
    }
}

#[test]
fn requests_in_a_gap_are_left_out_and_thinned_pauses_clear_nobody() {
    let answer = |history: &History, seconds: std::ops::Range<u64>| {
        let slow = |second| if second % 10 == 0 { 500 } else { 1 };
        let log = seconds
            .map(|second| format!("{}.701,{}ms\n", crate::recording::EPOCH + second, slow(second)));
        let log = crate::saved(String::from_iter(log));
        let options = format!("--format json -M 100 --requests {}", log.path().display());
        history.replay(&options).of_type("requests").remove(0)
    };
    let says = |answer: &Value, words| answer["text"].as_str().unwrap().contains(words);
    let history =
        History::new().add("", &minute(0, "shop", 1).lines).add("", &minute(100, "shop", 1).lines);
    let across = answer(&history, 0..159);
    assert_eq!([&across["count"], &across["outside"]], [119, 40]);
    assert!(says(&across, "look elsewhere"), "{across}");

    let mut flood = Host::traced_from(0);
    flood.start(0, 7, "shop", 1);
    (1..60_000).for_each(|n| flood.short_pause(n * MS, 7, "shop"));
    let thinned = answer(&History::new().add("", &flood.lines), 0..59);
    assert!(says(&thinned, "The recording lacks some collections"), "{thinned}");
}
