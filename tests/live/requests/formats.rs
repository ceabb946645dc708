//! The logs of real servers, against the client's own clock.
//!
//! Each server gets one long request. A recording is made up whose only pause lasts from when the
//! client sent it until the answer came. So that pause covers the request only if ugc has its time,
//! the meaning of that time, and the unit of its duration right.

use std::{
    fs,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};
use ugc_tests::{
    Child, Fields, Finished, Trace, build, cases, command, from_docs, run, scratch,
    servers::{Host, Server},
    status_of, ugc, wait_until,
};

/// Read from its wrong end, over a second of this lies outside the pause, even in whole seconds.
const LONG: Duration = Duration::from_millis(2500);
const SECOND_NS: u64 = 1_000_000_000;
/// These let the unit be told by size.
const QUICK_REQUESTS: usize = 30;
/// How long the recording lasts before the pause, and after it.
const MARGIN: Duration = Duration::from_secs(10);

const NGINX: &str = r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#;
const APACHE: &str = r#"%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\""#;
const TOMCAT: &str = r#"%h %l %u %t "%r" %s %b"#;
const GUNICORN: &str = r#"%(h)s %(l)s %(u)s %(t)s "%(r)s" %(s)s %(b)s "%(f)s" "%(a)s""#;

cases! {
    nginx_with_request_time => nginx(&format!("log_format timed '{NGINX} $request_time';")).assert_logs_the("end");
    apache_with_microseconds => apache(&format!("LogFormat \"{APACHE} %D\" combined")).assert_logs_the("start");
    tomcat_with_microseconds => tomcat(&format!("{TOMCAT} %D")).assert_logs_the("end");
    gunicorn_with_seconds => gunicorn_with("%(L)s").assert_logs_the("end");
    gunicorn_with_milliseconds => gunicorn_with("%(M)s").assert_logs_the("end");
    gunicorn_with_microseconds => gunicorn_with("%(D)s").assert_logs_the("end");
    caddy_as_it_comes => caddy().assert_exact();

    nginx_as_advised => nginx(&nginx(&format!("log_format timed '{NGINX}';")).advice("nginx")).assert_exact();
    apache_as_advised => apache(&apache(&format!("LogFormat \"{APACHE}\" combined")).advice("Apache")).assert_exact();
    gunicorn_as_advised => gunicorn(&gunicorn("").advice("gunicorn")).assert_exact();
}

#[test]
fn tomcat_as_advised() {
    let attribute = tomcat("common").advice("Tomcat");
    tomcat(&attribute.split('"').nth(1).unwrap().replace("&quot;", "\"")).assert_exact();
}

/// ingress-nginx is nginx with a format and variables of its own.
#[test]
fn ingress_nginx_as_it_comes_and_as_advised() {
    let advised = from_docs("requests.md", "log-format-upstream: '", "'");
    let start = |format: &str| {
        nginx(&format!(
            "map $host $proxy_upstream_name {{ default shop-cart-80; }}
             map $host $proxy_alternative_upstream_name {{ default ''; }}
             map $host $req_id {{ default $request_id; }}
             log_format timed '{format}';"
        ))
    };
    let answer = start(advised.strip_suffix(" end=$msec").unwrap()).measure().answer("");
    assert_eq!(answer.number("time_uncertainty_ns"), SECOND_NS);
    assert!(answer.number("p99_without_gc_min_ns") < SECOND_NS, "{answer}");
    start(&advised).assert_exact();
}

/// A server, and where in its folder it logs.
struct Site {
    server: Server,
    log: &'static str,
    _backend: Option<Server>,
    _host: Host,
}

struct Measured {
    log: String,
    recording: String,
    elapsed: Duration,
}

impl Site {
    /// Its times are whole seconds, at this end of a request.
    fn assert_logs_the(self, moment: &str) {
        let measured = self.measure();
        let outside_pause = |header: &str| measured.answer(header).number("p99_without_gc_min_ns");
        assert!(outside_pause("") < SECOND_NS);
        for declared in ["start", "end"] {
            let is_in_pause = outside_pause(&format!("{declared},duration\n")) < SECOND_NS;
            assert_eq!(is_in_pause, declared == moment, "{declared}: {}", measured.log);
        }
    }

    fn assert_exact(self) {
        let answer = self.measure().answer("");
        assert_eq!(answer.number("time_uncertainty_ns"), 0);
        assert!(answer.number("p99_without_gc_min_ns") < SECOND_NS / 2, "{answer}");
    }

    /// The line that ugc tells this server to add, as the docs have it too.
    fn advice(self, server: &str) -> String {
        let refusal = ask(&self.log_after(0, "GET /"), "");
        assert_eq!(refusal.status.code(), Some(1), "{refusal:?}");
        let mut lines = refusal.stderr.lines().map(str::trim);
        lines.find(|line| line.starts_with(server)).unwrap();
        let advice = lines.next().unwrap();
        assert_eq!(from_docs("requests.md", advice, "\n"), "");
        advice.into()
    }

