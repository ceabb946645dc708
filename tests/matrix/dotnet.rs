//! .NET, against an `EventListener` and `GC.GetGCMemoryInfo`.

use std::{collections::HashMap, process::Command};

use serde_json::Value;
use ugc_tests::{
    Fields, Trace, assert_durations_agree, build, cases, command, durations, harm, modes,
    own_count, trace,
};

pub const SERVER: (&str, &str) = ("DOTNET_gcServer", "1");
pub const STANDALONE: (&str, &str) = ("DOTNET_GCName", "libclrgc.so");
const BLOCKING: (&str, &str) = ("DOTNET_gcConcurrent", "0");
/// By default the budget of generation 0 depends on the CPU's cache. It is in hexadecimal.
const BUDGET: (&str, &str) = ("DOTNET_GCgen0size", "800000");
/// The reasons that the program causes, by the numbers in `GCStart`.
const REASONS: [(u64, &str); 4] =
    [(0, "AllocSmall"), (1, "Induced"), (4, "AllocLarge"), (7, "InducedNotForced")];
const FOR_GC: [u64; 2] = [1, 6];

fn dotnet(release: u32, settings: &[(&str, &str)]) -> Command {
    running("Collect", release, settings)
}

pub fn running(program: &str, release: u32, settings: &[(&str, &str)]) -> Command {
    let host = build(&format!("dotnet-{release}/lib/dotnet/dotnet"));
    let mut dotnet = command!(host, build(&format!("dotnet-programs/{program}.dll")));
    dotnet.envs(settings.iter().copied().chain([BUDGET]));
    dotnet
        .env("DOTNET_EnableDiagnostics_IPC", "0")
        .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    dotnet
}

#[derive(Default)]
struct Log {
    stops: Vec<Stop>,
    /// By index: the generation, the reason, and the times of the start and the end.
    collections: HashMap<u64, [u64; 4]>,
    /// By index: whether it ran in the background, and its sizes.
    infos: HashMap<u64, (bool, [u64; 4])>,
}

#[derive(Default)]
struct Stop {
    purpose: u64,
    /// When it was asked for, when all threads had stopped, and when they ran again.
    times: Vec<u64>,
}

impl Log {
    fn parse(text: &str) -> Self {
        let mut log = Self::default();
        for (event, numbers) in text.lines().filter_map(|line| line.split_once(' ')) {
            let numbers = Vec::from_iter(numbers.split(' ').map(|n| n.parse::<u64>().unwrap()));
            let mut open = log.stops.iter_mut();
            match (event, &numbers[..]) {
                ("suspend", &[time, purpose]) => {
                    log.stops.push(Stop { purpose, times: vec![time] })
                }
                ("suspended", &[time]) => {
                    open.find(|it| it.times.len() == 1).unwrap().times.push(time)
                }
                ("restarted", &[time]) => {
                    open.find(|it| it.times.len() == 2).unwrap().times.push(time)
                }
                ("start", &[time, index, generation, reason]) => {
                    log.collections.insert(index, [generation, reason, time, 0]);
                }
                ("end", &[time, index]) => log.collections.get_mut(&index).unwrap()[3] = time,
                ("info", &[index, concurrent, before, after, promoted, committed]) => {
                    log.infos
                        .insert(index, (concurrent == 1, [before, after, promoted, committed]));
                }
                _ => panic!("{event} {numbers:?}"),
            }
        }
        log
    }

    fn pauses(&self) -> Vec<&Stop> {
        self.stops.iter().filter(|stop| FOR_GC.contains(&stop.purpose)).collect()
    }
}

/// Returns how many collections ran in the background.
fn check(release: u32, settings: &[(&str, &str)]) -> usize {
    let (trace, log) = trace(&mut dotnet(release, settings), "--concurrent");
    trace.assert_is_whole("dotnet");
    let version = trace.only("process").text("version");
    let folder = format!("dotnet-{release}/lib/dotnet/shared/Microsoft.NETCore.App/{version}");
    assert!(build(&folder).exists(), "{version}");

    let log = Log::parse(&log.stdout);
    check_stops(&trace, &log);
    check_collections(&trace, &log);
    trace.spans().len()
}

fn check_stops(trace: &Trace, log: &Log) {
    let (pauses, suspensions, logged) = (trace.pauses(), trace.stalls("safepoint"), log.pauses());
    let between = |from: usize| logged.iter().map(move |it| (it.times[2] - it.times[from]) as f64);
    assert_durations_agree("pauses", durations(&pauses), between(1));
    assert_eq!(suspensions.len(), pauses.len());
    let whole = durations(&suspensions).into_iter().zip(durations(&pauses)).map(|(a, b)| a + b);
    assert_durations_agree("with the time to suspend", whole, between(0));

    let stops = Vec::from_iter(suspensions.iter().zip(&pauses).flat_map(|(a, b)| [a, b]));
    let end = |stop: &Value| stop.number("start_ns") + stop.number("duration_ns");
    assert!(stops.windows(2).all(|pair| end(pair[0]) <= pair[1].number("start_ns")));
}

