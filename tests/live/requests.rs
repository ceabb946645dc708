//! `--requests`, on the logs that a real Tomcat and nginx write in the formats of the docs.

use std::{fs, thread::sleep, time::Duration};

use nix::sys::signal::Signal;
use ugc_tests::{Child, Fields, Trace, command, from_docs, scratch, servers::Host, ugc};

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
