//! A reader that does not read, or a file that does not open, delays nothing but itself.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::Signal,
};
use ugc_tests::{
    Child, Fields, Trace, address_of, attach, scratch, servers::get, ugc, wait_until, wrapped,
};

use crate::{PYTHON, python, tell};

#[test]
fn a_job_finishes_and_ugc_can_be_ended_while_nobody_reads_their_output() {
    let dir = scratch();
    let finished = dir.path().join("finished");
    // Each Python after the first makes ugc warn, while it holds that Python.
    let job = format!("for n in 1 2 3 4 5; do {PYTHON} -c pass; done; : > {finished:?}");
    let mut tracer = ugc("-- sh -c");
    tracer.arg(job);
    let (_unread, mut writer) = io::pipe().unwrap();
    let capacity = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    writer.write_all(&vec![0; capacity as usize]).unwrap();
    let joined = &mut wrapped(&["sh", "-c", "exec \"$@\" 2>&1", "-"], &tracer);
    let tracer = Child::spawn_with_stdout(joined, writer);
    wait_until("the job has finished", || finished.exists().then_some(()));
    // The job's shell may still be there to get the signal.
    let status = tracer.end_with(Signal::SIGTERM).status.code();
    assert!(matches!(status, Some(0 | 143)), "{status:?}");
}

#[test]
fn metrics_stay_exact_while_the_rows_are_not_read() {
    const STEP: u64 = 5000;
    const COLLECTIONS: u64 = 12 * STEP;
    let mut target = python();
    let (reader, writer) = io::pipe().unwrap();
    let options = format!("--format json --listen 0 {}", target.pid());
    let mut tracer = Child::spawn_with_stdout(&mut ugc(&options), writer);
    let (mut reader, mut lines) = (BufReader::new(reader), String::new());
    reader.read_line(&mut lines).unwrap();
    let address = address_of(&mut tracer);
    let metric = |name: &str| {
        let text = get(&address, "/metrics")?;
        text.lines().find(|line| line.starts_with(name))?.rsplit(' ').next()?.parse::<u64>().ok()
    };
    // A step fits in the ring buffer, so no hit is lost however little CPU ugc gets.
    for total in (STEP..=COLLECTIONS).step_by(STEP as usize) {
        tell(&mut target, &format!("for _ in range({STEP}): gc.collect(0)"));
        wait_until("the counter is exact", || {
            (metric("ugc_gc_collections_total") == Some(total)).then_some(())
        });
    }
    assert_eq!(metric("ugc_lost_hits_total"), Some(0));

    // The rows that did not fit are counted in their own stream.
    target.finish();
    reader.read_to_string(&mut lines).unwrap();
    let trace = Trace::parse(&lines, tracer.finish().succeeded().stderr);
    let missing = trace.only("lost").number("count");
    assert_eq!(trace.of_type("gc").len() as u64 + missing, COLLECTIONS);
    assert!(trace.stderr.contains(&format!("{missing} records are missing")), "{}", trace.stderr);
}

/// Maps a file as code, and takes a lease on it. Whoever opens it then waits, as on a dead mount,
/// until the lease is given up.
fn map_a_stalling_file(target: &mut Child, dir: &tempfile::TempDir) {
    let path = dir.path().join("library");
    fs::copy("/bin/true", &path).unwrap();
    let lease = "signal.signal(signal.SIGIO, lambda *_: os.write(1, b'opened\\n')); \
                 fcntl.fcntl(f, fcntl.F_SETLEASE, fcntl.F_WRLCK)";
    let map = "m = mmap.mmap(f.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)";
    target.send(&format!("import fcntl, mmap, signal; f = open({path:?}); {lease}; {map}; print('mapped', flush=True)"));
}

/// Whether something still waits for the lease of `pid`. The kernel breaks one after 45 s.
fn is_waited_for(pid: u32) -> bool {
    let locks = fs::read_to_string("/proc/locks").unwrap();
    locks.lines().any(|lock| lock.contains("BREAKING") && lock.contains(&format!(" {pid} ")))
}

#[test]
fn a_file_that_stalls_during_a_trace_delays_neither_rows_nor_the_end() {
    let (dir, mut slow, mut other) = (scratch(), python(), python());
    let mut tracer = attach(&slow, &other.pid().to_string());
    map_a_stalling_file(&mut slow, &dir);
    slow.wait_for("opened");
    for target in [&mut other, &mut slow] {
        tell(target, "gc.collect(1)");
        tracer.wait_for("gen 1 GC");
    }
    tracer.end_with(Signal::SIGTERM).succeeded();
    assert!(is_waited_for(slow.pid()));
}

#[test]
fn a_file_that_stalls_at_the_start_delays_only_its_process() {
    let (dir, mut slow, mut other) = (scratch(), python(), python());
    map_a_stalling_file(&mut slow, &dir);
    slow.wait_for("mapped");
    // Their records wait for the start, and are more than ugc handles in one batch.
    let crowd = [(); 70].map(|()| python());
    let pids = crowd.iter().chain([&other]).map(|python| python.pid().to_string());
    let mut tracer = attach(&slow, &format!("--format json {}", Vec::from_iter(pids).join(" ")));
    tracer.wait_for_stderr(&format!("the files of process {} are slow", slow.pid()));
    tell(&mut other, "gc.collect(1)");
    tracer.wait_for("gen 1 GC");
    assert!(is_waited_for(slow.pid()));

    slow.send("fcntl.fcntl(f, fcntl.F_SETLEASE, fcntl.F_UNLCK)");
    tracer.wait_for(&format!(r#""type":"process","pid":{},"#, slow.pid()));
    slow.send("gc.collect(2)");
    tracer.wait_for("gen 2 GC");
}
