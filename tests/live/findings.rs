//! Real programs that earn a finding, whose evidence is checked against their own logs.

use serde_json::Value;
use ugc_tests::{
    Child, Fields, Trace, attach, command, matches,
    runtimes::java::{Jvm, stalls},
    trace,
};

use crate::{PYTHON, command::record, python, stalls::java, tell};

fn finding<'a>(trace: &'a Trace, name: &str) -> Option<&'a str> {
    let findings = trace.only("summary")["findings"].as_array().unwrap();
    let is_named = |finding: &&Value| finding["name"] == name;
    findings.iter().find(is_named).map(|finding| finding.text("text"))
}

#[test]
fn a_jvms_live_heap_and_explicit_collections_are_those_of_its_log() {
    let mut jvm = Jvm::new(java(), "Serial", "Stall", &[]);
    let (trace, _) = trace(jvm.command().arg("alone"), "-S");
    let pauses = jvm.pauses();
    let explicit = Vec::from_iter(pauses.iter().filter(|pause| pause.title.contains("System.gc")));
    let evidence = format!("{} pauses with the reason System.gc()", explicit.len());
    assert!(finding(&trace, "explicit-gc").unwrap().contains(&evidence), "{trace:?}");
    for (field, logged) in [("live_first_bytes", explicit[0]), ("live_last_bytes", explicit[4])] {
        let bytes = trace.only("summary").number(field);
        assert_eq!(bytes / logged.unit * logged.unit, logged.heap.unwrap()[1], "{field}");
    }
}

#[test]
fn a_python_that_gives_no_reasons_is_blamed_only_for_costly_collections_that_it_asked_for() {
    let automatic = "gc.enable(); kept = [[] for _ in range(1_000_000)]";
    let asking = |condition| {
        format!("import time; any(gc.collect() < 0 for _ in iter(lambda: {condition}, False))")
    };
    let [costly, cheap] =
        ["time.process_time() < 0.5", "gc.get_stats()[2]['collections'] < 9"].map(asking);
    for (code, is_explicit) in [(&*costly, true), (&cheap, false), (automatic, false)] {
        let mut target = python();
        let tracer = attach(&target, "-S --format json");
        tell(&mut target, code);
        target.finish();
        let trace = Trace::from(tracer.finish());
        assert!(trace.only("summary")["kinds"].to_string().contains("gen 2"), "{trace:?}");
        assert_eq!(finding(&trace, "explicit-gc").is_some(), is_explicit, "{trace:?}");
    }
}

#[test]
fn threads_that_outrun_zgc_stall_for_memory() {
    let flags = ["-Xms64m", "-Xmx64m"];
    let run = stalls::run(java(), "Z", &flags, "-S", &["allocate 30000 3000000"]);
    let logged = stalls::logged_allocation_stalls(&run.jvm.log()).len();
    let text = finding(&run.trace, "memory-stalls").unwrap_or_else(|| panic!("{:?}", run.trace));
    assert!(text.contains(&format!(" {logged} allocation stalls")), "{logged}: {text}");
}

#[test]
fn a_plain_recording_has_zgcs_live_heap_and_gives_the_live_verdict() {
    let mut jvm = Jvm::new(java(), "Z", "Stops", &[]);
    let mut target = Child::ready(jvm.command());
    let [mut plain, mut live] =
        ["", "-s"].map(|it| attach(&target, &format!("--format json {it}")));
    tell(&mut target, "collect");
    for tracer in [&mut plain, &mut live] {
        tracer.wait_for(r#""type":"cycle""#);
    }
    target.finish();
    let [plain, live] = [plain, live].map(|tracer| Trace::from(tracer.finish()));
    assert!(plain.spans().is_empty(), "{plain:?}");
    let replayed = |trace: &Trace| Trace::parse(&trace.replay("-S --format json"), String::new());
    assert_eq!(replayed(&live).only("summary"), live.only("summary"));

    let [mebibytes] = matches(&jvm.log(), r"Garbage Collection .*->(\d+)M")[0]
        .map(|it| it.parse::<u64>().unwrap());
    let bytes = replayed(&plain).only("summary").number("live_first_bytes");
    assert!((bytes >> 20).abs_diff(mebibytes) <= 2, "{bytes}");
}

#[test]
fn a_child_that_is_not_traced_withholds_the_all_clear_however_late_it_comes() {
    let work = "import gc, os, time; [(gc.collect(0), time.sleep(0.002)) for _ in range(200)]";
    let child = format!("{work}; os.system('{PYTHON} -SIc 0')");
    for (options, code, verdict) in
        [("", work, "nothing-wrong"), ("", &child, "incomplete"), ("-f", &child, "nothing-wrong")]
    {
        let (trace, _) = record(&format!("-s {options}"), &command!(PYTHON, "-SIc", code));
        let replayed = Trace::parse(&trace.replay("-S --format json"), String::new());
        for trace in [&trace, &replayed] {
            let findings = &trace.of_type("summary").pop().unwrap()["findings"];
            let names = findings.as_array().unwrap().iter().map(|finding| finding.text("name"));
            assert_eq!(Vec::from_iter(names), [verdict], "{findings}");
        }
    }
}

#[test]
fn a_nursery_is_blamed_only_if_its_contents_survive() {
    let script = |slots: u32| {
        format!(
            "console.log('ready'); process.stdin.once('data', () => {{
               const kept = new Array({slots}).fill(null);
               for (let i = 0; i < 6e6; i++) kept[i % {slots}] = {{ i }};
               process.exit();
             }})"
        )
    };
    for (slots, survives) in [(1_000_000, true), (10, false)] {
        let mut node = command!(
            "node",
            "--max-semi-space-size=2",
            "--no-allocation-site-pretenuring",
            "-e",
            script(slots)
        );
        let (trace, _) = trace(&mut node, "-S");
        assert_eq!(finding(&trace, "promotion").is_some(), survives, "{trace:?}");
    }
}
