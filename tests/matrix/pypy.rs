//! PyPy, against `gc.hooks`.

use ugc_tests::{
    Child, build, cases, harm, modes,
    runtimes::pypy::{check, count, logged, pypy},
    ugc,
};

const DEBIAN: &str = "/usr/bin/pypy3";

cases! {
    debian_12 => check(DEBIAN.as_ref());
    debian_13 => check(&build("trixie/start/pypy"));
    conda => check(&build("pypy/bin/pypy3"));
    survives => harm::survives_attach_and_detach(pypy(DEBIAN.as_ref()).arg("forever"));
    every_output => modes::assert_each_shows_every_pause(&pypy(DEBIAN.as_ref()), |log| {
        count(&logged(log, "minor")) + count(&logged(log, "major"))
    });
}

#[test]
fn it_is_never_taken_for_cpython() {
    let target = Child::ready(&mut pypy(DEBIAN.as_ref()));
    let finished = Child::spawn(&mut ugc(&format!("-l python {}", target.pid()))).finish();
    finished.assert_failed(1, &["runs pypy, not python"]);
}

#[test]
fn as_a_command_it_is_traced_from_its_start() {
    let mut pypy = pypy(DEBIAN.as_ref());
    let (trace, log) = modes::trace_as_command(pypy.env("PYPYLOG", "gc-minor:-"), "");
    trace.assert_is_whole("pypy");
    let minors = trace.pauses().into_iter().filter(|pause| pause["kind"] == "minor");
    assert_eq!(minors.count(), log.stderr.matches("{gc-minor\n").count());
}
