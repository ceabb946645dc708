//! `ugc PID` on a process that loads its runtime later.

use tempfile::TempDir;
use ugc_tests::{Child, Trace, attach, command, compile, scratch, ugc};

const JAVA_HOME: &str = "/usr/lib/jvm/java-17-openjdk-amd64";
const WAITING: &str = "has no runtime yet, but";

fn host(dir: &TempDir) -> Child {
    let flags = [
        format!("-DJAVA_HOME={JAVA_HOME:?}"),
        format!("-I{JAVA_HOME}/include"),
        format!("-I{JAVA_HOME}/include/linux"),
    ];
    Child::ready(&mut command!(compile(dir, "late_host.c", &flags.each_ref().map(String::as_str))))
}

#[test]
fn it_is_traced_once_it_has_loaded_a_jvm() {
    let dir = scratch();
    let mut host = host(&dir);
    let mut tracer = attach(&host, "--format json");
    assert!(tracer.wait_for_stderr(WAITING).contains("late_host can load java"));
    let mut table = Child::spawn(ugc("--rows pause --where type=gc").arg(host.pid().to_string()));
    table.wait_for_stderr(WAITING);
    host.send("load");
    tracer.wait_for(r#""type":"process""#);
    table.wait_for("Tracing garbage collections in java process");
    host.send("collect\ncollect\ncollect");
    let logged = host.finish().succeeded().stderr.matches("Pause Full").count();
    let trace = Trace::from(tracer.finish());
    assert_eq!((trace.pauses().len(), logged), (3, 3));
    assert_eq!(table.finish().succeeded().stdout.matches("MarkSweepCompact").count(), 3);
    assert_eq!(trace.stderr.lines().count(), 1, "{}", trace.stderr);
}

#[test]
fn it_is_an_error_if_it_never_does() {
    let dir = scratch();
    let host = host(&dir);
    let pid = host.pid();
    let finish = |options| Child::spawn(&mut ugc(&format!("{options} {pid}"))).finish();
    let (listed, timed) = (finish("--list"), finish("-d 1"));
    assert!(listed.status.code() == Some(1) && listed.stdout.contains(WAITING), "{listed:?}");
    finish("-l python").assert_failed(1, &["no known runtime"]);

    let tracer = attach(&host, "--format json");
    host.finish().succeeded();
    for ended in [timed, tracer.finish()] {
        assert_eq!(ended.status.code(), Some(1), "{ended:?}");
        assert!(ended.stderr.contains("loaded no runtime"), "{ended:?}");
    }
}
