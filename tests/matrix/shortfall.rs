//! A real runtime with one probed function hidden. ugc must say what it misses.

use std::path::Path;

use ugc_tests::{
    Child, build, cases, command,
    own_count::assert_shortfall_is_reported,
    program, run,
    runtimes::{java::Jvm, node},
    substitute::{Substitute, file_in},
    ugc,
};

fn check_python(release: &str, collector: &str) {
    let script = "import gc, time; print('ready', flush=True); input()
while True:
    gc.collect(); time.sleep(0.01)
    print('count', sum(it['collections'] for it in gc.get_stats()), flush=True)";
    let python = build(&format!("python-{release}/bin/python3"));
    let hidden = Substitute::hiding(&python, &python, collector, "py_posix_spawn");
    assert_shortfall_is_reported(&mut command!(hidden.launcher(), "-c", script));
}

const START_PAUSE: &str = "_ZN2v88internal8GCTracer20StartObservablePauseENS_4base9TimeTicksE";

fn node_hiding(function: &str, decoy: &str) -> Substitute {
    let node = crate::node::executable(24);
    Substitute::hiding(&node, &file_in(&build("node-24/lib"), "libnode.so"), function, decoy)
}

cases! {
    python_3_13 => check_python("3.13", "gc_collect_main");
    python_3_15 => check_python("3.15", "gc_collect_main.lto_priv.0");
}

#[test]
fn node() {
    let script = "let count = 0;
        new PerformanceObserver(list => { count += list.getEntries().length; })
          .observe({ type: 'gc' });
        console.log('ready'); fs.readSync(0, Buffer.alloc(16));
        const log = () => setImmediate(() => setImmediate(() => console.log(`count ${count}`)));
        setInterval(() => { gc({ type: 'minor' }); log(); }, 20)";
    let decoy = "_ZN2v88internal4Heap23FatalProcessOutOfMemoryEPKc";
    let hidden = node_hiding(START_PAUSE, decoy);
    assert_shortfall_is_reported(&mut command!(hidden.launcher(), "--expose-gc", "-e", script));
}

#[test]
fn java() {
    let (java, library) = (build("java-25/bin/java"), file_in(&build("java-25"), "libjvm.so"));
    let decoy = "_ZN10HeapDumper4dumpEPKcP12outputStreamibj";
    let hidden = Substitute::hiding(&java, &library, "_ZN12VM_Operation8evaluateEv", decoy);
    assert_shortfall_is_reported(Jvm::new(&hidden.launcher(), "Serial", "Count", &[]).command());
}

/// Debian's has USDT probes, of which two trade their names here.
#[test]
fn ruby() {
    let script = "$stdout.sync = true; puts 'ready'; $stdin.gets
        loop { GC.start; puts \"count #{GC.count}\"; sleep 0.01 }";
    let library = file_in(Path::new("/usr/lib/x86_64-linux-gnu"), "libruby-3.1.so");
    let hidden = Substitute::altered(
        "/usr/bin/ruby".as_ref(),
        &library,
        "gc__mark__begin",
        "gc__mark__bEgin",
    )
    .and_altered("require__return", "gc__mark__begin");
    assert_shortfall_is_reported(&mut command!(hidden.launcher(), "--disable-gems", "-e", script));
}

/// Ruby's pauses can also be found by a flag that they set.
#[test]
fn a_pause_that_begins_outside_the_named_functions_is_found_all_the_same() {
    let library = file_in(&build("ruby-3.3/lib"), "libruby.so");
    let ruby = crate::ruby::executable("3.3");
    let hidden =
        Substitute::hiding(&ruby, &library, "gc_continue", "gc_verify_compaction_references");
    ugc_tests::runtimes::ruby::check("ruby 3.3", &mut command!(hidden.launcher()), "code");
}

#[test]
fn a_function_that_nothing_calls_is_not_claimed() {
    let step = "_ZN2v88internal18IncrementalMarking4StepENS_4base9TimeDeltaEmNS0_10StepOriginE";
    let hidden = node_hiding(step, "napi_is_date");
    let target =
        Child::ready(&mut command!(hidden.launcher(), "--expose-gc", program("collect.js")));
    let listed = run(ugc("--list").arg(target.pid().to_string()));
    let facts = listed.lines().find(|line| line.contains("facts")).unwrap();
    assert!(facts.contains("weak callback") && !facts.contains("marking steps"), "{listed}");
    assert!(listed.contains("no marking steps: nothing calls"), "{listed}");

    let (trace, _) = node::run(&hidden.launcher(), &[], &["nvp"], "--brief");
    assert!(trace.only("summary")["findings"].to_string().contains("no marking steps"));
}
