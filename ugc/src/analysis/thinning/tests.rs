//! Thins the corpus's recordings of real programs, and compares their summaries before and after.

use std::{fs, path::Path, time::Duration};

use flate2::read::GzDecoder;

use super::*;
use crate::{
    analysis::{
        By,
        summary::{Settings, Summaries},
    },
    output,
    record::{KindSummary, Summary},
    replay::{Recording, Source},
    runtime,
};

fn meanings() -> MeaningsByLanguage {
    runtime::ALL.iter().map(|it| (it.language(), it.meanings())).collect()
}

fn parsed(input: impl std::io::Read + Send + 'static) -> Vec<Record> {
    let (mut recording, mut all) = (Recording::new(input).unwrap(), Vec::new());
    while recording.advance().unwrap() {
        all.extend(recording.record().cloned());
    }
    all
}

fn corpus(part: &str) -> impl Iterator<Item = (String, Vec<Record>)> {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let cases = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus").join(part));
    let files = cases.flat_map(move |case| entries(&case));
    files.filter(|path| path.extension().is_some_and(|it| it == "gz")).map(|path| {
        (path.display().to_string(), parsed(GzDecoder::new(fs::File::open(path).unwrap())))
    })
}

/// Through JSON, as in a history.
fn thinned(records: Vec<Record>, period: Duration) -> Vec<Record> {
    let (mut thinner, mut text) =
        (Thinner::new(Grade { period, ..Grade::THINNEST }, &meanings()), Vec::new());
    let all =
        Vec::from_iter(records.into_iter().filter_map(|record| thinner.add(record)).flatten());
    all.iter().chain(&thinner.finish()).for_each(|record| output::json::line(record, &mut text));
    parsed(std::io::Cursor::new(text))
}

fn summaries(records: &[Record]) -> Vec<Summary> {
    let settings =
        Settings { by: By::Service, has_histogram: true, gathers: true, ..Settings::default() };
    let (mut summaries, mut directory) = (Summaries::new(settings), Directory::new(&meanings()));
    for record in records {
        directory.note(record);
        assert!(summaries.record(record, &directory).is_empty());
    }
    let mut all = summaries.finish().concat();
    all.sort_by_key(|summary| (summary.service.clone(), summary.language.clone()));
    all
}

/// What docs/history.md calls exact.
fn exact_figures(s: &Summary) -> String {
    let exact = |it: &KindSummary| {
        (it.name.clone(), it.count, it.total_ns, it.min_ns, it.max_ns, it.cpu_ns)
    };
    let kinds = Vec::from_iter(s.kinds.iter().chain(&s.stalls).map(exact));
    let times = [s.gc_ns, s.stopped_ns, s.thread_stalled_ns, s.lost_hits];
    let sums =
        [s.cpu_ns, s.collector_cpu_ns, s.collected_bytes, s.promoted_bytes, s.max_heap_bytes];
    let mut reasons =
        Vec::from_iter(s.reasons.iter().map(|it| (&it.reason, it.count, it.total_ns)));
    reasons.sort();
    format!("{kinds:?} {times:?} {sums:?} {reasons:?} {:?} {:?}", s.bottlenecks, s.histogram)
}

fn alarms(summary: &Summary) -> Vec<&str> {
    let mut names = Vec::from_iter(summary.findings.iter().filter(|it| it.alarm).map(|it| it.name));
    names.sort_unstable();
    names
}

#[test]
fn totals_stay_exact_and_alarms_stay_the_same() {
    let (mut faults, mut sizes) = (Vec::new(), [0; 2]);
    for (name, records) in corpus("recordings") {
        let (before, length) = (summaries(&records), records.len());
        // Twice, as the grades follow each other.
        let thin = thinned(thinned(records, Duration::from_secs(1)), Duration::from_secs(3));
        sizes = [sizes[0] + length, sizes[1] + thin.len()];
        let after = summaries(&thin);
        assert_eq!(before.len(), after.len(), "{name}");
        for (before, after) in before.iter().zip(&after) {
            let [figures, thin_figures] = [before, after].map(exact_figures);
            if figures != thin_figures {
                faults.push(format!("{name}:\n{figures}\n{thin_figures}"));
            }
            if alarms(before) != alarms(after) {
                faults.push(format!("{name}: {:?} became {:?}", alarms(before), alarms(after)));
            }
            for (before, after) in before.kinds.iter().zip(&after.kinds) {
                assert!(before.p99_ns.abs_diff(after.p99_ns) <= before.p99_ns / 7 + 500, "{name}");
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(sizes[1] < sizes[0] / 4, "{sizes:?}");
}

/// These recordings last about a minute, so two seconds are to them what five minutes are to hours.
#[test]
fn thinning_makes_no_leak_and_hides_no_death() {
    let is_leak = |name: &&str| name.ends_with("-growth");
    let is_death = |name: &&str| ["oom-killed", "heap-exhausted"].contains(name);
    let (mut faults, mut leaks) = (Vec::new(), [0; 2]);
    for (name, records) in corpus("memory") {
        let before = summaries(&records);
        for (before, after) in
            before.iter().zip(summaries(&thinned(records, Duration::from_secs(2))))
        {
            let [before, after] = [alarms(before), alarms(&after)];
            let [leaked, leaks_now] = [&before, &after].map(|names| names.iter().any(is_leak));
            let [died, dies_now] = [&before, &after].map(|names| names.iter().any(is_death));
            if died != dies_now || (leaks_now && !leaked && !died) {
                faults.push(format!("{name}: {before:?} became {after:?}"));
            }
            if leaked && !died {
                leaks = [leaks[0] + 1, leaks[1] + usize::from(leaks_now)];
                println!("{name}: {before:?} became {after:?}");
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(leaks[1], leaks[0]);
}

#[test]
fn pauses_that_overlap_count_once() {
    let pause = |tid, start_ns| {
        Record::Span(Span { tid, start_ns, duration_ns: 3000, pause: true, ..Span::default() })
    };
    let records =
        Vec::from_iter((1..1000).flat_map(|n| [pause(1, n * 10_000), pause(2, n * 10_000 + 1000)]));
    let thin = thinned(records, Duration::from_secs(1));
    assert!(thin.len() < 5, "{thin:?}");
    let [summary] = &summaries(&thin)[..] else { panic!("there is one process") };
    assert_eq!([summary.gc_ns, summary.stopped_ns], [999 * 4000; 2]);
}
