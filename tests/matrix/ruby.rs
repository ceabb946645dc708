use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use ugc_tests::{
    Child, Fields, build, cases, command, modes, program,
    runtimes::ruby,
    scratch,
    substitute::{Substitute, file_in},
    trace, ugc,
    unended::{self, Hold, held_ruby},
};

pub fn executable(release: &str) -> PathBuf {
    build(&format!("ruby-{release}/bin/ruby"))
}

pub fn stripped(release: &str) -> Substitute {
    let library = file_in(&build(&format!("ruby-{release}/lib")), "libruby.so");
    Substitute::stripped(&executable(release), &library)
}

fn start(ruby: &Path) -> std::process::Command {
    command!(ruby, "--disable-gems", program("collect.rb"))
}

fn check(release: &str, route: &str) {
    ruby::check(&format!("ruby {release}"), &mut command!(executable(release)), route);
    let stripped = stripped(release);
    stripped.assert_probed_as_by_symbols(start, &[]);
    ruby::check(&format!("ruby {release}, stripped"), &mut command!(stripped.launcher()), "code");
}

fn check_forbidden_majors(ruby: &Path) {
    let (trace, log) = trace(&mut command!(ruby, "--disable-gems", program("no_majors.rb")), "");
    assert!(log.stdout.contains("minor due") && log.stdout.contains("major due"), "{}", log.stdout);

    let logged = log.stdout.lines().filter_map(|line| line.strip_prefix("gc ")?.rsplit_once(' '));
    let pauses = trace.pauses().into_iter();
    let mut traced: Vec<_> =
        pauses.map(|pause| format!("{} {}", pause["cycle"], pause.text("kind"))).collect();
    traced.dedup();
    assert_eq!(traced, logged.map(|(cycle_and_kind, _)| cycle_and_kind).collect::<Vec<_>>());

    // Only the last cycle was asked for.
    let due = trace.pauses().into_iter().filter(|pause| pause["due"] == true);
    let last = trace.pauses().last().unwrap().number("cycle");
    assert_eq!(BTreeSet::from_iter(due.map(|pause| pause.number("cycle"))), [last].into());
}

fn check_unended(release: &str) {
    let (dir, ruby) = (scratch(), executable(release));
    unended::check(&mut held_ruby(&ruby, &dir), Hold::ByItself, "symbols", "");
    unended::check_flag(&mut held_ruby(&ruby, &dir));
}

pub const WITH_LIBRARY: (&str, &str) = ("RUBY_GC_LIBRARY", "default");

fn stripped_collector() -> Substitute {
    Substitute::stripped(&executable("modular"), &build("ruby-modular/gc/librubygc.default.so"))
}

fn check_modular(ruby: &Path) {
    ruby::check("ruby's collector as a library", command!(ruby).envs([WITH_LIBRARY]), "symbols");

    let script = "3.times { GC.start }; puts \"count #{GC.count} #{GC.config[:implementation]}\"";
    let mut command = command!(ruby, "-e", script);
    let (trace, log) = modes::trace_as_command(command.envs([WITH_LIBRARY]), "");
    let mut cycles = Vec::from_iter(trace.pauses().into_iter().map(|it| it.number("cycle")));
    cycles.dedup();
    assert_eq!(log.stdout, format!("count {} default\n", cycles.len()));
    assert_eq!((cycles[0], &*trace.stderr), (1, ""));
}

cases! {
    v3_3_unended => check_unended("3.3");
    v3_4_unended => check_unended("3.4");
    v4_0_unended => check_unended("4.0");
    v2_7 => check("2.7", "code");
    v3_1 => check("3.1", "code");
    v3_2 => check("3.2", "code");
    v3_3 => check("3.3", "symbols");
    v3_4 => check("3.4", "symbols");
    v4_0 => check("4.0", "symbols");
    musl => check("musl", "symbols");
    musl_unended => check_unended("musl");
    clang => ruby::check("ruby by clang", &mut command!(executable("clang")), "symbols");
    modular_built_in => ruby::check("modular ruby", &mut command!(executable("modular")), "symbols");
    modular_library => check_modular(&executable("modular"));
    modular_library_stripped => check_modular(&stripped_collector().launcher());
    v3_4_with_majors_forbidden => check_forbidden_majors(&executable("3.4"));
    v4_0_with_majors_forbidden => check_forbidden_majors(&executable("4.0"));
}

#[test]
fn an_unknown_stripped_release_keeps_every_fact() {
    let ruby = stripped("4.0").and_altered("\x004.0.6\0", "\x009.0.6\0");
    assert_eq!(trace(&mut start(&ruby.launcher()), "").0.only("process").text("version"), "9.0.6");
    ruby::check("ruby 9.0", &mut command!(ruby.launcher(), "--disable-gems"), "code");
    check_forbidden_majors(&ruby.launcher());
}

#[test]
fn a_file_is_searched_once_however_many_processes_map_it() {
    let ruby = stripped("3.4");
    let thrice = r#"for n in 1 2 3; do "$0" --disable-gems -e GC.start; done"#;
    let mut traced = ugc("-v -f --format json -- sh -c");
    let finished = Child::spawn(traced.arg(thrice).arg(ruby.launcher())).finish().succeeded();
    let processes = finished.stdout.lines().filter(|line| line.contains(r#""type":"process""#));
    assert_eq!(processes.filter(|line| line.contains(r#""route":"code""#)).count(), 3);
    assert_eq!(finished.stderr.matches("found gc_start ").count(), 1);
}

fn refusal(ruby: &Substitute) -> ugc_tests::Finished {
    let target = Child::ready(&mut start(&ruby.launcher()));
    Child::spawn(&mut ugc(&target.pid().to_string())).finish()
}

#[test]
fn a_refusal_names_the_step_that_failed_and_symbols_only_where_they_would_help() {
    // One more function seems to begin a pause, and in a way that ugc does not know.
    let new = refusal(&stripped("3.3").and_altered("negative array", "during_gc != 0"));
    new.assert_failed(1, &["the string \"during_gc != 0\"", "debug symbols"]);

    // Both names have the same hash, so the loader still finds the function.
    let old = refusal(&stripped("2.7").and_altered("rb_during_gc\0", "rb_during_hB\0"));
    old.assert_failed(1, &["no symbol rb_during_gc", "3.3 or later", "--enable-dtrace"]);
    assert!(!old.stderr.contains("debug symbols"), "{}", old.stderr);
}
