//! Real servers, on loopback, in a PID namespace that ends them all.

use std::{
    env, fs,
    io::{Read, Write},
    iter,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU16, Ordering},
};

use tempfile::TempDir;

use crate::{
    Child, command,
    namespace::{Namespace, child_of, children_of},
    program, scratch, wait_until,
};

const TOMCAT: &str = "/usr/share/tomcat10";

/// Each server gets a folder of its own name, with the applications of `tests/programs/servers`.
pub struct Host {
    pub namespace: Namespace,
    dir: TempDir,
}

pub struct Server {
    pub address: String,
    pub folder: PathBuf,
    nsenter: Child,
}

/// The body of the answer, if it has the status 200.
pub fn get(address: &str, path: &str) -> Option<String> {
    get_on(TcpStream::connect(address).ok()?, path)
}

pub fn get_on(mut stream: TcpStream, path: &str) -> Option<String> {
    let mut response = String::new();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
        .and_then(|()| stream.read_to_string(&mut response))
        .ok()?;
    Some(response.split_once("\r\n\r\n").filter(|(head, _)| head.contains(" 200 "))?.1.to_owned())
}

/// A port for a server that cannot choose its own. No other test takes it before the server does,
/// because each has its own range, below those that the kernel hands out.
pub fn free_port() -> u16 {
    const FIRST: u16 = 20_000;
    const PER_TEST: u16 = 100;
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let slot = env::var("NEXTEST_TEST_GLOBAL_SLOT").map_or(0, |slot| slot.parse().unwrap());
    let next = || FIRST + slot * PER_TEST + TAKEN.fetch_add(1, Ordering::Relaxed);
    iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

impl Host {
    pub fn create() -> Self {
        Self { namespace: Namespace::create(), dir: scratch() }
    }

    /// Starts the command that `server` makes of a port and a folder, in that folder.
    pub fn start(&self, name: &str, server: impl FnOnce(u16, &Path) -> Command) -> Server {
        let (port, folder) = (free_port(), self.dir.path().join(name));
        fs::create_dir(&folder).unwrap();
        for file in ["checkout.py", "search.py", "waiting.py", "config.ru", "server.js"] {
            fs::copy(program("servers").join(file), folder.join(file)).unwrap();
        }
        let in_folder = ["env", "-C", folder.to_str().unwrap()];
        let command = crate::wrapped(&in_folder, &server(port, &folder));
        let nsenter = Child::spawn(&mut self.namespace.inside(&command));
        Server { address: format!("127.0.0.1:{port}"), folder, nsenter }
    }

    /// A proxy for `backend`. `logging` goes into its `http` block.
    pub fn nginx(&self, backend: &str, logging: &str) -> Server {
        self.start("nginx", |port, folder| {
            let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
            let config = format!(
                "daemon off; master_process off; pid nginx.pid; events {{}}
                 http {{
                   {logging} {}
                   server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://{backend}; }} }}
                 }}",
                temporary.map(|name| format!("{name}_temp_path .;")).concat(),
            );
            fs::write(folder.join("nginx.conf"), config).unwrap();
            command!("/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf")
        })
    }

    /// `log_pattern` is that of its access log, `logs/requests.csv`.
    pub fn tomcat(&self, name: &str, java_options: &str, log_pattern: &str) -> Server {
        self.start(name, |port, base| {
            for folder in ["conf", "logs", "temp", "webapps/ROOT"] {
                fs::create_dir_all(base.join(folder)).unwrap();
            }
            let servers = program("servers");
            for (file, to) in
                [("server.xml", "conf"), ("web.xml", "conf"), ("index.jsp", "webapps/ROOT")]
            {
                fs::copy(servers.join(file), base.join(to).join(file)).unwrap();
            }
            let properties = format!(
                "common.loader={TOMCAT}/lib/*.jar\nport={port}\nlog_pattern={log_pattern}\n\
                 tomcat.util.scan.StandardJarScanFilter.jarsToSkip=*.jar\n"
            );
            fs::write(base.join("conf/catalina.properties"), properties).unwrap();
            let mut catalina = command!(Path::new(TOMCAT).join("bin/catalina.sh"), "run");
            catalina.env("CATALINA_BASE", base).env("CATALINA_OPTS", java_options);
            catalina.env("JAVA_HOME", "/usr/lib/jvm/java-17-openjdk-amd64");
            catalina
        })
    }
}

impl Server {
    #[track_caller]
    pub fn request(&self, query: &str) {
        let answer = get(&self.address, &format!("/?{query}"));
        assert!(answer.as_ref().is_some_and(|body| body.contains("ok")), "{answer:?}");
    }

    /// Waits until it answers, and has so many workers.
    pub fn wait_until_ready(&self, workers: usize) {
        wait_until(&format!("{:?} answers", self.folder), || get(&self.address, "/"));
        wait_until("it has its workers", || (self.pids().len() > workers).then_some(()));
    }

    /// Those of the server and of its workers, as the test sees them.
    pub fn pids(&self) -> Vec<u32> {
        let server = child_of(self.nsenter.pid());
        [vec![server], children_of(server)].concat()
    }
}
