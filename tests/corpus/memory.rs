//! Records programs that leak, warm up or stay healthy, and programs that leak until they die.
//! They mostly sleep, so the runs of one runtime go side by side.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use ugc_tests::{
    Cgroup, Child, attach, build, cases,
    keeper::{Keeper, Queue},
    status_of,
};

use crate::{case, memory_truth::MemoryTruth};

const MIB: u64 = 1 << 20;
const ALL_CLEAR: &str = "nothing-wrong";
const STALL: &str = r#"{"type":"stall""#;
const FAST: Queue = Queue::leaking(32, 2048);
const SLOW: Queue = Queue::leaking(32, 160);
/// It is full after 20 s.
const WARM_UP: Queue = Queue::leaking(8, 2048).up_to(48);
/// Each item lives for long enough to be promoted, and then dies.
const HEALTHY: Queue = Queue::leaking(32, 2048).up_to(32);
/// A limit in MiB, and a leak that reaches it within a minute or so.
const DEATHS: [(u64, Queue); 2] =
    [(192, Queue::leaking(16, 2048)), (384, Queue::leaking(16, 6144))];

enum Run {
    Verdict { queue: Queue, seconds: u64, finding: &'static str },
    HeapLimit(Queue),
    CgroupLimit(u64, Queue),
}

struct Runs(Vec<(String, Keeper, Run)>);

impl Runs {
    /// A fast leak, a slow one, a warm-up and a healthy twin.
    fn four(keeper: &Keeper, leak: &'static str) -> Self {
        Self(Vec::new())
            .and("fast", keeper, FAST, 50, leak)
            .and("slow", keeper, SLOW, 200, leak)
            .and("warm-up", keeper, WARM_UP, 90, ALL_CLEAR)
            .and("healthy", keeper, HEALTHY, 60, ALL_CLEAR)
    }

    fn and(
        mut self,
        name: &str,
        keeper: &Keeper,
        queue: Queue,
        seconds: u64,
        finding: &'static str,
    ) -> Self {
        self.0.push((name.into(), keeper.clone(), Run::Verdict { queue, seconds, finding }));
        self
    }

    /// `limited` makes a program whose heap has a limit of so many MiB.
    fn and_heap_limit(mut self, limited: impl Fn(u64) -> Keeper) -> Self {
        let run = |(mib, queue)| (format!("heap-{mib}"), limited(mib), Run::HeapLimit(queue));
        self.0.extend(DEATHS.map(run));
        self
    }

    fn and_cgroup_limit(mut self, keeper: &Keeper, place: &'static str) -> Self {
        let run = |(mib, queue): (u64, Queue)| {
            (format!("cgroup-{mib}"), keeper.clone(), Run::CgroupLimit(mib, queue.placed(place)))
        };
        self.0.extend(DEATHS.map(run));
        self
    }

