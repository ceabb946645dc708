//! Judges durations on recorded hits, which takes no root and no second try.
//!
//! Each case names the live test from which it was recorded, and the file that its plan is made of.

mod record;
mod recording;
mod replay;

use ugc::{binary::Binary, probe::Wants};
use ugc_tests::{cases, planning};

use self::{recording::Recording, replay::Replay};

/// What `--format json --concurrent` asks for, as the live tests do, but for the samples.
fn with_facts() -> Wants {
    Wants { facts: true, heap: true, pools: true, concurrent: true, ..Wants::default() }
}

fn check(live_test: &str, file: &str) {
    let (recording, binary) = load(live_test, file);
    let unsampled = judge(&recording, &binary, with_facts());
    let sampled = judge(&recording, &binary, Wants { samples: true, why: true, ..with_facts() });
    sampled.assert_differs_only_by_sampling(&unsampled);
}

fn load(live_test: &str, file: &str) -> (Recording, Binary) {
    let binary = planning::open(&planning::only_match(file));
    if record::is_asked_for() {
        record::until_it_agrees(live_test, &binary, with_facts());
    }
    (Recording::load(live_test), binary)
}

fn judge(recording: &Recording, binary: &Binary, wants: Wants) -> Replay {
    let replay = Replay::of(&recording.hits, binary, wants);
    replay.judge(&recording.log).unwrap_or_else(|objection| panic!("{objection}\n{wants:?}"));
    replay
}

fn check_java(release: u32, collector: &str) {
    let folder = if release == 8 { "jre/lib/amd64" } else { "lib/jvm/lib" };
    let file = format!("java-{release}/{folder}/server/libjvm.so");
    check(&format!("java::v{release}_{collector}"), &file);
}

/// For samples this JVM is probed by its symbols, and so has other hits.
fn check_debians_java(collector: &str) {
    let file = "/usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so";
    let (recording, binary) = load(&format!("runtimes::java_{collector}"), file);
    judge(&recording, &binary, with_facts());
}

const CORECLR: &str = "dotnet-10/lib/dotnet/shared/Microsoft.NETCore.App/*/libcoreclr.so";

cases! {
    java_8_cms => check_java(8, "cms");
    java_8_g1 => check_java(8, "g1");
    java_17_serial_by_usdt => check_debians_java("serial");
    java_17_g1_by_usdt => check_debians_java("g1");
    java_17_z_by_usdt => check_debians_java("z");
    java_25_serial => check_java(25, "serial");
    java_25_parallel => check_java(25, "parallel");
    java_25_g1 => check_java(25, "g1");
    java_25_z => check_java(25, "z");
    java_25_shenandoah => check_java(25, "shenandoah");
    python_3_11_by_usdt => check("runtimes::python", "/usr/bin/python3.11");
    python_3_15 => check("python::v3_15", "python-3.15/bin/python3");
    ruby_3_1_by_usdt => check("runtimes::ruby", "/usr/lib/x86_64-linux-gnu/libruby-3.1.so.3.1");
    ruby_3_2_by_code => check("ruby::v3_2", "ruby-3.2/lib/libruby.so");
    ruby_4_0 => check("ruby::v4_0", "ruby-4.0/lib/libruby.so");
    node_18 => check("node::v18", "node-18/lib/libnode.so.*");
    node_26 => check("node::v26", "node-26/lib/libnode.so.*");
    // Any program of a release has the same runtime.
    go_1_17 => check("go::v1_17", "go-1.17/bin/go");
    go_1_26 => check("go::v1_26::plain", "go-1.26/bin/go");
    boehm => check("boehm::conda", "boehm/lib/libgc.so");
    bun => check("bun::v1_5", "bun-1.5/bin/bun");
    deno => check("deno::v2_9", "deno-2.9/deno");
    dotnet => check("dotnet::v10", CORECLR);
    dotnet_server => check("dotnet::v10_server", CORECLR);
    ghc => check("ghc::static_shellcheck", "shellcheck/bin/shellcheck");
    php => check("php::v8_5", "php-8.5/bin/php");
    pypy => check("pypy::conda", "pypy/lib/libpypy3.9-c.so");
    racket => check("debian_13::racket", "trixie/usr/bin/racket");
    spidermonkey => check("debian_13::gjs", "trixie/usr/lib/x86_64-linux-gnu/libmozjs-*.so.0");
}
