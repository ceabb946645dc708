//! `--requests`, on the CSV that a real Tomcat and nginx write,
//! across a step of the clock, and against the GC time that gunicorn's workers measure themselves.

mod formats;

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    thread::{self, sleep},
    time::Duration,
};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, cases, command, compile, matches, program, rows, scratch,
    servers::{Host, get},
    ugc, wait_until,
};

use crate::{PYTHON, obedient, tell};

/// The requests that wait for a full collection, and those that make none.
const COLLECTING: u64 = 8;
const PLAIN: u64 = 40;

#[test]
fn the_requests_that_waited_for_a_collection_are_those_in_a_pause() {
    let (host, dir) = (Host::create(), scratch());
    let pattern = "%{end:sec}t.%{end:msec_frac}t,%Dus";
    // The nursery is too large to fill.
    let tomcat = host.tomcat("shop", "-XX:+UseSerialGC -Xms1g -Xmx1g -Xmn800m", pattern);
    tomcat.wait_until_ready(0);
    let format = "log_format ugc '$msec,$request_time'; access_log requests.csv ugc;";
    let nginx = host.nginx(&tomcat.address, format);
    nginx.wait_until_ready(0);

    let mut tracer = Child::spawn(&mut ugc(&format!("--format json {}", tomcat.pids()[0])));
    tracer.wait_for("process");
    let logs = [tomcat.folder.join("logs/requests.csv"), nginx.folder.join("requests.csv")];
    // Both logs give times in whole milliseconds, so the requests keep apart.
    let request = |query| {
        sleep(Duration::from_millis(20));
        nginx.request(query);
    };
    (0..PLAIN).for_each(|_| request(""));
    (0..COLLECTING).for_each(|_| request("collect=1"));
    sleep(Duration::from_millis(200));
    let recording = dir.path().join("gc.jsonl");
    fs::write(&recording, tracer.end_with(Signal::SIGINT).succeeded().stdout).unwrap();

    for log in logs {
        let mut question = ugc("--format json -M 0 --where type=gc --replay");
        let answer = Child::spawn(question.arg(&recording).arg("--requests").arg(&log)).finish();
        let answer = Trace::from(answer);
        let counts = ["count", "slow_in_pause"].map(|name| answer.only("requests").number(name));
        assert_eq!(counts, [PLAIN + COLLECTING, COLLECTING], "{log:?}: {answer:?}");
    }
}

/// Serves a request that waits for a collection, and prints its start and end by the system's clock.
/// The sleeps keep the pause clear of both.
const SERVE: &str = "a = now(); time.sleep(0.01); gc.collect(); time.sleep(0.01); b = now(); \
                     print('served', *(f'{t:%FT%T.%fZ}' for t in (a, b)), (b - a).total_seconds())";

#[test]
fn timestamps_and_requests_follow_steps_of_the_clock() {
    let dir = scratch();
    let library = compile(&dir, "stepped_clock.c", &["-shared", "-fPIC"]);
    let [stepped, log] = ["stepped", "requests.csv"].map(|name| dir.path().join(name));
    let spawn = |mut command: std::process::Command| {
        Child::spawn(command.env("LD_PRELOAD", &library).env("STEPPED", &stepped))
    };
    let mut target = spawn(obedient(PYTHON));
    tell(&mut target, "import time, datetime; now = datetime.datetime.utcnow");
    let mut tracers =
        ["-T", "--format json"].map(|it| spawn(ugc(&format!("{it} {}", target.pid()))));
    tracers.iter_mut().for_each(|tracer| drop(tracer.wait_for("")));

    let mut serve = || {
        target.send(SERVE);
        let served = target.wait_for("served");
        // Once this row is out, ugc has seen the clock after the request's end.
        tell(&mut target, "gc.collect(0)");
        tracers.iter_mut().for_each(|tracer| drop(tracer.wait_for("gen 0 GC")));
        Vec::from_iter(served.split(' ').skip(1).map(str::to_owned))
    };
    let first = serve();
    fs::write(&stepped, "").unwrap();
    let ahead = serve();
    fs::remove_file(&stepped).unwrap();
    let requests = [first, ahead, serve()];
    target.finish().succeeded();

    let [table, recording] = tracers.map(|tracer| tracer.finish().succeeded());
    let trace = Trace::from(recording);
    for table in [table.stdout, trace.replay("-T")] {
        assert_eq!(rows(&table).len(), 2 * requests.len(), "{table}");
        for (row, request) in rows(&table).iter().step_by(2).zip(&requests) {
            assert!([&request[0], row[0], &request[1]].is_sorted(), "{request:?}: {table}");
        }
    }
    fs::write(&log, requests.map(|request| format!("{},{}\n", request[1], request[2])).concat())
        .unwrap();
    let answer = trace.replay(&format!("--format json -M 0 --requests {}", log.display()));
    assert_eq!(Trace::parse(&answer, String::new()).only("requests")["slow_in_pause"], 3);
}

/// What makes the slow requests of a server whose workers all have long pauses now and then.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Gc,
    /// The call takes longer than any pause, but less than three times as long.
    Downstream,
}

/// A request as its worker logged it, with times in seconds.
struct Served {
    /// Its end and its duration, as a line of a log.
    times: String,
    pid: String,
    duration: f64,
    in_gc: f64,
}

/// How many slow requests each client makes.
const ROUNDS: u64 = 10;

cases! {
    gc_is_blamed_with_1_worker => judge(1, Cause::Gc);
    gc_is_blamed_with_12_workers => judge(12, Cause::Gc);
    gc_is_blamed_with_32_workers => judge(32, Cause::Gc);
    a_slow_call_is_not_blamed_on_gc_with_1_worker => judge(1, Cause::Downstream);
    a_slow_call_is_not_blamed_on_gc_with_12_workers => judge(12, Cause::Downstream);
    a_slow_call_is_not_blamed_on_gc_with_32_workers => judge(32, Cause::Downstream);
}

