//! Java, against its GC log and its management beans.

mod cycles;
mod log;
pub mod stalls;
pub mod stripped;
mod young;

use std::{env, fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

pub use self::log::Logged;
use crate::{
    Fields, Trace, assert_durations_agree, command, program, run, scratch, substitute::Substitute,
    trace,
};

const UNLOCK_DIAGNOSTICS: &str = "-XX:+UnlockDiagnosticVMOptions";

pub struct Jvm {
    java: Command,
    dir: TempDir,
}

impl Jvm {
    /// A JVM that will run `class` with `collector`, and log its collections.
    pub fn new(java: &Path, collector: &str, class: &str, flags: &[&str]) -> Self {
        let dir = scratch();
        // `cargo xtask` compiles them ahead, and a plain `cargo test` does not.
        let classes = env::var_os("UGC_CLASSES").unwrap_or_else(|| {
            let mut javac = command!("javac", "-J-XX:TieredStopAtLevel=1", "--release", "8");
            run(javac.arg("-d").arg(dir.path()).arg(program(&format!("{class}.java"))));
            dir.path().into()
        });
        let log = dir.path().join("gc.log").display().to_string();
        let logging = if accepts(java, "-Xlog:disable") {
            vec![format!("-Xlog:gc,gc+phases,gc+heap,safepoint:file={log}:uptimenanos,level,tags")]
        } else {
            // Without details, CMS leaves out a pause's wait for a sweep. With them, G1 rounds
            // more.
            let details =
                format!("-XX:{}PrintGCDetails", if collector == "G1" { '-' } else { '+' });
            vec![format!("-Xloggc:{log}"), "-XX:-PrintGCTimeStamps".into(), details]
        };
        // ZGC needs more room to keep up.
        let heap = ["-Xms", "-Xmx"]
            .map(|flag| format!("{flag}{}m", if collector == "Z" { 256 } else { 96 }));
        let mut java =
            command!(java, "-XX:+UnlockExperimentalVMOptions", format!("-XX:+Use{collector}GC"));
        if collector == "ConcMarkSweep" {
            // The program waits for the first cycle, which must not wait for it to allocate.
            java.args(["-XX:CMSBootstrapOccupancy=10", "-XX:CMSMaxAbortablePrecleanTime=100"]);
        }
        if collector == "G1" {
            java.arg(format!("-Dg1Log={log}"));
        }
        java.args(logging)
            .args(heap)
            .args(flags)
            .arg("-cp")
            .arg(classes)
            .arg(Path::new(class).file_name().unwrap());
        Self { java, dir }
    }

    pub fn command(&mut self) -> &mut Command {
        &mut self.java
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("gc.log")).unwrap()
    }

    pub fn pauses(&self) -> Vec<Logged> {
        log::pauses(&self.log())
    }
}

fn accepts(java: &Path, flag: &str) -> bool {
    command!(java, UNLOCK_DIAGNOSTICS, flag, "-version").output().unwrap().status.success()
}

/// Flags that have the JVM verify things in those pauses that would be too short to judge.
pub fn lengthening_flags(java: &Path, collector: &str) -> Vec<&'static str> {
    const ONLY_FULL: &str = "-XX:VerifyGCType=full";
    let flags: &[&str] = match collector {
        // Its pauses can be as short as the probes around them. These checks visit every thread.
        // Only a ZGC with generations knows the second.
        "Z" => &[
            "-XX:+IgnoreUnrecognizedVMOptions",
            "-XX:+ZVerifyMarking",
            "-XX:+ZVerifyRemembered",
            "-DidleThreads=2000",
        ],
        "Shenandoah" => {
            &["-XX:+ShenandoahVerify", "-XX:ShenandoahVerifyLevel=2", "-DidleThreads=2000"]
        }
        // Java 11's log leaves out the time to set a full collection up and to tear it down.
        "G1" if accepts(java, ONLY_FULL) => {
            &["-XX:+VerifyBeforeGC", "-XX:+VerifyAfterGC", ONLY_FULL]
        }
        _ => &[],
    };
    [&[UNLOCK_DIAGNOSTICS], flags].concat()
}

/// Its USDT probes are a plain table's route. JSON takes its symbols instead, unless one is missing.
pub fn by_usdt(java: &Path, libjvm: &Path) -> Substitute {
    Substitute::altered(java, libjvm, "15notify_gc_beginEb", "15notify_gc_bEginEb")
}

