//! `--listen`, scraped by Prometheus.

use std::{net::TcpStream, time::Instant};

use ugc_tests::{
    Child, address_of, attach, command, matches, program,
    servers::{get, get_on},
    ugc, wait_until,
};

use crate::{PYTHON, prometheus::Prometheus, python, tell};

pub fn pausing_python() -> Child {
    Child::ready(&mut command!(PYTHON, program("long_pause.py")))
}

/// Makes a pause of at least `seconds`, and returns its length as the program timed it.
pub fn pause(python: &mut Child, seconds: f64) -> f64 {
    python.send(&seconds.to_string());
    python.wait_for("took")["took ".len()..].parse().unwrap()
}

/// The value of the first series of process `pid` that is called `name` and has `label`.
fn value_of(metrics: &str, pid: u32, name: &str, label: &str) -> Option<f64> {
    let start = format!("{name}{{pid=\"{pid}\",");
    let line = metrics.lines().find(|line| line.starts_with(&start) && line.contains(label))?;
    Some(line.rsplit_once(' ').unwrap().1.parse().unwrap())
}

/// Returns the first metrics in which process `pid` is no longer traced.
pub fn wait_until_untraced(address: &str, pid: u32) -> String {
    let is_untraced = |metrics: &String| value_of(metrics, pid, "ugc_process_traced", "").is_none();
    wait_until("ugc sees the exit", || get(address, "/metrics").filter(is_untraced))
}