fn judge(workers: usize, cause: Cause) {
    const ROUNDING: f64 = 0.005;
    let (trace, served) = serve(workers, cause);
    let slow_from = if cause == Cause::Gc { 0.15 } else { 0.38 };
    let slow = Vec::from_iter(served.iter().filter(|it| it.duration >= slow_from));
    let from_gc = slow.iter().filter(|it| it.in_gc >= it.duration / 3.0).count() as u64;
    let mut without_gc = Vec::from_iter(served.iter().map(|it| it.duration - it.in_gc));
    without_gc.sort_by(f64::total_cmp);
    let p99 = without_gc[(served.len() * 99).div_ceil(100) - 1];

    for has_pids in [true, false] {
        let dir = scratch();
        let log = dir.path().join("requests.csv");
        let line = |it: &Served| match has_pids {
            true => format!("{},{}\n", it.times, it.pid),
            false => format!("{}\n", it.times),
        };
        fs::write(&log, String::from_iter(served.iter().map(line))).unwrap();
        let options = format!("--format json -M {slow_from}s --requests {}", log.display());
        let answer = Trace::parse(&trace.replay(&options), String::new());
        let answer = answer.only("requests");
        println!("GC made {from_gc} slow, and the p99 without it is {p99:.4} s: {answer}");

        let counts = ["count", "slow", "untraced"].map(|name| answer.number(name) as usize);
        assert_eq!(counts, [served.len(), slow.len(), 0]);
        let [blamed, at_most] =
            ["", "_max"].map(|it| answer.number(&format!("slow_from_pause{it}")));
        let [min, estimate, max] = ["min_ns", "ns", "max_ns"]
            .map(|it| answer.number(&format!("p99_without_gc_{it}")) as f64 / 1e9);
        assert!([min - ROUNDING, p99, max + ROUNDING].is_sorted());
        assert!([min, estimate, max].is_sorted());

        let is_exact = has_pids || workers == 1;
        if is_exact {
            assert_eq!([blamed, at_most], [from_gc; 2]);
            assert_eq!(min, max);
        } else {
            assert!(answer["slow_by_chance"].as_f64().unwrap() > slow.len() as f64 / 3.0);
            assert!(blamed.abs_diff(from_gc) <= slow.len() as u64 / 5 && from_gc <= at_most);
        }
        let verdict = match cause {
            Cause::Gc => "explain most",
            Cause::Downstream if is_exact => "look elsewhere",
            Cause::Downstream => "cannot tell",
        };
        assert!(answer.text("text").contains(verdict));
    }
}

/// Records a gunicorn while half of its workers are busy.
fn serve(workers: usize, cause: Cause) -> (Trace, Vec<Served>) {
    let host = Host::create();
    let server = host.start("gunicorn", |port, folder| {
        fs::copy(program("servers/timed.py"), folder.join("timed.py")).unwrap();
        let options = format!("--preload -c timed.py -w {workers} -b 127.0.0.1:{port}");
        let mut gunicorn = command!("/usr/bin/gunicorn", "timed:application");
        gunicorn.args(options.split(' '));
        gunicorn
    });
    server.wait_until_ready(workers);
    let read_log = |count: usize| {
        let log = || fs::read_to_string(server.folder.join("requests.csv")).ok();
        wait_until("each request is logged", || log().filter(|log| log.lines().count() >= count))
    };
    // That is the request which found the server ready.
    let earlier = read_log(1);

    let pids = server.pids();
    let mut tracer = Child::spawn(ugc("--format json").args(pids.iter().map(u32::to_string)));
    pids.iter().for_each(|_| drop(tracer.wait_for("\"process\"")));
    let count: usize = thread::scope(|scope| {
        let address = &server.address;
        let spawn = |client| scope.spawn(move || make_requests(address, client, cause));
        let clients = Vec::from_iter((0..workers.div_ceil(2)).map(spawn));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    let log = read_log(earlier.lines().count() + count);
    // The log may have rounded the last request's end up.
    sleep(Duration::from_millis(20));
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));

    let lines = matches(&log[earlier.len()..], r"([\d.]+,([\d.]+)),(<\d+>),([\d.]+)");
    let served = lines.into_iter().map(|[times, duration, pid, in_gc]| Served {
        times: times.into(),
        pid: pid.into(),
        duration: duration.parse().unwrap(),
        in_gc: in_gc.parse().unwrap(),
    });
    (trace, served.collect())
}

/// Returns their number. Each client has its own irregular rhythm, which is the same in every run.
fn make_requests(address: &str, client: usize, cause: Cause) -> usize {
    let mut hasher = DefaultHasher::new();
    let mut draw = |range: Range<u64>| {
        client.hash(&mut hasher);
        range.start + hasher.finish() % (range.end - range.start)
    };
    let mut queries = Vec::new();
    for _ in 0..ROUNDS {
        // With GC as the cause, the short call sets the 99th percentile without it.
        queries.extend(["wait=50".into(), String::new(), format!("pause={}", draw(170..230))]);
        if cause == Cause::Downstream {
            queries.push(format!("wait={}", draw(400..450)));
        }
    }
    sleep(Duration::from_millis(client as u64 * 150 % 900));
    for query in &queries {
        sleep(Duration::from_millis(draw(10..110)));
        assert_eq!(get(address, &format!("/?{query}")).as_deref(), Some("ok"));
    }
    queries.len()
}
