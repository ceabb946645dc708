//! What a full history keeps.

use std::{fs, os::unix::fs::symlink, thread};

use super::{History, Host, at, totals};
use crate::{
    command,
    recording::{MIB, MS, SECOND},
    run,
};

const HOUR: u64 = 3600;

impl History {
    /// As `du` counts, while files come and go.
    fn bytes(&self) -> u64 {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let sizes = entries.filter_map(|entry| Some(entry.metadata().ok()?.len()));
        sizes.map(|size| size.next_multiple_of(4096)).sum::<u64>() + 4096
    }

    /// Adds to a history of 1 MiB, and requires that it is never larger, and can always be replayed.
    fn fill(self, host: &Host) -> Self {
        thread::scope(|scope| {
            let options = format!(
                "--history-size 1M -S --by service --replay - --history {}",
                self.folder().display()
            );
            let adding = scope.spawn(move || run(&mut command(&options), &host.lines));
            let mut largest = 0;
            while !adding.is_finished() {
                largest = largest.max(self.bytes());
                if largest > MIB / 2 {
                    let meanwhile = self.replay("--format json --match quiet");
                    let starts =
                        meanwhile.of_type("gc").into_iter().map(|it| it["start_ns"].as_u64());
                    assert!(starts.is_sorted_by(|a, b| a < b), "a record came twice");
                    assert!(!meanwhile.stderr.contains("a gap"), "{}", meanwhile.stderr);
                }
            }
            let added = adding.join().unwrap();
            assert_eq!((added.status, &*added.stderr), (0, ""));
            assert!((MIB / 2..=MIB).contains(&largest.max(self.bytes())), "{largest}");
        });
        self
    }
}

/// Process 1 has a long pause each minute. `others` is called for each second.
fn beside_quiet(seconds: u64, mut others: impl FnMut(&mut Host, u64)) -> Host {
    let mut host = Host::traced_from(0);
    host.start(0, 1, "quiet", 1);
    host.start(0, 2, "flood", 1);
    for second in 0..seconds {
        if second % 60 == 30 {
            host.pause(second * SECOND, 1, "quiet", 200 * MS);
        }
        others(&mut host, second * SECOND);
    }
    host
}

fn flood(seconds: u64) -> Host {
    beside_quiet(seconds, |host, time| {
        let count = if time < 60 * SECOND { 500 } else { 20 };
        (1..=count).for_each(|n| host.short_pause(time + n * MS, 2, "flood"));
        if time.is_multiple_of(100 * SECOND) {
            host.pause(time + 900 * MS, 2, "flood", 60 * MS);
        }
    })
}

/// In the second from `time`, `count` processes come, pause and go.
fn churn(host: &mut Host, time: u64, count: u64) {
    for start in (0..count).map(|n| time + n * 100 * MS) {
        let (pid, ticks) = (1000 + (start / (100 * MS)) as u32, host.below(1 << 30));
        host.start(start, pid, "churn", ticks);
        host.short_pause(start + MS, pid, "churn");
        host.exit(start + 2 * MS, pid, "exited");
    }
}

#[test]
fn a_flood_becomes_exact_totals_and_pushes_nothing_out() {
    let host = flood(2 * HOUR);
    let history = History::new().fill(&host);
    for service in ["quiet", "flood"] {
        assert_eq!(totals(&history.summary(service, "")), host.totals(service, [0, 2 * HOUR]));
    }
    let long = history.replay("-q -M 50");
    assert_eq!((long.stdout.lines().count(), &*long.stderr), (120 + 72, ""));
    assert!(history.replay("-q").stderr.contains("thinned pauses or stalls of up to"));

    let widened = format!("--since {} --until {}", at(610), at(1190));
    assert_eq!(totals(&history.summary("flood", &widened)), host.totals("flood", [600, 1200]));
    assert!(history.replay(&widened).stderr.contains("--since has moved to 2026-03-01T14:10:00Z"));
    let fifths = history.replay("-S -i 5m --format json --match flood").of_type("summary");
    assert_eq!(totals(&fifths[3]), host.totals("flood", [900, 1200]));
    history.replay("-S -i 10").assert_refused("which -i would cut through");

    // Each file stands alone.
    let count = |file| {
        let summaries = run(command("-S --format json --match flood --replay").arg(file), "")
            .of_type("summary");
        summaries.iter().filter_map(|summary| summary["all_pauses"]["count"].as_u64()).sum::<u64>()
    };
    assert_eq!(history.files().iter().map(count).sum::<u64>(), host.pauses["flood"].len() as u64);

    let exported = history.replay("--format json").stdout;
    let cut = crate::replay(&format!("-S --match flood {widened}"), &exported);
    assert!(
        cut.words().contains("the period cuts through pauses that are thinned"),
        "{}",
        cut.stdout
    );
}

#[test]
fn a_service_that_cannot_be_thinned_loses_its_own_past_and_no_other() {
    let host = beside_quiet(2 * HOUR, |host, time| churn(host, time, 6));
    let history = History::new().fill(&host);
    assert_eq!(totals(&history.summary("quiet", "")), [120, 120 * 200 * MS]);
    assert_eq!(history.replay("-q --match quiet").stderr, "");

    let last = [2 * HOUR - 300, 2 * HOUR];
    let recent =
        history.summary("churn", &format!("--since {} --until {}", at(last[0]), at(last[1])));
    assert_eq!(totals(&recent), host.totals("churn", last));
    let old = history.replay(&format!("-S --match churn --until {}", at(600)));
    assert!(old.stderr.contains("churn took the most room"), "{}", old.stderr);
}

