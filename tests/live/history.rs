//! `--history` beside a real flood, a kill and a full disk. What a history keeps when it is full is
//! tested by replays.

use std::{
    fs,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Child, Trace, attach, command, namespace::Namespace, program, rows, run, scratch, ugc,
    wait_until,
};

use crate::{PYTHON, python, tell};

const SECOND: u64 = 1_000_000_000;

fn flood() -> Child {
    Child::ready(&mut command!(PYTHON, program("flood.py")))
}

fn replay(history: &Path, options: &str) -> Trace {
    Child::spawn(ugc(&format!("--format json {options} --replay")).arg(history)).finish().into()
}

/// How many collections of the youngest generation and of the oldest a summary counts.
fn counts(summary: &Value) -> [u64; 2] {
    let kinds = summary["kinds"].as_array().unwrap();
    ["gen 0", "gen 2"].map(|name| {
        kinds
            .iter()
            .find(|kind| kind["name"] == name)
            .map_or(0, |kind| kind["count"].as_u64().unwrap())
    })
}

/// From the program's log: when each long collection ended, and how many short ones came before.
fn long_collections(log: &str) -> Vec<[u64; 2]> {
    let lines = log.lines().filter_map(|line| line.strip_prefix("long ")?.split_once(' '));
    lines.map(|(time, short)| [time, short].map(|it| it.parse().unwrap())).collect()
}

#[test]
fn a_flood_is_thinned_to_the_programs_own_count_whatever_the_rows_show() {
    let (dir, mut target) = (scratch(), flood());
    let tracer = attach(&target, &format!("--history {} -M 10000 -F none", dir.path().display()));
    target.send("go");
    (0..5).for_each(|_| drop(target.wait_for("long")));
    target.send("stop");
    let short: u64 = target.wait_for("stopped").split(' ').nth(1).unwrap().parse().unwrap();

    // ugc is still writing.
    let so_far = || counts(replay(dir.path(), "-S").only("summary"));
    wait_until("the history has them all", || (so_far()[0] >= short).then_some(()));
    let table = tracer.end_with(Signal::SIGTERM).succeeded();
    assert_eq!((rows(&table.stdout).len(), &*table.stderr), (0, ""));
    let long = long_collections(&target.finish().stdout).len() as u64;
    assert_eq!(so_far(), [short, long]);

    let all = replay(dir.path(), "");
    assert_eq!(all.pauses().iter().filter(|pause| pause["name"] == "gen 2").count() as u64, long);
    assert!((all.records.len() as u64) < short / 4, "{} records", all.records.len());
    assert!(all.pauses().iter().all(|pause| pause["bottleneck"].is_string()));
}

#[test]
fn a_kill_loses_at_most_the_last_second_and_a_restart_carries_on() {
    let (dir, mut target) = (scratch(), flood());
    let options = format!("--history {} -M 10000", dir.path().display());
    let tracer = attach(&target, &options);
    let second = Child::spawn(ugc(&options).arg(target.pid().to_string())).finish();
    second.assert_failed(1, &["another ugc keeps its history there"]);
    target.send("go");
    (0..6).for_each(|_| drop(target.wait_for("long")));
    let killed_at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    tracer.end_with(Signal::SIGKILL);
    let before = counts(replay(dir.path(), "-S").only("summary"));
    run(&mut command!("sh", "-c", "gzip --test \"$0\"/*", dir.path()));

    let tracer = attach(&target, &options);
    let has_more = || counts(replay(dir.path(), "-S --by service").only("summary"))[1] > before[1];
    wait_until("the history goes on", || has_more().then_some(()));
    tracer.end_with(Signal::SIGTERM).succeeded();
    let logged = long_collections(&target.finish().succeeded().stdout);
    let safe = Vec::from_iter(logged.iter().filter(|[time, _]| time + SECOND < killed_at));
    let [_, short] = safe.last().unwrap();
    assert!(before[0] >= *short && before[1] >= safe.len() as u64, "{before:?} of {safe:?}");

    let whole = replay(dir.path(), "-S --by service");
    assert_eq!(whole.only("summary")["processes"], 1);
    assert_eq!(whole.only("gap")["cause"], "not-recorded");
    assert!(whole.stderr.contains("the history has a gap"), "{}", whole.stderr);
}

#[test]
fn a_full_disk_stops_no_row_and_the_history_goes_on_when_there_is_room() {
    let (dir, namespace) = (scratch(), Namespace::create());
    let inside =
        |script: &str| run(&mut namespace.inside(&command!("sh", "-c", script, dir.path())));
    inside("mount -t tmpfs -o size=1m none \"$0\"");
    let history = dir.path().join("history");
    let mut target = Child::ready(&mut namespace.inside(&crate::obedient(PYTHON)));
    let mut tracer = namespace.ugc(&format!("-l python --history {}", history.display()));
    let replay = || -> Trace {
        Child::spawn(&mut namespace.inside(ugc("--format json --replay").arg(&history)))
            .finish()
            .into()
    };
    let count = |name: &str| replay().pauses().iter().filter(|pause| pause["name"] == name).count();
    let has_files = || !inside("ls \"$0\"/history").is_empty();

    tell(&mut target, "gc.collect(2)");
    wait_until("it is in the history", || (has_files() && count("gen 2") == 1).then_some(()));
    inside("cat /dev/zero >\"$0\"/filler 2>/dev/null; true");
    tell(&mut target, "for _ in range(1500): gc.collect(0)");
    tracer.wait_for_stderr("the history will have a gap, because ugc cannot write to it: No space");
    inside("gzip --test \"$0\"/history/* && rm \"$0\"/filler");
    wait_until("the history has a new file", || {
        (inside("ls \"$0\"/history").lines().count() > 1).then_some(())
    });
    tell(&mut target, "gc.collect(1)");
    wait_until("the history goes on", || (count("gen 1") == 1).then_some(()));

    let table = ugc_tests::namespace::interrupt(tracer).succeeded();
    assert_eq!(rows(&table.stdout).len(), 1502);
    assert!(count("gen 2") == 1 && count("gen 0") < 1500);
    assert_eq!(replay().only("gap")["cause"], "not-recorded");
}

#[test]
fn it_goes_on_after_its_files_were_deleted() {
    let (dir, mut target) = (scratch(), python());
    let tracer = attach(&target, &format!("--history {}", dir.path().display()));
    let file = || {
        let mut paths = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.find(|path| path.extension().is_some_and(|it| it == "gz"))
    };
    fs::remove_file(wait_until("there is a file", file)).unwrap();
    wait_until("there is another", file);
    tell(&mut target, "gc.collect()");
    tracer.end_with(Signal::SIGTERM).succeeded();
    assert_eq!(replay(dir.path(), "").pauses().len(), 1);
}

#[test]
fn another_user_can_neither_read_it_nor_be_told_that_it_is_empty() {
    let (dir, mut target) = (scratch(), python());
    let history = dir.path().join("history");
    let tracer = attach(&target, &format!("--history {}", history.display()));
    tell(&mut target, "gc.collect()");
    tracer.end_with(Signal::SIGTERM).succeeded();
    assert_eq!(replay(&history, "").pauses().len(), 1);
    for folder_mode in ["700", "755"] {
        run(&mut command!("chmod", folder_mode, &history));
        let mut nobody = ugc_tests::ugc_as_nobody(&dir, "-all");
        Child::spawn(nobody.arg("--replay").arg(&history)).finish().assert_failed(1, &["use sudo"]);
    }
    assert_eq!(fs::read_dir(history).unwrap().count(), 1);
}
