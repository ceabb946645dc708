//! A host of real servers, of which two leak and one is throttled.

use std::{
    collections::BTreeMap,
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use ugc_tests::{
    Cgroup, Child, Fields, Trace, command,
    namespace::interrupt,
    run,
    servers::{Host, Server},
    ugc,
};

const MIB: f64 = (1 << 20) as f64;
/// G1 marks all the time, so a short trace sees many of its cycles.
const EAGER_G1: &str = "-XX:+UseG1GC -Xms256m -Xmx256m -Xmn16m -XX:-G1UseAdaptiveIHOP \
                        -XX:InitiatingHeapOccupancyPercent=1";

struct Servers {
    leaking_tomcat: Server,
    healthy_tomcat: Server,
    gunicorn: Server,
    uvicorn: Server,
    puma: Server,
    node: Server,
    _fpm: Server,
}

fn start(host: &Host) -> Servers {
    let address = |port| format!("127.0.0.1:{port}");
    let servers = Servers {
        leaking_tomcat: host.tomcat("orders", EAGER_G1, ""),
        healthy_tomcat: host.tomcat("billing", "-XX:+UseSerialGC -Xms256m -Xmx256m", ""),
        gunicorn: host.start("gunicorn", |port, _| {
            command!("/usr/bin/gunicorn", "-w", "2", "-b", address(port), "checkout:application")
        }),
        uvicorn: host.start("uvicorn", |port, _| {
            let mut uvicorn = command!("/usr/bin/uvicorn", "--workers=2", format!("--port={port}"));
            uvicorn.args(["--lifespan=off", "--no-access-log", "search:application"]);
            uvicorn
        }),
        puma: host.start("reviews", |port, _| {
            command!("/usr/bin/puma", "-w", "2", "-b", format!("tcp://{}", address(port)))
        }),
        node: host.start("gateway", |port, _| command!("node", "server.js", port.to_string())),
        _fpm: host.start("blog", |port, folder| {
            let pool = format!("[www]\nlisten={}\npm=static\npm.max_children=2\n", address(port));
            fs::write(folder.join("php-fpm.conf"), format!("error_log=/dev/null\n{pool}")).unwrap();
            command!("/usr/sbin/php-fpm8.2", "-nFR", "-y", folder.join("php-fpm.conf"))
        }),
    };
    let Servers { leaking_tomcat, healthy_tomcat, gunicorn, uvicorn, puma, node, .. } = &servers;
    // uvicorn's third child is multiprocessing's resource tracker.
    for (server, workers) in [
        (leaking_tomcat, 0),
        (healthy_tomcat, 0),
        (gunicorn, 2),
        (uvicorn, 3),
        (puma, 2),
        (node, 0),
    ] {
        server.wait_until_ready(workers);
    }
    servers
}

fn serve(servers: &Servers, time: Duration) {
    servers.uvicorn.request("leak");
    let start = Instant::now();
    while start.elapsed() < time {
        servers.leaking_tomcat.request("leak=2048&garbage=16000");
        for server in [&servers.healthy_tomcat, &servers.gunicorn, &servers.puma, &servers.node] {
            server.request("garbage=500");
        }
        sleep(Duration::from_millis(20));
    }
}

fn findings(summary: &Value) -> Vec<&str> {
    summary["findings"].as_array().unwrap().iter().map(|finding| finding.text("name")).collect()
}

#[test]
fn each_server_is_named_and_gets_the_finding_that_it_has_earned() {
    // The cgroup can be removed only after the host has ended its processes.
    let (quota, host) = (Cgroup::limited_to_a_tenth(), Host::create());
    let servers = start(&host);
    servers.gunicorn.pids().into_iter().for_each(|pid| quota.add(pid));

    let list = run(&mut host.namespace.inside(&ugc("--list --match tomcat")));
    let listed = list.lines().filter_map(|line| line.strip_prefix("  service "));
    let mut listed: Vec<_> = listed.map(str::trim).collect();
    listed.sort_unstable();
    assert_eq!(listed, ["billing/tomcat", "orders/tomcat"]);

    let recorder = host.namespace.ugc("-s --why --by service --format json");
    let reporter: Child = host.namespace.ugc("-S --brief");
    serve(&servers, Duration::from_secs(18));
    let text = interrupt(reporter).succeeded().stdout;
    let trace = Trace::from(interrupt(recorder));
    println!("{text}");

    let summaries: BTreeMap<&str, &Value> =
        trace.of_type("summary").into_iter().map(|s| (s.text("service"), s)).collect();
    let sizes = summaries.iter().map(|(&service, summary)| (service, summary.number("processes")));
    let expected = [
        ("billing/tomcat", 1),
        ("blog/php-fpm", 3),
        ("checkout:application", 3),
        ("gateway/server.js", 1),
        ("orders/tomcat", 1),
        ("reviews/puma", 3),
        ("search:application", 4),
    ];
    assert_eq!(Vec::from_iter(sizes), expected);

    // On a busy machine, a server that collects much also waits for a CPU.
    let earned = [
        ("orders/tomcat", "heap-growth"),
        ("search:application", "resident-growth"),
        ("checkout:application", "cpu-throttled"),
    ];
    for (&service, summary) in &summaries {
        for (its_service, finding) in earned {
            let is_found = findings(summary).contains(&finding);
            assert_eq!(is_found, service == its_service, "{finding}: {summary}");
        }
        if earned.iter().all(|(its_service, _)| service != *its_service) {
            // Nobody sends php-fpm a request.
            let verdict =
                if service == "blog/php-fpm" { "too-little-data" } else { "nothing-wrong" };
            assert_eq!(findings(summary), [verdict], "{summary}");
        }
    }
    for (service, rate) in
        [("orders/tomcat", "live_bytes_per_second"), ("search:application", "rss_bytes_per_second")]
    {
        let mebibytes = summaries[service].number(rate) as f64 / MIB;
        println!("{service} leaks 2 MiB a second, and ugc says {mebibytes:.3}");
        assert!((mebibytes - 2.0).abs() < 0.3, "{}", summaries[service]);
    }

    // Without --why, as text, and for each process.
    let rows = text.lines().skip_while(|line| !line.contains("SERVICE")).skip(1);
    let rows: Vec<Vec<&str>> = rows
        .take_while(|row| !row.is_empty())
        .map(|row| row.split_whitespace().collect())
        .collect();
    let alarmed = rows.iter().take_while(|row| row.last() != Some(&"-"));
    let alarmed: Vec<_> = alarmed.map(|row| (row[0], row[row.len() - 1])).collect();
    assert_eq!(rows.len(), 16, "{text}");
    for (service, finding) in earned {
        assert!(alarmed.iter().any(|row| row.0 == service && row.1.contains(finding)), "{text}");
    }
    assert!(
        alarmed.iter().all(|row| earned.iter().any(|(service, _)| row.0 == *service)),
        "{text}"
    );
}
