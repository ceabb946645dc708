use std::path::Path;

use ugc_tests::{
    Child, Fields, Trace, attach, build, cases, command, compile, program,
    runtimes::python,
    scratch,
    substitute::{Substitute, file_in},
    trace,
    unended::{self, Hold},
};

/// conda-forge links the interpreter statically.
fn check(release: &str) {
    let python = build(&format!("python-{release}/bin/python3"));
    check_with_and_without_symbols(&format!("python {release} static"), &python, &python);
}

/// Up to 3.14, it ships a shared library too.
fn check_static_and_shared(release: &str) {
    check(release);
    let (dir, home) = (scratch(), build(&format!("python-{release}")));
    let library = file_in(&home.join("lib"), "libpython3.*.so.1.0");
    let embedder = compile(&dir, "launcher.c", &[&format!("-DLIBRARY={library:?}")]);
    check_with_and_without_symbols(&format!("python {release} shared"), &embedder, &library);
}

/// Its program is linked to that library.
fn check_official() {
    let library = build("python-lto/lib/libpython3.13.so.1.0");
    check_with_and_without_symbols("python with LTO", &build("python-lto/bin/python3"), &library);
}

fn check_with_and_without_symbols(label: &str, python: &Path, file: &Path) {
    let at_home = |program: &Path| {
        let home = file.ancestors().nth(2).unwrap();
        let mut command = command!(program);
        command.env("PYTHONHOME", home);
        command
    };
    python::check(label, &mut at_home(python), "symbols", "");
    let stripped = Substitute::stripped(python, file);
    python::check(&format!("{label}, stripped"), &mut at_home(&stripped.launcher()), "code", "");
    let start = |program: &Path| {
        let mut command = at_home(program);
        command.arg(ugc_tests::program("obey.py"));
        command
    };
    stripped.assert_probed_as_by_symbols(start, &[]);
}

/// A collection is major if it frees garbage of the oldest generation, whatever it was asked for.
fn check_reach(release: &str, expected: &str) {
    let python = build(&format!("python-{release}/bin/python3"));
    let mut target = Child::ready(&mut command!(python, program("obey.py")));
    target.send("old = []; old.append(old); gc.collect(); del old");
    target.wait_for("done");
    let tracer = attach(&target, "--format json");
    target.send("print('major' if gc.collect(0) else 'minor')");
    assert_eq!(target.wait_for("or"), expected);
    target.finish().succeeded();

    let trace = Trace::from(tracer.finish());
    let pause = trace.only("gc");
    assert_eq!((pause.text("kind"), pause.number("generation")), (expected, 0));
}

fn check_unended(release: &str) {
    let python = build(&format!("python-{release}/bin/python3"));
    unended::check(&mut command!(python, program("finalizer.py")), Hold::ByItself, "symbols", "");
}

fn check_flag(release: &str) {
    let python = build(&format!("python-{release}/bin/python3"));
    unended::check_flag(&mut command!(python, program("finalizer.py")));
}

/// Python gives the reason `manual` to the program's two calls, and to one of its own at shutdown.
fn check_shutdown(release: &str) {
    let script = "import gc; print('ready', flush=True); input(); gc.collect(1); \
                  last = type('Last', (), {'__del__': lambda _, collect=gc.collect: collect(0)})(); \
                  import sys; sys.last = last; del last";
    let python = build(&format!("python-{release}/bin/python3"));
    let (trace, _) = trace(&mut command!(python, "-c", script), "");
    let manual = trace.pauses().into_iter().filter(|pause| pause["reason"] == "manual");
    let found = manual.map(|pause| (pause.number("generation"), pause["explicit"].as_bool()));
    assert_eq!(Vec::from_iter(found), [(1, Some(true)), (2, Some(false)), (0, Some(true))]);
}

cases! {
    v3_13_shutdown_is_not_explicit => check_shutdown("3.13");
    v3_14_shutdown_is_not_explicit => check_shutdown("3.14");
    v3_14_free_threaded_shutdown_is_not_explicit => check_shutdown("3.14t");
    v3_15_shutdown_is_not_explicit => check_shutdown("3.15");
    v3_10_flag => check_flag("3.10");
    v3_11_flag => check_flag("3.11");
    v3_12_flag => check_flag("3.12");
    v3_13_flag => check_flag("3.13");
    v3_14_free_threaded_flag => check_flag("3.14t");
    v3_9_unended => check_unended("3.9");
    v3_14_unended => check_unended("3.14");
    v3_14_free_threaded_unended => check_unended("3.14t");
    v3_13_has_minor_collections => check_reach("3.13", "minor");
    v3_13_free_threaded_has_none => check_reach("3.13t", "major");
    v3_14_free_threaded_has_none => check_reach("3.14t", "major");
    v3_8 => check_static_and_shared("3.8");
    v3_9 => check_static_and_shared("3.9");
    v3_10 => check_static_and_shared("3.10");
    v3_11 => check_static_and_shared("3.11");
    v3_12 => check_static_and_shared("3.12");
    v3_13 => check_static_and_shared("3.13");
    v3_13_free_threaded => check_static_and_shared("3.13t");
    v3_14_incremental => check_static_and_shared("3.14.0");
    v3_14 => check_static_and_shared("3.14");
    lto => check_official();
    clang => check("clang");
    musl => python::check("python for musl", &mut command!(build("python-musl/bin/python3")), "code", "");
    musl_flag => check_flag("musl");
    v3_15 => check("3.15");
    v3_15_flag => check_flag("3.15");
    v3_14_free_threaded => check_static_and_shared("3.14t");
}

#[test]
fn stripped_unended() {
    let python = build("python-3.12/bin/python3");
    let stripped = Substitute::stripped(&python, &python);
    let mut python = command!(stripped.launcher(), program("finalizer.py"));
    unended::check(&mut python, Hold::ByItself, "code", "");
}
