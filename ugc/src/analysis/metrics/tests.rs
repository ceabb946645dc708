use serde_json::{from_value, json};

use super::*;
use crate::record::{Class, Limit, Span};

const SECOND: u64 = 1_000_000_000;

fn process(pid: u32, service: &str) -> Record {
    let process = json!({"pid": pid, "comm": "a", "language": "b", "service": service});
    Record::Process(from_value(process).unwrap())
}

/// A process that pauses once, and exits.
fn short_life(pid: u32, service: &str, pause_ms: u64) -> [Record; 3] {
    let duration_ns = pause_ms * 1_000_000;
    let pause = Span { pid, language: "b".into(), pause: true, duration_ns, ..Span::default() };
    let exit = from_value(json!({"pid": pid})).unwrap();
    [process(pid, service), Record::Span(pause), Record::Exit(exit)]
}

fn totals(by: By, records: impl IntoIterator<Item = Record>) -> Totals {
    let (mut totals, directory) = (Totals::new(by), Directory::new(&[].into()));
    records.into_iter().for_each(|record| totals.record(&record, &directory));
    totals
}

/// Each service at `now_ns`, with its processes and its milliseconds stopped.
fn services(totals: &mut Totals, now_ns: u64) -> Vec<String> {
    totals.refresh(now_ns);
    let mut all = Vec::from_iter(totals.series().map(|(labels, series)| {
        let processes = series.running.as_ref().map_or(0, |running| running.processes);
        format!("{} {processes} {}", labels.last().unwrap().1, series.stopped_ns / 1_000_000)
    }));
    all.sort();
    all
}

#[test]
fn a_process_that_runs_another_program_leaves_the_series_of_the_first() {
    for by in [By::Process, By::Service] {
        let records = ["launcher", "shop", "shop"].map(|service| process(1, service));
        assert_eq!(services(&mut totals(by, records), 0), ["shop 1 0"]);
    }
}

#[test]
fn series_outlive_a_process_only_after_a_long_pause_and_only_for_a_while() {
    let lives = [short_life(1, "a", 50), short_life(2, "b", 500), short_life(3, "c", 500)];
    let mut totals = totals(By::Service, lives.into_iter().flatten().chain([process(4, "c")]));
    assert_eq!(services(&mut totals, LINGER_NS - 1), ["b 0 500", "c 1 500"]);
    assert_eq!(services(&mut totals, LINGER_NS), ["c 1 500"]);
    assert!(totals.reached.is_empty());
}

#[test]
fn series_that_must_go_early_are_reported() {
    let limit = Bound::ExitedSeries.limit();
    let lives = (0..=limit as u32).flat_map(|pid| short_life(pid, "a", 500));
    let mut totals = totals(By::Process, lives);
    assert_eq!(services(&mut totals, 0).len(), limit);
    assert_eq!(totals.reached, [Bound::ExitedSeries].into());
}

#[test]
fn a_long_stall_of_one_thread_is_no_long_pause() {
    let stalls = [SECOND / 5, 2 * SECOND].map(|duration_ns| {
        let stall = Span { class: Class::Stall, duration_ns, ..Span::default() };
        Record::Span(Span { language: "b".into(), ..stall })
    });
    let totals = totals(By::Process, [process(0, "a")].into_iter().chain(stalls));
    let (_, series) = totals.series().next().unwrap();
    assert_eq!([series.long_thread_stalls, series.long_pauses], [[2, 1], [0, 0]]);
}

#[test]
fn a_service_is_as_full_as_its_fullest_cgroup() {
    let memory = |(pid, rss_bytes, used_bytes)| {
        let memory = json!({
            "pid": pid, "time_ns": 0, "rss_bytes": rss_bytes,
            "limit": "cgroup", "limit_bytes": 1000, "limit_used_bytes": used_bytes,
        });
        [process(pid, "a"), Record::Memory(from_value(memory).unwrap())]
    };
    let records = [(1, 300, 400), (2, 100, 900)].into_iter().flat_map(memory);
    let mut totals = totals(By::Service, records);
    totals.refresh(0);
    let (_, series) = totals.series().next().unwrap();
    assert_eq!(series.running.as_ref().unwrap().fullness, Some((Limit::Cgroup, 0.9)));
}

fn pause(pid: u32, start_ns: u64, milliseconds: u64) -> Record {
    let pause = Span { pid, language: "b".into(), pause: true, gc: true, ..Span::default() };
    Record::Span(Span { start_ns, duration_ns: milliseconds * 1_000_000, ..pause })
}

/// Each process pauses four times a second, for its milliseconds.
fn run(totals: &mut Totals, seconds: std::ops::Range<u64>, milliseconds: &[u64]) {
    let directory = Directory::new(&[].into());
    for quarter in seconds.start * 4..seconds.end * 4 {
        for (pid, &milliseconds) in (0..).zip(milliseconds) {
            totals.record(&pause(pid, quarter * SECOND / 4, milliseconds), &directory);
        }
        totals.refresh((quarter + 1) * SECOND / 4);
    }
}

/// Each alarm, as its first label, its name, and whether it holds.
fn alarms(totals: &Totals) -> Vec<String> {
    let mut all = Vec::new();
    for (labels, series) in totals.series() {
        let alarms = series.alarms.iter();
        all.extend(
            alarms.map(|(name, until)| format!("{} {name} {}", labels[0].1, until.is_some())),
        );
    }
    all
}

#[test]
fn an_alarm_holds_for_one_sick_worker_until_a_minute_after_and_not_for_many_healthy_ones() {
    for (by, owner) in [(By::Process, "3"), (By::Service, "b")] {
        let mut totals = totals(by, (0..16).map(|pid| process(pid, "shop")));
        let (healthy, mut one_sick) = ([2; 16], [2; 16]);
        one_sick[3] = 40;
        run(&mut totals, 0..600, &healthy);
        assert_eq!(alarms(&totals), [""; 0]);
        run(&mut totals, 600..630, &one_sick);
        run(&mut totals, 630..690, &healthy);
        assert_eq!(alarms(&totals), [format!("{owner} much-time-stopped true")]);
        run(&mut totals, 690..691, &healthy);
        assert_eq!(alarms(&totals), [format!("{owner} much-time-stopped false")]);
    }
}

#[test]
fn an_exit_is_judged_at_once_but_not_by_a_scrap_of_time() {
    let alarms_of = |life: u64, cause: &str| {
        let mut totals = totals(By::Process, [process(0, "shop")]);
        totals.refresh((life - 1) * SECOND);
        let exit = json!({"pid": 0, "time_ns": life * SECOND, "cause": cause});
        for record in [pause(0, (life - 1) * SECOND, 150), Record::Exit(from_value(exit).unwrap())]
        {
            totals.record(&record, &Directory::new(&[].into()));
        }
        alarms(&totals)
    };
    assert_eq!(alarms_of(1, "exited"), ["0 much-time-stopped true"]);
    assert_eq!(alarms_of(31, "exited"), [""; 0]);
    assert_eq!(alarms_of(31, "oom-killed"), ["0 oom-killed true"]);
}