pub fn check(label: &str, java: &Path, collector: &str, route: &str, options: &str) -> Trace {
    let label = format!("{label} {collector}");
    let mut jvm = Jvm::new(java, collector, "Collect", &lengthening_flags(java, collector));
    let (trace, output) = trace(jvm.command(), &format!("--concurrent {options}"));
    let traced = trace.pauses();
    assert_eq!((trace.only("process").text("route"), &*trace.stderr), (route, ""), "{label}");
    check_pauses(&label, &traced, &jvm);
    cycles::check(&label, collector, &trace.spans(), &jvm.log());
    if !["Z", "Shenandoah"].contains(&collector) {
        young::check(&label, collector, &trace, &jvm);
        check_pools(&label, &trace, &output.stdout);
    }
    trace
}

pub fn check_pauses(label: &str, traced: &[&Value], jvm: &Jvm) {
    let logged = check_durations(label, traced, jvm);
    traced.iter().zip(&logged).for_each(|(pause, logged)| check_facts(label, pause, logged));
    // A pause whose sizes were not understood has none, like those of which the log gives none.
    assert!(logged.iter().all(|logged| !logged.title.contains("->")), "{label}: {logged:?}");
}

pub fn check_durations(label: &str, traced: &[&Value], jvm: &Jvm) -> Vec<Logged> {
    let logged = jvm.pauses();
    let names: Vec<&str> = traced.iter().map(|pause| pause.text("name")).collect();
    assert_eq!(traced.len(), logged.len(), "{label}: {names:?}\n{}", jvm.log());
    assert_durations_agree(
        label,
        traced.iter().map(|p| p.number("duration_ns")),
        logged.iter().map(|l| l.nanoseconds),
    );
    logged
}

fn check_facts(label: &str, pause: &Value, logged: &Logged) {
    let title = &logged.title;
    let has = |words: &[&str]| words.iter().any(|word| title.contains(word));
    let is_step = has(&["Mark", "emark", "leanup", "Relocate", "Init", "Final", "Degenerated"])
        && !has(&["Young", "(young)"]);
    if is_step || label.contains("Shenandoah") {
        assert!(
            pause.get("kind").is_none() && pause.get("promoted_bytes").is_none(),
            "{label}: {title}: {pause}"
        );
    } else {
        assert_eq!(
            pause.text("kind"),
            if has(&["Full"]) { "major" } else { "minor" },
            "{label}: {title}"
        );
        assert!(
            title.contains(&format!("({})", pause.text("reason"))),
            "{label}: {title}: {pause}"
        );
        assert!(pause.get("heap_before_bytes").is_some(), "{label}: {pause}");
    }
    if let (Some(heap), Some(_)) = (logged.heap, pause.get("heap_before_bytes")) {
        let traced = ["heap_before_bytes", "heap_after_bytes"]
            .map(|field| pause.number(field) / logged.unit * logged.unit);
        assert_eq!(traced, heap, "{label}: {title}: {pause}");
    }
    if let (Some(heap), Some(young)) = (logged.heap, logged.young)
        && pause["kind"] == "minor"
        && !label.ends_with("ConcMarkSweep")
    {
        // Each of the four sizes is cut to a multiple of the unit.
        let old_growth = (heap[1] + young[0]).saturating_sub(heap[0] + young[1]);
        let error = pause.number("promoted_bytes").abs_diff(old_growth);
        assert!(error < 2 * logged.unit, "{label}: {logged:?}: {pause}");
    }
    assert!(
        !has(&["Mixed)", "(mixed)"]) || has(&["Prepare"]) || pause.get("promoted_bytes").is_none(),
        "{label}: {pause}"
    );
}

/// The beans keep each pool's usage after its last collection.
pub fn check_pools(label: &str, trace: &Trace, output: &str) {
    let full = trace.pauses().into_iter().rfind(|pause| pause["kind"] == "major");
    let full = full.expect("the program asks for full collections");
    assert!(output.contains("\npool "), "{label}: no pools in {output}");
    // CMS may go on to a cycle, which ends before the program asks a bean or after.
    let mut last = trace.spans();
    last.retain(|cycle| cycle.number("start_ns") > full.number("start_ns"));
    last.push(full);
    for line in output.lines().filter_map(|line| line.strip_prefix("pool ")) {
        let [name, used, max] = line.split(':').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let traced: Vec<(u64, i64)> = last
            .iter()
            .filter_map(|collection| collection["pools"].as_array())
            .flatten()
            .filter(|pool| pool["name"] == name)
            .map(|pool| (pool.number("used_after_bytes"), pool["max_bytes"].as_i64().unwrap_or(-1)))
            .collect();
        let reported = (used.parse().unwrap(), max.parse().unwrap());
        assert!(traced.contains(&reported), "{label}: {line}: {traced:?}");
    }
}
