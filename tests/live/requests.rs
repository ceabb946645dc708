//! `--requests`, on the logs that a real Tomcat and nginx write in the formats of the docs, and
//! across a step of the clock.

use std::{fs, thread::sleep, time::Duration};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, command, compile, from_docs, rows, scratch, servers::Host, ugc,
};

use crate::{PYTHON, obedient, tell};

/// The requests that wait for a full collection, and those that make none.
const COLLECTING: u64 = 8;
const PLAIN: u64 = 40;

#[test]
fn the_requests_that_waited_for_a_collection_are_those_in_a_pause() {
    let (host, dir) = (Host::create(), scratch());
    let pattern = from_docs("guide.md", "pattern=\"", "\"");
    // The nursery is too large to fill.
    let tomcat = host.tomcat("shop", "-XX:+UseSerialGC -Xms1g -Xmx1g -Xmn800m", &pattern);
    tomcat.wait_until_ready(0);
    let nginx = host.start("nginx", |port, folder| {
        let format = from_docs("guide.md", "log_format ugc", ";");
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
               log_format ugc{format}; access_log requests.csv ugc; {}
               server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://{}; }} }}
             }}",
            temporary.map(|name| format!("{name}_temp_path .;")).concat(),
            tomcat.address,
        );
        fs::write(folder.join("nginx.conf"), config).unwrap();
        command!("/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf")
    });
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
