//! ugc or one of its peers, running with its rows going to a file.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    libc::{SYS_epoll_pwait, SYS_epoll_wait, SYS_poll, SYS_ppoll},
    sys::signal::{self, Signal},
    time::clock_getcpuclockid,
    unistd::Pid,
};
use procfs::process::{FDTarget, Process};
use tempfile::NamedTempFile;

use super::{setup, target::Target};

const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
const SETTLING_TIME: Duration = Duration::from_secs(1);
const REPEAT_INTERVAL: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub enum Tool {
    /// With these options.
    Ugc(&'static [&'static str]),
    /// For this language.
    Bcc(&'static str),
    /// With this script of the benchmark's own.
    BccScript(&'static str),
    Javagc,
    /// With this script.
    Bpftrace(&'static str),
}

impl Tool {
    pub const ALL_FACTS: Self = Self::Ugc(&["--format", "json"]);

    pub fn attach(self, target: &Target) -> Result<Tracer> {
        Tracer::start(self, self.command().arg(target.pid()))
    }

    pub fn attach_to_all(self, targets: &[Target]) -> Result<Tracer> {
        Tracer::start(self, self.command().args(targets.iter().map(Target::pid)))
    }

    fn command(self) -> Command {
        // Without this, javagc keeps its banner to itself. The others go the same way, to be fair.
        let mut command = Command::new("stdbuf");
        command.arg("--output=L");
        match self {
            Self::Ugc(options) => command.arg(setup::ugc()).args(options),
            Self::Bcc(language) => (command.args(["/usr/sbin/ugc", "-l", language]))
                .env("BCC_KERNEL_SOURCE", setup::built("headers")),
            Self::BccScript(script) => (command.arg("/usr/bin/python3").arg(setup::source(script)))
                .env("BCC_KERNEL_SOURCE", setup::built("headers")),
            Self::Javagc => command.args(["/usr/sbin/javagc", "-p"]),
            Self::Bpftrace(script) => {
                command.args(["bpftrace", "-B", "full"]).arg(setup::source(script)).arg("-p")
            }
        };
        command
    }
}

pub struct Tracer {
    tool: Tool,
    child: Child,
    process: Process,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    pub time_to_live: Duration,
}

impl Tracer {
    /// ugc on every process, which is allowed only where they are all the benchmark's own.
    pub fn of_namespace(ugc: &Path) -> Result<Self> {
        Self::of_namespace_with(Command::new(ugc).args(["--format", "json"]))
    }

    pub fn of_namespace_with(ugc: &mut Command) -> Result<Self> {
        ensure!(std::process::id() == 1, "this needs a PID namespace of its own");
        Self::start(Tool::Ugc(&[]), ugc)
    }

    /// Returns once the probes are live and the tool waits for hits.
    fn start(tool: Tool, command: &mut Command) -> Result<Self> {
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        command.stdin(Stdio::null()).stdout(stdout.reopen()?).stderr(stderr.reopen()?);
        let began = Instant::now();
        let child = command.spawn()?;
        let process = Process::new(child.id() as i32)?;
        let mut tracer =
            Self { tool, child, process, stdout, stderr, time_to_live: Duration::ZERO };
        tracer.wait_until(Self::is_live)?;
        tracer.time_to_live = began.elapsed();
        tracer.wait_until(Self::is_waiting)?;
        Ok(tracer)
    }

    fn is_live(&self) -> Result<bool> {
        Ok(match self.tool {
            Tool::Ugc(_) | Tool::Javagc => self.stdout.as_file().metadata()?.len() > 0,
            // Their banners come early, or stay in a buffer.
            _ => self.is_waiting()? && self.has_perf_event()?,
        })
    }

    fn is_waiting(&self) -> Result<bool> {
        let call = fs::read_to_string(format!("/proc/{}/syscall", self.pid()))?;
        let number = call.split(' ').next().and_then(|number| number.parse().ok());
        Ok([SYS_poll, SYS_ppoll, SYS_epoll_wait, SYS_epoll_pwait].map(Some).contains(&number))
    }

    fn has_perf_event(&self) -> Result<bool> {
        let perf_event = FDTarget::AnonInode("[perf_event]".into());
        Ok(self.process.fd()?.flatten().any(|descriptor| descriptor.target == perf_event))
    }

    pub fn wait_until(&mut self, is_so: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while self.child.try_wait()?.is_none() {
            if is_so(self)? {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "the tracer is stuck: {}", self.complaints());
            thread::sleep(POLL_INTERVAL);
        }
        bail!("the tracer gave up: {}", self.complaints())
    }

    /// Sends Ctrl-C, and returns how long the tool took to exit.
    pub fn interrupt(&mut self) -> Result<Duration> {
        let began = self.send_interrupt()?;
        self.wait_for_exit()?;
        Ok(began.elapsed())
    }

    /// Returns when it was sent.
    pub fn send_interrupt(&mut self) -> Result<Instant> {
        // Otherwise a peer drops the hits that it has yet to read.
        self.wait_until(Self::is_waiting)?;
        let began = Instant::now();
        signal::kill(self.pid(), Signal::SIGINT)?;
        Ok(began)
    }

    pub fn wait_for_exit(&mut self) -> Result<()> {
        // BCC now and then goes on after a Ctrl-C.
        let mut repeat_at = Instant::now() + REPEAT_INTERVAL;
        while matches!(self.tool, Tool::Bcc(_)) && self.child.try_wait()?.is_none() {
            if Instant::now() >= repeat_at {
                signal::kill(self.pid(), Signal::SIGINT)?;
                repeat_at += REPEAT_INTERVAL;
            }
            thread::sleep(POLL_INTERVAL);
        }
        let status = self.child.wait()?;
        // The peers' clean-up fails where tracefs is not mounted, which changes no figure.
        let is_peer = !matches!(self.tool, Tool::Ugc(_));
        ensure!(status.success() || is_peer, "ugc ended with {status}: {}", self.complaints());
        Ok(())
    }

    /// Ends the tool, and returns how many collections it printed, as rows of a table or as JSON.
    pub fn finish(mut self) -> Result<usize> {
        self.interrupt()?;
        let rows = self.count_lines(is_row_of_collection)? + self.records("gc")?;
        ensure!(rows > 0 || !matches!(self.tool, Tool::Ugc(_)), "ugc showed no collection");
        Ok(rows)
    }

    /// The second column of each row of a table.
    pub fn durations(&self) -> Result<Vec<f64>> {
        let table = fs::read_to_string(&self.stdout)?;
        let rows = table.lines().filter(|line| is_row_of_collection(line));
        Ok(rows.filter_map(|row| row.split_whitespace().nth(1)?.parse().ok()).collect())
    }

    /// How many rows of a table of several processes are those of `target`.
    pub fn rows_of(&self, target: &Target) -> Result<usize> {
        let pid = target.pid();
        let has_pid = |line: &str| line.split_whitespace().take(3).any(|column| column == pid);
        self.count_lines(|line| is_row_of_collection(line) && has_pid(line))
    }

    pub fn records(&self, kind: &str) -> Result<usize> {
        let opening = format!(r#"{{"type":"{kind}""#);
        self.count_lines(|line| line.starts_with(&opening))
    }

    fn count_lines(&self, counts: impl Fn(&str) -> bool) -> Result<usize> {
        Ok(fs::read_to_string(&self.stdout)?.lines().filter(|line| counts(line)).count())
    }

    pub fn peak_mib(&self) -> Result<f64> {
        Ok(self.process.status()?.vmhwm.context("the tracer has ended")? as f64 / 1024.0)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        Ok(self.process.status()?.vmrss.context("the tracer has ended")? as f64 / 1024.0)
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(self.process.fd_count()?)
    }

    /// The share of a core that it uses over the next `time`.
    pub fn idle_percent(&self, time: Duration) -> Result<f64> {
        // Removing the last probes is work, not rest.
        thread::sleep(SETTLING_TIME);
        let (began, used) = (Instant::now(), self.cpu_time()?);
        thread::sleep(time);
        Ok((self.cpu_time()? - used).div_duration_f64(began.elapsed()) * 100.0)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        // ugc's children set and remove its probes.
        let stat = self.process.stat()?;
        let of_children = (stat.cutime + stat.cstime) as f64 / procfs::ticks_per_second() as f64;
        let own: Duration = clock_getcpuclockid(self.pid())?.now()?.into();
        Ok(own + Duration::from_secs_f64(of_children))
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.pid)
    }

    /// The time at the end of the line of `ugc -v` that has `words`.
    pub fn logged_time(&self, words: &str) -> Result<Duration> {
        let log = self.complaints();
        let line = log.lines().find(|line| line.contains(words));
        let line = line.with_context(|| format!("ugc logged no {words:?}"))?;
        Ok(Duration::from_nanos(line.split(' ').nth_back(1).unwrap_or_default().parse()?))
    }

    pub fn complaints(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap_or_default().trim().to_owned()
    }
}

fn is_row_of_collection(line: &str) -> bool {
    line.starts_with(|first: char| first.is_ascii_digit()) && !line.contains(" STALL ")
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