    fn record(self, name: &str) {
        let folder = &case::empty_folder("memory", name);
        thread::scope(|scope| {
            for (name, keeper, run) in &self.0 {
                let record = move || {
                    let (recording, truth) = run.record(keeper);
                    case::save(&folder.join(name), &recording, &truth);
                };
                thread::Builder::new().name(name.clone()).spawn_scoped(scope, record).unwrap();
            }
        });
    }
}

impl Run {
    fn record(&self, keeper: &Keeper) -> (String, MemoryTruth) {
        match *self {
            Self::Verdict { queue, seconds, finding } => watch(keeper, queue, seconds, finding),
            Self::HeapLimit(queue) => until_death(keeper, queue, None),
            Self::CgroupLimit(mib, queue) => {
                until_death(keeper, queue, Some(&Cgroup::with_memory(mib * MIB)))
            }
        }
    }
}

fn watch(keeper: &Keeper, queue: Queue, seconds: u64, finding: &str) -> (String, MemoryTruth) {
    let (mut keeping, before) = keeper.start(queue, None);
    let tracer = attach(&keeping.child, &format!("--format json -d {seconds}"));
    sleep(Duration::from_secs(seconds));
    let (recording, after) = (tracer.finish().succeeded().stdout, keeping.measure());

    let added = (queue.kib_per_second << 10) * seconds;
    let kept = added.min((queue.most_mib - queue.first_mib) * MIB);
    let expected = if queue.place == "heap" { kept } else { 0 };
    let is_borne_out = after.abs_diff(before + expected) < (kept / 3).max(6 * MIB);
    assert!(is_borne_out, "its live heap went from {before} to {after}, not by {expected}");
    let bytes_per_second = (expected == added).then(|| (after - before) / seconds);
    let (finding, live_bytes) = (finding.into(), [before, after]);
    (recording, MemoryTruth::Verdict { finding, live_bytes, bytes_per_second })
}

fn until_death(keeper: &Keeper, queue: Queue, cgroup: Option<&Cgroup>) -> (String, MemoryTruth) {
    let (keeping, _) = keeper.start(queue, cgroup);
    let (tracer, start) = (attach(&keeping.child, "--format json"), Instant::now());
    wait_for_death(&keeping.child);
    let (seconds, log) = (start.elapsed().as_secs_f64(), keeping.child.finish());
    let said = (log.stdout + &log.stderr).to_lowercase();
    let (limit, cause, is_borne_out) = match cgroup {
        Some(cgroup) => ("cgroup", "oom-killed", cgroup.oom_kills() == 1),
        None => ("heap", "heap-exhausted", said.contains("memory")),
    };
    assert!(is_borne_out, "it was not {cause}: {said}");
    let truth = MemoryTruth::Death { limit: limit.into(), cause: cause.into(), seconds };
    // A runtime that thrashes can stall many thousand times, which says nothing of its memory.
    let recording = tracer.finish().succeeded().stdout;
    (recording.split_inclusive('\n').filter(|it| !it.starts_with(STALL)).collect(), truth)
}

/// This may take longer than other waits are allowed to.
fn wait_for_death(child: &Child) {
    while !status_of(child.pid(), "State").unwrap().starts_with('Z') {
        sleep(Duration::from_millis(20));
    }
}

fn java(collector: &str, flags: &str) -> Keeper {
    Keeper::java(build("java-25/bin/java"), &format!("-XX:+Use{collector}GC {flags}"))
}

fn java_runs(collector: &'static str) -> Runs {
    // With this, G1 marks before the slow leak is over.
    Runs::four(&java(collector, "-Xmx192m -XX:InitiatingHeapOccupancyPercent=25"), "heap-growth")
        .and_heap_limit(|mib| java(collector, &format!("-Xmx{mib}m")))
}

fn g1() -> Runs {
    let (small, roomy) = (java("G1", "-Xmx160m"), java("G1", "-Xms2g -Xmx2g -Xmn64m"));
    java_runs("G1")
        .and_cgroup_limit(&java("G1", "-Xmx1g"), "heap")
        .and("native", &small, Queue::leaking(0, 2048).placed("native"), 45, "native-growth")
        .and(
            "metaspace",
            &small,
            Queue::leaking(0, 2048).placed("metaspace"),
            60,
            "metaspace-growth",
        )
        // These two never mark, and so cannot be told apart.
        .and("unmarked-leak", &roomy, FAST, 45, "possible-leak")
        .and("unmarked-promotion", &roomy, HEALTHY, 45, "possible-leak")
        .and("touching", &java("G1", "-Xms2g -Xmx2g"), Queue::leaking(32, 0), 60, ALL_CLEAR)
}

fn go() -> Runs {
    let keeper = Keeper::go("1.26", "");
    Runs::four(&keeper, "heap-growth").and_cgroup_limit(&keeper, "heap").and(
        "native",
        &keeper,
        FAST.placed("native"),
        45,
        "native-growth",
    )
}

fn node() -> Runs {
    let node = |flags: &str| {
        Keeper::node(build("node-24/bin/node"), &format!("--min-semi-space-size=16 {flags}"))
    };
    Runs::four(&node("--max-old-space-size=256"), "heap-growth")
        .and_heap_limit(|mib| node(&format!("--max-old-space-size={mib}")))
        .and_cgroup_limit(&node("--max-old-space-size=1024"), "heap")
        .and(
            "buffers",
            &node(""),
            Queue::leaking(32, 4096).placed("buffers"),
            60,
            "external-growth",
        )
}

fn dotnet() -> Runs {
    let dotnet = |mib: u64| {
        let limit = format!("DOTNET_GCHeapHardLimit={:x}", mib * MIB);
        Keeper::dotnet(10, &format!("DOTNET_GCgen0size=1000000 {limit}"))
    };
    Runs::four(&dotnet(1024), "heap-growth")
        .and_heap_limit(dotnet)
        .and_cgroup_limit(&dotnet(1024), "heap")
        .and("native", &dotnet(1024), FAST.placed("native"), 45, "native-growth")
}

fn python() -> Runs {
    let keeper = Keeper::python(build("python-3.13/bin/python3"));
    Runs::four(&keeper, "resident-growth").and_cgroup_limit(&keeper, "heap").and(
        "mapped-file",
        &keeper,
        FAST.placed("mapped"),
        45,
        ALL_CLEAR,
    )
}

fn ruby() -> Runs {
    let keeper = Keeper::ruby(build("ruby-3.4/bin/ruby"));
    Runs::four(&keeper, "heap-growth").and_cgroup_limit(&keeper, "heap").and(
        "strings",
        &keeper,
        FAST.placed("strings"),
        45,
        "native-growth",
    )
}

fn php() -> Runs {
    let php =
        |limit: &str| Keeper::php(build("php-8.5/bin/php"), &format!("-dmemory_limit={limit}"));
    Runs::four(&php("-1"), "heap-growth")
        .and_heap_limit(|mib| php(&format!("{mib}M")))
        .and_cgroup_limit(&php("-1"), "heap")
}

cases! {
    of_dotnet => dotnet().record("dotnet");
    of_g1 => g1().record("g1");
    of_go => go().record("go");
    of_node => node().record("node");
    of_parallel => Runs(Vec::new()).and_heap_limit(|mib| java("Parallel", &format!("-Xmx{mib}m"))).record("parallel");
    of_php => php().record("php");
    of_python => python().record("python");
    of_ruby => ruby().record("ruby");
    of_shenandoah => java_runs("Shenandoah").record("shenandoah");
    of_zgc => java_runs("Z").and_cgroup_limit(&java("Z", "-Xmx64m -XX:MaxDirectMemorySize=1g"), "native").record("zgc");
}
