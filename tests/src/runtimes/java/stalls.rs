//! Java's stalls, against its logs of safepoints, of allocation stalls and of GCLocker.

use std::{fs, path::Path};

use regex::Regex;
use serde_json::Value;

use super::Jvm;
use crate::{
    Child, Fields, Finished, Trace, assert_durations_agree, assert_sums_agree, guest, scratch, ugc,
};

/// A traced run of `Stops.java`, and what the JVM logged of it.
pub struct Run {
    pub label: String,
    pub trace: Trace,
    pub jvm: Jvm,
    pub stdout: String,
}

#[derive(Debug)]
pub struct LoggedStop {
    /// The operation's name, which Java 8 does not log.
    pub name: Option<String>,
    pub reaching_ns: f64,
    total_ns: f64,
}

/// Has ugc start the JVM, so that the trace and the log cover the same time. `orders` are lines for
/// `Stops.java`.
pub fn run(java: &Path, collector: &str, flags: &[&str], options: &str, orders: &[&str]) -> Run {
    let label = format!("{} {collector}", java.display());
    // Java 8 needs `PrintGCApplicationStoppedTime`. Later releases are told to ignore it.
    let logging = ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:+PrintGCApplicationStoppedTime"];
    let mut jvm = Jvm::new(java, collector, "Stops", &[&logging, flags].concat());
    let dir = scratch();
    let recording = dir.path().join("trace.jsonl");
    let mut ugc = ugc(&format!("--format json {options} -o {} --", recording.display()));
    let mut traced =
        Child::spawn(ugc.arg(jvm.command().get_program()).args(jvm.command().get_args()));
    traced.wait_for("ready");
    for order in orders {
        traced.send(order);
        traced.wait_for("done");
    }
    let Finished { stdout, stderr, .. } = traced.finish().succeeded();
    Run { label, trace: Trace::parse(&fs::read_to_string(recording).unwrap(), stderr), jvm, stdout }
}

/// Has the JVM stop for its collector and for other things, and checks each stop.
pub fn check_every_stop(java: &Path, collector: &str, flags: &[&str]) {
    let orders = ["allocate 20000 600000", "collect", "thread-dump", "histogram", "collect"];
    run(java, collector, flags, "--all-stops", &orders).check_stops();
}

pub fn logged_stops(log: &str) -> Vec<LoggedStop> {
    let in_one_line = concat!(
        r#"Safepoint "(?<name>\w+)", .*"#,
        r"Reaching safepoint: (?<reaching>\d+) ns.* Total: (?<total>\d+) ns",
    );
    let up_to_java_11 = concat!(
        r"(?s)(?:Entering safepoint region: (?<name>[\w ]+)\n.*?)?",
        r"Total time for which application threads were stopped: (?<total>[\d.]+) seconds, ",
        r"Stopping threads took: (?<reaching>[\d.]+) seconds",
    );
    let (pattern, unit) =
        if log.contains("Safepoint \"") { (in_one_line, 1.0) } else { (up_to_java_11, 1e9) };
    let stop = |found: regex::Captures| {
        let time = |name: &str| found[name].parse::<f64>().unwrap() * unit;
        let name = found.name("name").map(|name| name.as_str().to_owned());
        LoggedStop { name, reaching_ns: time("reaching"), total_ns: time("total") }
    };
    Regex::new(pattern).unwrap().captures_iter(log).map(stop).collect()
}

/// The nanoseconds of each of ZGC's allocation stalls.
pub fn logged_allocation_stalls(log: &str) -> Vec<f64> {
    let line = Regex::new(r"Allocation Stall \(.*\) ([\d.]+)ms").unwrap();
    line.captures_iter(log).map(|found| found[1].parse::<f64>().unwrap() * 1e6).collect()
}

fn end_ns(record: &Value) -> u64 {
    record.number("start_ns") + record.number("duration_ns")
}

pub fn total_ns(records: &[&Value]) -> u64 {
    records.iter().map(|record| record.number("duration_ns")).sum()
}

impl Run {
    /// The pauses and stalls of each stop of the world, none of which may overlap.
    pub fn stops(&self) -> Vec<Vec<&Value>> {
        assert_eq!(
            [self.trace.of_type("lost"), self.trace.stalls("partial")].concat(),
            [] as [&Value; 0]
        );
        let stops_all = |record: &&Value| record["pause"] == true || record["scope"] == "process";
        let records = self.trace.records.iter().filter(|record| record["type"] != "ongoing");
        let records: Vec<&Value> = records.filter(stops_all).collect();
        for [earlier, later] in records.array_windows() {
            assert!(end_ns(earlier) <= later.number("start_ns"), "{earlier} overlaps {later}");
        }
        let same_stop =
            |_: &&Value, later: &&Value| later["name"] != "safepoint" && later["name"] != "stop";
        records.chunk_by(same_stop).map(Vec::from).collect()
    }

    /// With `--all-stops` there is a stop for each in the log, and those of the collector add up to
    /// the same within 5%, or 50 µs a stop.
    pub fn check_stops(&self) {
        let (label, log) = (&self.label, self.jvm.log());
        let (traced, logged) = (self.stops(), logged_stops(&log));
        assert_eq!(traced.len(), logged.len(), "{label}: {traced:?}\n{log}");
        let both = traced.iter().zip(&logged);
        for (stop, logged) in both.clone() {
            let description = stop[0].text("description");
            let is_named = |name: &String| description.contains(name);
            assert!(logged.name.iter().all(is_named), "{label}: {description}: {logged:?}");
        }
        let (stops, logged): (Vec<_>, Vec<_>) =
            both.filter(|(stop, _)| stop[0]["name"] != "stop").unzip();
        assert!(stops.len() >= 3, "{label}: {log}");
        let totals: Vec<f64> = logged.iter().map(|stop| stop.total_ns).collect();
        let allowance =
            (totals.iter().sum::<f64>() * 0.05).max(50e3 * guest::slowdown() * stops.len() as f64);
        let traced: Vec<u64> = stops.iter().map(|stop| total_ns(stop)).collect();
        assert_sums_agree(&format!("{label}, stops"), &traced, &totals, allowance);
        let traced: Vec<u64> = stops.iter().map(|stop| total_ns(&stop[..1])).collect();
        let reaching: Vec<f64> = logged.iter().map(|stop| stop.reaching_ns).collect();
        assert_sums_agree(&format!("{label}, times to safepoint"), &traced, &reaching, allowance);
    }

