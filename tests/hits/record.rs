//! Makes a recording, by running a live test with `recording-ugc` in place of ugc.
//!
//! The live test starts the runtime, reads its log, and checks counts and facts. The judge notes
//! each list of durations that it is given, so nothing here knows any runtime.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use ugc::{
    binary::Binary,
    probe::{Span, Wants},
};
use ugc_tests::{
    Fields,
    judge::retrial,
    recorded_hit::RecordedHit,
    recorder::{self, Entry},
    scratch,
};

use crate::{
    recording::{Log, Logged, Recording, SpanId},
    replay::Replay,
};

const RECORDING_UGC: &str = env!("CARGO_BIN_EXE_recording-ugc");
const MAX_RUNS: usize = 10;

/// `cargo xtask update hits` asks for it.
pub fn is_asked_for() -> bool {
    env::var_os("UPDATE_EXPECT").is_some()
}

/// Saves the first run that passes its live test, and whose replay agrees with its log.
pub fn until_it_agrees(live_test: &str, binary: &Binary, wants: Wants) {
    for _ in 0..MAX_RUNS {
        match run_live(live_test).and_then(|entries| convert(entries, binary, wants)) {
            Ok(recording) => return recording.save(live_test),
            Err(objection) => println!("{live_test}: not kept: {objection}"),
        }
    }
    panic!("none of {MAX_RUNS} runs of {live_test} agreed with its log");
}

fn run_live(live_test: &str) -> Result<Vec<Entry>, String> {
    let dir = scratch();
    let file = dir.path().join("entries");
    // Only one of the suites has the test.
    for suite in ["live", "matrix"].map(executable_of) {
        let mut run = retrial::command(&suite, live_test, 1);
        run.env("UGC", RECORDING_UGC).env(recorder::FILE, &file);
        let output = run.output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stdout).into_owned());
        }
    }
    let entries = fs::read_to_string(file).expect("a live test has that name");
    Ok(entries.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

/// xtask leaves nextest's list of the suites beside the binaries.
fn executable_of(suite: &str) -> PathBuf {
    let list = fs::read(Path::new(RECORDING_UGC).with_file_name("binaries.json")).unwrap();
    let list: Value = serde_json::from_slice(&list).unwrap();
    list["rust-binaries"][format!("ugc-tests::{suite}")].text("binary-path").into()
}

/// A test may run ugc several times. This keeps the first trace whose durations it judged.
fn convert(entries: Vec<Entry>, binary: &Binary, wants: Wants) -> Result<Recording, String> {
    let (mut hits, mut judged) = (Vec::new(), Vec::new());
    let vtables = binary.symbols_with_prefix("_ZTV");
    for entry in entries {
        match entry {
            Entry::Start if judged.is_empty() => hits.clear(),
            Entry::Start => break,
            Entry::Hit(hit) => {
                let hit: RecordedHit = serde_json::from_value(hit).unwrap();
                hits.push(hit.with_vtable_named(&vtables));
            }
            Entry::Durations { label, traced, logged } => judged.push((label, traced, logged)),
        }
    }
    assert!(!judged.is_empty(), "the live test judges no durations");

    let replay = Replay::of(&hits, binary, wants);
    let mut durations = BTreeMap::new();
    for (label, traced, logged) in judged {
        let spans = identify(&traced, &replay);
        let spans = spans.ok_or_else(|| format!("{label}: the replay has other durations"))?;
        let logged = logged.into_iter().zip(spans);
        let logged = logged.map(|(nanoseconds, spans)| Logged { nanoseconds, spans });
        assert!(durations.insert(label, logged.collect()).is_none(), "a label is used twice");
    }
    let log = Log { counts: replay.counts(), durations };
    // The live test may have asked for samples.
    for hit in &mut hits {
        hit.sample_cost = None;
    }
    Replay::of(&hits, binary, wants).judge(&log)?;
    Ok(Recording { log, hits })
}

/// Which spans the live test took for each of the durations `traced`. They are known by their
/// nanoseconds: each is that of one span, or the sum of neighbours among spans of one sort.
fn identify(traced: &[u64], replay: &Replay) -> Option<Vec<Vec<SpanId>>> {
    let only = |is_of_sort: &dyn Fn(&Span) -> bool| -> Vec<(SpanId, u64)> {
        let spans = replay.spans.iter().filter(|(_, span)| is_of_sort(span));
        spans.map(|(id, span)| (id.clone(), span.duration_ns)).collect()
    };
    let mut sorts = vec![only(&Span::is_pause), only(&|span| !span.is_concurrent_work())];
    sorts.extend(replay.counts().keys().map(|name| only(&|span| span.name == *name)));
    sorts.iter().find_map(|sort| identify_among(traced, sort))
}

fn identify_among(traced: &[u64], spans: &[(SpanId, u64)]) -> Option<Vec<Vec<SpanId>>> {
    // Two spans can be equally long, so each search goes on from where the last one ended.
    let mut next = 0;
    let find = |&sum: &u64| {
        let mut starts = (next..spans.len()).chain(0..next);
        let (start, count) = starts.find_map(|at| Some((at, count_to(sum, &spans[at..])?)))?;
        next = start + count;
        Some(spans[start..next].iter().map(|(id, _)| id.clone()).collect())
    };
    traced.iter().map(find).collect()
}

/// How many of the first `spans` take exactly `sum` nanoseconds together.
fn count_to(mut sum: u64, spans: &[(SpanId, u64)]) -> Option<usize> {
    let mut count = 0;
    while sum > 0 {
        let (_, duration_ns) = spans.get(count)?;
        sum = sum.checked_sub(*duration_ns)?;
        count += 1;
    }
    Some(count)
}