fn check_collections(trace: &Trace, log: &Log) {
    let mut collections = trace.of_type("gc");
    collections.retain(|record| record.get("heap_after_bytes").is_some());
    assert_eq!(collections.len(), log.collections.len());
    let mut compared = 0;
    for collection in &collections {
        let index = collection.number("cycle");
        let [generation, reason, ..] = log.collections[&index];
        let (_, reason) = REASONS.iter().find(|(number, _)| *number == reason).unwrap();
        assert_eq!(
            (collection.number("generation"), collection.text("reason")),
            (generation, *reason)
        );
        assert_eq!(collection["explicit"], reason.starts_with("Induced"));
        // The program may ask too late for a collection's record, or while that is being written.
        let Some(&(is_background, sizes)) = log.infos.get(&index) else { continue };
        let facts =
            ["heap_before_bytes", "heap_after_bytes", "promoted_bytes", "total_after_bytes"];
        assert_eq!(facts.map(|fact| collection.number(fact)), sizes, "{collection}");
        assert_eq!(collection["pause"], !is_background);
        compared += 1;
    }
    assert!(compared * 2 > collections.len(), "only {compared} have their sizes in the log");

    let spans = trace.spans();
    if !spans.is_empty() {
        let logged = spans.iter().map(|span| log.collections[&span.number("cycle")]);
        let logged = logged.map(|[.., start, end]| (end - start) as f64);
        assert_durations_agree("background", durations(&spans), logged);
    }
    for span in spans {
        let is_its =
            |it: &&Value| it["name"] == "background final marking" && it["cycle"] == span["cycle"];
        assert_eq!(trace.pauses().into_iter().filter(is_its).count(), 1, "{span}");
    }
}

fn check_background(release: u32, settings: &[(&str, &str)]) {
    assert!(check(release, settings) > 0, "no collection ran in the background");
}

/// The log gives the program's own call and `GC.AddMemoryPressure` the same reason.
fn check_pressure(release: u32, settings: &[(&str, &str)]) {
    const NOT_FORCED: u64 = 7;
    let (trace, log) = trace(dotnet(release, settings).arg("pressure"), "--concurrent");
    trace.assert_is_whole("dotnet");
    let mut logged = Vec::from_iter(Log::parse(&log.stdout).collections);
    logged.retain(|&(_, [generation, reason, ..])| (generation, reason) == (2, NOT_FORCED));
    logged.sort();
    let [(asked_for, _), (for_pressure, _)] = logged[..] else { panic!("{}", log.stdout) };
    for (index, is_explicit) in [(asked_for, true), (for_pressure, false)] {
        let mut rows = trace.of_type("gc");
        rows.retain(|row| row["cycle"] == index);
        assert!(
            !rows.is_empty() && rows.iter().all(|it| it["explicit"] == is_explicit),
            "{rows:?}"
        );
    }
}

cases! {
    v6_memory_pressure_is_not_explicit => check_pressure(6, &[]);
    v8_memory_pressure_is_not_explicit => check_pressure(8, &[BLOCKING]);
    v9_memory_pressure_is_not_explicit => check_pressure(9, &[SERVER]);
    v10_memory_pressure_is_not_explicit => check_pressure(10, &[STANDALONE]);
    v6 => check_background(6, &[]);
    v8 => check_background(8, &[]);
    v9 => check_background(9, &[]);
    v10 => check_background(10, &[]);
    v6_server => check_background(6, &[SERVER]);
    v8_server => check_background(8, &[SERVER]);
    v9_server => check_background(9, &[SERVER]);
    v10_server => check_background(10, &[SERVER]);
    v8_blocking => assert_eq!(check(8, &[BLOCKING]), 0);
    v8_standalone => check_background(8, &[STANDALONE]);
    v10_standalone => check_background(10, &[STANDALONE]);
    v10_standalone_server => check_background(10, &[STANDALONE, SERVER]);
    survives => harm::survives_attach_and_detach(dotnet(10, &[SERVER, STANDALONE]).arg("forever"));
    own_count => own_count::assert_rises_with_pauses(dotnet(10, &[BLOCKING]).arg("forever"), None);
    every_output => modes::assert_each_shows_every_pause(&dotnet(8, &[]), |log| {
        Log::parse(&log.stdout).pauses().len()
    });
}

#[test]
fn as_a_command_it_is_traced_from_its_first_collection() {
    for settings in [&[][..], &[STANDALONE]] {
        let (trace, _) = modes::trace_as_command(dotnet(10, settings).arg("suspend"), "");
        trace.assert_is_whole("dotnet");
        assert_eq!(trace.pauses()[0].number("cycle"), 1);
    }
}

#[test]
fn a_suspension_that_is_not_the_collectors_is_a_stop() {
    let (trace, log) = trace(dotnet(8, &[]).arg("suspend"), "--all-stops");
    let log = Log::parse(&log.stdout);
    assert_eq!(trace.pauses().len(), log.pauses().len());
    let (stops, others) = (trace.stalls("stop"), log.stops.len() - log.pauses().len());
    assert!(others > 0 && stops.len() == others, "{others} in the log, and {stops:?}");
    assert!(stops.iter().all(|stop| stop["gc"] == false));
}

/// After each young collection, the runtime goes back to the index of the background one.
#[test]
fn an_own_count_that_goes_back_is_no_shortfall() {
    let (trace, log) = trace(&mut running("Background", 10, &[]), "");
    let during = ugc_tests::matches(&log.stdout, r"during (\d+)");
    assert!(during.iter().any(|[count]| count.parse::<u64>().unwrap() > 3), "{during:?}");
    assert!(!trace.stderr.contains("missed"), "{}", trace.stderr);
}