/// The seconds stopped, stalled and in the current pause, and the pauses over 0.1 s and over 1 s.
fn lost_time(metrics: &str, pid: u32) -> [Option<f64>; 5] {
    [
        ("ugc_gc_stopped_seconds_total", ""),
        ("ugc_gc_thread_stalled_seconds_total", ""),
        ("ugc_gc_current_pause_seconds", ""),
        ("ugc_gc_long_pauses_total", r#"over="0.1""#),
        ("ugc_gc_long_pauses_total", r#"over="1""#),
    ]
    .map(|(name, label)| value_of(metrics, pid, name, label))
}

#[test]
fn lost_time_starts_at_zero_equals_the_programs_own_timing_and_outlives_it() {
    let (mut target, survivor) = (pausing_python(), python());
    let mut tracer = attach(&target, &format!("--listen 0 {}", survivor.pid()));
    let (address, pid) = (address_of(&mut tracer), target.pid());
    assert_eq!(lost_time(&get(&address, "/metrics").unwrap(), pid), [Some(0.0); 5]);

    let slept = [0.0, 0.2, 1.3];
    let timed = slept.map(|seconds| pause(&mut target, seconds));
    target.finish();
    let lost = lost_time(&wait_until_untraced(&address, pid), pid);
    let [Some(stopped), Some(0.0), None, Some(over_a_tenth), Some(over_one)] = lost else {
        panic!("{lost:?}")
    };
    // Each pause holds its sleep, and lies within the call that the program timed.
    assert!((slept.iter().sum()..=timed.iter().sum()).contains(&stopped), "{lost:?} {timed:?}");
    for (count, limit) in [(over_a_tenth, 0.1), (over_one, 1.0)] {
        let [least, most] = [slept, timed].map(|all| all.iter().filter(|&&t| t > limit).count());
        assert!((least..=most).contains(&(count as usize)), "{lost:?} {timed:?}");
    }
}

#[test]
fn a_pause_counts_while_it_lasts() {
    let mut target = pausing_python();
    let mut tracer = attach(&target, "--listen 0");
    let (address, asked_at) = (address_of(&mut tracer), Instant::now());
    target.send("600");
    let lost = wait_until("the pause is 1.5 s old", || {
        let lost = lost_time(&get(&address, "/metrics")?, target.pid()).map(Option::unwrap);
        (lost[2] > 1.5).then_some(lost)
    });
    let [stopped, _, current, over_a_tenth, over_one] = lost;
    let age = asked_at.elapsed().as_secs_f64();
    assert!(current <= age && (1.0..=age).contains(&stopped), "{lost:?} after {age} s");
    assert_eq!([over_a_tenth, over_one], [1.0; 2]);
}

#[test]
fn prometheus_scrapes_what_was_collected_until_the_process_exits() {
    let (mut target, other) = (python(), python());
    tell(&mut target, r#"open('/proc/self/comm', 'w').write('a"b\\c\nd')"#);
    let mut tracer = attach(&target, &format!("--listen 0 -M 1000s {}", other.pid()));
    let address = address_of(&mut tracer);
    assert!(address.starts_with("127.0.0.1:"));
    tell(&mut target, "for _ in range(12): gc.collect(1)");

    let prometheus = Prometheus::scraping(&address);
    let series = prometheus.wait_for_value("ugc_gc_pause_seconds_count", "12");
    assert_eq!([&series["metric"]["name"], &series["metric"]["comm"]], ["gen 1", r#"a"b\c\nd"#]);
    prometheus.wait_for_value("ugc_gc_collections_total", "12");
    prometheus.wait_for_value("ugc_lost_hits_total", "0");

    let text = get(&address, "/metrics").unwrap();
    assert!(text.contains(r#"le="0.00001""#), "{text}");
    let mut promtool = Child::spawn(&mut command!("promtool", "check", "metrics"));
    promtool.send(&text);
    promtool.finish().succeeded();

    let label = format!("pid=\"{}\"", target.pid());
    target.finish();
    wait_until("its series go away", || {
        (!get(&address, "/metrics")?.contains(&label)).then_some(())
    });
    wait_until("Prometheus notices", || {
        prometheus.query("ugc_gc_collections_total")?.is_null().then_some(())
    });
}

#[test]
fn promoted_bytes_are_counted_and_bad_clients_stop_nothing() {
    let target = Child::ready(&mut command!(
        "node",
        "--no-allocation-site-pretenuring",
        "-e",
        "console.log('ready'); for (let k = [], i = 0; ; ) k[i++ % 1e6] = {}"
    ));
    let mut tracer = attach(&target, "--listen 0");
    let address = address_of(&mut tracer);
    let _silent = TcpStream::connect(&address).unwrap();
    assert_eq!([get(&address, "/other"), get(&address, &"/long".repeat(9000))], [None, None]);
    let has_promoted =
        |line: &str| line.starts_with("ugc_gc_promoted_bytes_total{") && !line.ends_with(" 0");
    wait_until("bytes are promoted", || {
        get(&address, "/metrics")?.lines().any(has_promoted).then_some(())
    });

    let second = Child::spawn(&mut ugc(&format!("--listen {address} {}", target.pid())));
    second.finish().assert_failed(1, &["cannot listen", "free port"]);
}

#[test]
fn a_scrape_does_not_wait_for_idle_connections_to_time_out() {
    let target = python();
    let mut tracer = attach(&target, "--listen 0");
    let address = address_of(&mut tracer);
    let mut idle: Vec<_> = (0..130).map(|_| TcpStream::connect(&address).unwrap()).collect();
    assert!(get(&address, "/metrics").is_some());
    // Had the scrape waited for its turn, these would have timed out before it.
    assert!(idle.drain(100..).all(|stream| get_on(stream, "/metrics").is_some()));
    assert_eq!(get_on(idle.remove(0), "/metrics"), None, "connections have no limit");
}

#[test]
fn the_cpu_times_are_those_of_the_programs_own_clock() {
    let mut target = Child::ready(&mut command!(PYTHON, program("churn/churn.py")));
    let mut tracer = attach(&target, "--listen 0 -M 1000s");
    let address = address_of(&mut tracer);
    target.send("go");
    let done = target.wait_for("done");
    let [collector, process] =
        matches(&done, r"(\d+) (\d+)")[0].map(|ns| ns.parse::<f64>().unwrap() / 1e9);
    let counted = wait_until("the counters have all of the work", || {
        let metrics = get(&address, "/metrics")?;
        let [gc, all] = ["ugc_gc_cpu_seconds_total", "ugc_process_cpu_seconds_total"]
            .map(|name| value_of(&metrics, target.pid(), name, ""));
        gc.zip(all).filter(|&(_, all)| all >= process)
    });
    for ratio in [counted.0 / collector, counted.1 / process] {
        assert!((0.85..=1.15).contains(&ratio), "{counted:?}, {done}");
    }
}