#[test]
fn only_its_own_files_are_deleted() {
    let history = History::new().add("", &super::minute(0, "old", 1).lines);
    let [own, folder] = [history.files()[0].clone(), history.folder()];
    let history = history.add("", &super::minute(36 * HOUR, "old", 2).lines);
    let like_own = |number: u32| folder.join(format!("ugc-{number:08}-20260301T140000Z.jsonl.gz"));
    let others = [
        folder.join("notes.txt"),
        own.with_extension("gz.bak"),
        like_own(0),
        like_own(3),
        like_own(4),
    ];
    fs::write(&others[0], "mine").unwrap();
    fs::copy(&own, &others[1]).unwrap();
    fs::copy(&own, &others[2]).unwrap();
    fs::write(&others[3], "no gzip").unwrap();
    symlink(&others[1], &others[4]).unwrap();
    let contents = || others.each_ref().map(|path| fs::read(path).unwrap());
    let before = contents();

    // Over a week later, with more long pauses than there is room for.
    let mut host = Host::traced_from(9 * 24 * HOUR);
    host.start(0, 1, "slow", 1);
    for n in 1..60_000 {
        let length = 50 * MS + host.below(10 * MS);
        host.pause(n * 100 * MS, 1, "slow", length);
    }
    let history = history.add("--history-size 1M", &host.lines);
    assert_eq!(contents(), before);
    assert!(!own.exists() && history.bytes() < MIB + 4 * 4096, "{:?}", history.files());
    assert_eq!(history.replay("-q -n 1").stderr.matches("was left out").count(), 3);
}

/// As if ugc had been killed between writing a thinner file and deleting what that was made from.
#[test]
fn a_file_that_is_also_in_a_thinner_one_counts_once() {
    let host = flood(HOUR / 2);
    let history = History::new().add("--history-size 2M", &host.lines);
    let before =
        Vec::from_iter(history.files().into_iter().map(|path| (fs::read(&path).unwrap(), path)));
    let mut more = Host::traced_from(HOUR);
    more.start(0, 3, "later", 1);
    (1..40_000).for_each(|n| more.short_pause(n * 50 * MS, 3, "later"));
    let history = history.add("--history-size 1M", &more.lines);

    let deleted = Vec::from_iter(before.iter().filter(|(_, path)| !path.exists()));
    assert!(!deleted.is_empty());
    deleted.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    assert_eq!(totals(&history.summary("flood", "")), host.totals("flood", [0, HOUR]));
}

#[test]
fn a_burst_that_is_larger_than_a_file_is_whole() {
    let (mut host, services) = (Host::traced_from(0), ["a", "b", "c", "d", "e"]);
    (1..).zip(services).for_each(|(pid, service)| host.start(0, pid, service, 1));
    for n in 1..2000 {
        (1..).zip(services).for_each(|(pid, it)| host.short_pause(SECOND + n * 1000, pid, it));
    }
    let history = History::new().add("--history-size 1M", &host.lines);
    let all = history.replay("--format json");
    let mut ends = Vec::from_iter(
        all.of_type("gc")
            .into_iter()
            .map(|it| it["start_ns"].as_u64().unwrap() + it["duration_ns"].as_u64().unwrap()),
    );
    let mut made = Vec::from_iter(host.pauses.values().flatten().map(|pause| pause[0]));
    [&mut ends, &mut made].into_iter().for_each(|times| times.sort_unstable());
    assert!(history.files().len() > 2 && ends == made && all.stderr.is_empty(), "{}", all.stderr);
}

#[test]
fn a_smaller_size_thins_what_is_there_even_if_one_file_is_larger() {
    let host = flood(HOUR);
    let history = History::new().add("", &host.lines);
    assert!(history.files().len() == 1 && history.bytes() > MIB, "{}", history.bytes());
    let history = history.add("--history-size 1M", &super::minute(2 * HOUR, "later", 1).lines);
    assert!(history.bytes() <= MIB);
    assert_eq!(totals(&history.summary("flood", "")), host.totals("flood", [0, HOUR]));
    assert_eq!(totals(&history.summary("later", ""))[0], 60);
}

/// Each file that the churn is taken out of still has the opening of every other service.
#[test]
fn what_a_churning_service_leaves_of_its_files_is_joined() {
    let others = 100..130;
    let host = beside_quiet(2 * HOUR, |host, time| {
        for pid in others.clone() {
            if time == 0 {
                host.start(0, pid, &format!("steady-{pid}"), 1);
            } else if time.is_multiple_of(10 * SECOND) {
                (0..2).for_each(|_| host.short_pause(time, pid, "steady"));
            }
        }
        churn(host, time + MS, 9);
    });
    let summaries =
        History::new().fill(&host).replay("-S --format json --match steady").of_type("summary");
    let counted: u64 = summaries.iter().map(|summary| totals(summary)[0]).sum();
    assert_eq!(counted, host.pauses["steady"].len() as u64);
}
