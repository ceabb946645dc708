//! Real programs that earn a finding, whose evidence is checked against their own logs.

use serde_json::Value;
use ugc_tests::{
    Child, Fields, Trace, attach, command,
    runtimes::java::{Jvm, stalls},
    trace,
};

use crate::{python, stalls::java, tell};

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
fn a_python_that_gives_no_reasons_is_blamed_only_for_collections_that_it_asked_for() {
    let automatic = "gc.enable(); kept = [[] for _ in range(1_000_000)]";
    for (code, is_explicit) in [("for _ in range(20): gc.collect()", true), (automatic, false)] {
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
fn resident_memory_stands_in_for_zgcs_heap_unless_its_cycles_are_shown() {
    for (options, awaited, field) in
        [("", "memory", "rss_first_bytes"), ("--concurrent", "heap_after_bytes", "live_last_bytes")]
    {
        let mut jvm = Jvm::new(java(), "Z", "Stops", &[]);
        let mut target = Child::ready(jvm.command());
        let mut tracer = attach(&target, &format!("-s --format json {options}"));
        tell(&mut target, "collect");
        tracer.wait_for(awaited);
        target.finish();
        assert!(Trace::from(tracer.finish()).only("summary").number(field) > 0);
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