    /// ZGC logs each allocation stall, and its length.
    pub fn check_allocation_stalls(&self) {
        let (traced, logged) =
            (self.trace.stalls("allocation"), logged_allocation_stalls(&self.jvm.log()));
        assert!(traced.iter().all(|stall| stall["scope"] == "thread" && stall["gc"] == true));
        let traced: Vec<u64> = traced.iter().map(|stall| stall.number("duration_ns")).collect();
        let (label, allowance) =
            (format!("{}, allocation stalls", self.label), logged.iter().sum::<f64>() * 0.05);
        assert_sums_agree(&label, &traced, &logged, allowance);
    }
}

/// ZGC, with a heap in which the program outruns it.
pub fn check_zgc(java: &Path, flags: &[&str]) -> Run {
    let flags = [&["-Xms64m", "-Xmx64m"], flags].concat();
    let run = run(java, "Z", &flags, "-s", &["allocate 30000 1000000"]);
    run.check_allocation_stalls();
    run
}

/// Without heuristics Shenandoah collects only when an allocation fails. It logs each failure, and
/// the thread waits for at least the pause that follows.
pub fn check_shenandoah(java: &Path) {
    let flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:ShenandoahGCMode=passive"];
    let Run { label, trace, jvm, .. } =
        run(java, "Shenandoah", &flags, "", &["allocate 30000 600000"]);
    let (stalls, log) = (trace.stalls("allocation"), jvm.log());
    assert!(!stalls.is_empty(), "{label}: {log}");
    assert_eq!(stalls.len(), log.matches("Failed to allocate").count(), "{label}: {log}");
    // One failure may lead to two pauses, where a full collection follows the degenerated one.
    for (stall, rest) in stalls.iter().zip(log.split("Failed to allocate").skip(1)) {
        let logged_ns = super::log::pauses(rest).first().expect(&log).nanoseconds;
        assert!(stall.number("duration_ns") as f64 >= logged_ns, "{label}: {stall}: {log}");
    }
}

/// A thread in `Deflater` makes GCLocker cancel collections, and the allocating thread wait.
pub fn check_gc_locker(java: &Path, collector: &str) {
    // Java 8 takes the last one. With fewer retries, the waiting thread may run out of memory.
    let flags = [
        "-Xlog:gc+jni=debug",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:GCLockerRetryAllocationCount=1000",
        "-XX:+PrintJNIGCStalls",
    ];
    let run = run(java, collector, &flags, "--all-stops", &["collect", "deflate", "collect"]);
    let (label, logs) = (&run.label, run.stdout.clone() + &run.jvm.log());
    let line = Regex::new("stalled by JNI critical section|Thread blocked to").unwrap();
    let stalls = run.trace.stalls("gc-locker");
    println!("{label}: {} stalls for GCLocker", stalls.len());
    assert!(!stalls.is_empty() && stalls.iter().all(|stall| stall["scope"] == "thread"), "{label}");
    assert_eq!(stalls.len(), line.find_iter(&logs).count(), "{label}: {logs}");
    assert_eq!(run.trace.pauses().len(), run.jvm.pauses().len(), "{label}: {logs}");
    run.check_stops();
}

/// Up to Java 21, Serial grows its heap after a full collection, and then touches each new page.
pub fn check_growth(java: &Path) {
    let flags = ["-Xms32m", "-Xmx600m", "-XX:+AlwaysPreTouch"];
    let run = run(java, "Serial", &flags, "", &["grow"]);
    // Java 11 logs a full collection inside the young one before it, and gives the growth to that.
    let mut logged = run.jvm.pauses().into_iter().map(|pause| pause.nanoseconds);
    let pauses = run.stops().into_iter().map(|mut stop| {
        stop.retain(|record| record["type"] == "gc");
        (total_ns(&stop), logged.by_ref().take(stop.len()).sum::<f64>())
    });
    let (traced, in_log): (Vec<_>, Vec<_>) = pauses.unzip();
    assert!(logged.next().is_none() && run.jvm.log().contains("Pause Full"), "{}", run.jvm.log());
    assert_durations_agree(&run.label, traced, in_log);
}

/// The log tells of each young collection that had no room for its survivors.
pub fn check_evacuation_failures(java: &Path, collector: &str) {
    let run =
        run(java, collector, &["-Xlog:gc+promotion"], "", &["allocate 1000 200000", "exhaust"]);
    let logs = run.stdout.clone() + &run.jvm.log();
    let line =
        r"GC\((\d+)\) (?:To-space exhausted|Promotion failed|Pause Young.*Evacuation Failure)";
    let logged = Regex::new(line).unwrap().find_iter(&logs).count();
    let mut young = run.trace.pauses();
    young.retain(|pause| pause["kind"] == "minor");
    let failed = young.iter().filter(|pause| pause["evacuation_failed"].as_bool().unwrap()).count();
    assert!(
        failed == logged && (1..young.len()).contains(&failed),
        "{}: {failed}: {logs}",
        run.label
    );
}