    fn measure(self) -> Measured {
        let earlier = self.log_after(0, "GET").len();
        (0..QUICK_REQUESTS).for_each(|_| self.server.request(""));
        let (sent, timer) = (SystemTime::now(), Instant::now());
        self.server.request(&format!("wait={}", LONG.as_millis()));
        let elapsed = timer.elapsed();

        let start = (sent - MARGIN).duration_since(UNIX_EPOCH).unwrap();
        let start = format!("@{}.{:09}", start.as_secs(), start.subsec_nanos());
        let start = run(&mut command!("date", "-u", "-d", start, "+%FT%T.%NZ"));
        let [pause_ns, duration_ns, end_ns] =
            [MARGIN, elapsed, elapsed + 2 * MARGIN].map(|time| time.as_nanos() as u64);
        // As the worker knows itself, and as it may log itself.
        let pids = status_of(*self.server.pids().last().unwrap(), "NSpid").unwrap();
        let pid: u32 = pids.split_whitespace().last().unwrap().parse().unwrap();
        let records = [
            json!({"type": "start", "schema": 1, "time": start.trim()}),
            json!({
                "type": "gc", "pid": pid, "tid": pid, "comm": "app", "language": "java", "name": "full",
                "description": "full", "pause": true, "start_ns": pause_ns, "duration_ns": duration_ns,
            }),
            json!({"type": "exit", "pid": pid, "comm": "app", "language": "java", "time_ns": end_ns}),
        ];
        let recording = records.map(|record| format!("{record}\n")).concat();
        Measured { log: self.log_after(earlier, "wait="), recording, elapsed }
    }

    /// The log from this byte on, once it has a whole line with `text`.
    fn log_after(&self, earlier: usize, text: &str) -> String {
        self.server.wait_until_ready(0);
        wait_until("the request is logged", || {
            let log = fs::read_to_string(self.server.folder.join(self.log)).ok()?;
            (log[earlier..].contains(text) && log.ends_with('\n')).then(|| log[earlier..].into())
        })
    }
}

impl Measured {
    /// Checks the long request's duration, which is the 99th percentile.
    fn answer(&self, header: &str) -> Value {
        let trace = Trace::from(ask(&format!("{header}{}", self.log), &self.recording));
        let answer = trace.only("requests").clone();
        assert_eq!(answer.number("untraced"), 0);
        // A server may round its times, and may note the end after the client has.
        let possible = LONG - Duration::from_millis(10)..self.elapsed + Duration::from_millis(500);
        let duration = Duration::from_nanos(answer.number("p99_ns"));
        assert!(possible.contains(&duration), "{answer}: {}", self.log);
        answer
    }
}

fn ask(log: &str, recording: &str) -> Finished {
    let dir = scratch();
    fs::write(dir.path().join("log"), log).unwrap();
    fs::write(dir.path().join("gc.jsonl"), recording).unwrap();
    let mut question = ugc("--format json -M 2s --replay gc.jsonl --requests log");
    Child::spawn(question.current_dir(dir.path())).finish()
}

fn gunicorn_with(duration: &str) -> Site {
    gunicorn(&format!("access_log_format = '{GUNICORN} {duration}'"))
}

fn gunicorn(setting: &str) -> Site {
    let host = Host::create();
    Site { server: backend(&host, setting), log: "access.log", _backend: None, _host: host }
}

fn backend(host: &Host, setting: &str) -> Server {
    host.start("gunicorn", |port, folder| {
        let settings = format!("bind = '127.0.0.1:{port}'\naccesslog = 'access.log'\n{setting}\n");
        fs::write(folder.join("gunicorn.conf.py"), settings).unwrap();
        command!("/usr/bin/gunicorn", "waiting:application")
    })
}

fn tomcat(pattern: &str) -> Site {
    let host = Host::create();
    let server = host.tomcat("tomcat", "", pattern);
    Site { server, log: "logs/requests.csv", _backend: None, _host: host }
}

/// `start` gets the address of the server behind it.
fn proxy(start: impl FnOnce(&Host, &str) -> Server) -> Site {
    let host = Host::create();
    let backend = backend(&host, "");
    backend.wait_until_ready(1);
    let server = start(&host, &backend.address);
    Site { server, log: "access.log", _backend: Some(backend), _host: host }
}

fn nginx(setting: &str) -> Site {
    proxy(|host, backend| host.nginx(backend, &format!("{setting} access_log access.log timed;")))
}

fn apache(setting: &str) -> Site {
    let load = |name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n");
    let modules = ["mpm_event", "authz_core", "proxy", "proxy_http"].map(load).concat();
    proxy(|host, backend| {
        host.start("apache", |port, folder| {
            let config = format!(
                "{modules}ServerName localhost\nListen 127.0.0.1:{port}\nPidFile apache.pid\n\
                 User nobody\nGroup nogroup\nErrorLog error.log\nProxyPass / http://{backend}/\n\
                 {setting}\nCustomLog access.log combined\n"
            );
            fs::write(folder.join("apache.conf"), config).unwrap();
            command!("/usr/sbin/apache2", "-X", "-d", folder, "-f", "apache.conf")
        })
    })
}

fn caddy() -> Site {
    proxy(|host, backend| {
        host.start("caddy", |port, folder| {
            let config = format!(
                "{{\nadmin off\nauto_https off\n}}\nhttp://:{port} {{\nbind 127.0.0.1\n\
                 reverse_proxy {backend}\nlog {{\noutput file access.log\n}}\n}}\n"
            );
            fs::write(folder.join("Caddyfile"), config).unwrap();
            let unpacked = build("").with_file_name("debian");
            let mut caddy = command!(unpacked.join("caddy/usr/bin/caddy"), "run");
            caddy.env("XDG_CONFIG_HOME", folder).env("XDG_DATA_HOME", folder);
            caddy
        })
    })
}
