//! A process that a test has started. It does not outlive the test.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{self, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::Instant,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{patience, wait_for_state, wait_until};

/// Signals a child of the test, or a descendant.
pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// Returns once the process stands still.
pub fn stop(pid: u32) {
    signal(pid, Signal::SIGSTOP);
    wait_for_state(pid, 'T');
}

pub struct Child {
    process: process::Child,
    stdout: Stream,
    stderr: Stream,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Read on a thread of its own, so that the child never waits for the test.
struct Stream {
    lines: Receiver<String>,
    seen: String,
}

impl Stream {
    fn new(pipe: Option<impl Read + Send + 'static>) -> Self {
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in pipe.into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n')) {
                let _ = sender.send(String::from_utf8_lossy(&line.unwrap()).into_owned());
            }
        });
        Self { lines, seen: String::new() }
    }

    fn next(&mut self) -> Option<String> {
        match self.lines.recv_timeout(patience()) {
            Err(RecvTimeoutError::Timeout) => {
                panic!("gave up waiting for output after:\n{}", self.seen)
            }
            line => line.ok().inspect(|line| self.seen += &format!("{line}\n")),
        }
    }

    fn find(&mut self, text: &str) -> Option<String> {
        // ugc writes a record each second, so lines may keep coming without the one awaited.
        let deadline = Instant::now() + patience();
        loop {
            let line = self.next()?;
            if line.contains(text) {
                return Some(line);
            }
            assert!(Instant::now() < deadline, "gave up waiting for {text:?} in:\n{}", self.seen);
        }
    }

    fn all(&mut self) -> String {
        while self.next().is_some() {}
        std::mem::take(&mut self.seen)
    }
}

impl Child {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_stdout(command, Stdio::piped())
    }

    pub fn spawn_with_stdout(command: &mut Command, stdout: impl Into<Stdio>) -> Self {
        // With this variable, Python writes a line in pieces, and ugc's rows on the same pipe get
        // between them.
        command.env_remove("PYTHONUNBUFFERED");
        let mut process =
            (command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped()).spawn())
                .unwrap_or_else(|error| {
                    panic!("cannot run {command:?}: {error}; `cargo xtask full` installs it")
                });
        let (stdout, stderr) =
            (Stream::new(process.stdout.take()), Stream::new(process.stderr.take()));
        Self { process, stdout, stderr }
    }

    /// Starts a target, and waits until it says that it is ready.
    pub fn ready(command: &mut Command) -> Self {
        let mut child = Self::spawn(command);
        child.wait_for("ready");
        child
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The next line on stdout that contains `text`.
    pub fn wait_for(&mut self, text: &str) -> String {
        self.stdout.find(text).unwrap_or_else(|| {
            panic!("no {text:?} in:\n{}\n{}", self.stdout.all(), self.stderr.all())
        })
    }

    pub fn wait_for_stderr(&mut self, text: &str) -> String {
        self.stderr.find(text).unwrap_or_else(|| panic!("no {text:?} in:\n{}", self.stderr.all()))
    }

    pub fn send(&mut self, line: &str) {
        // In one write: a target that waits for one byte may be gone before a second.
        self.process.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// How many of its descriptors are of `kind`, such as `bpf-prog`. Others may close meanwhile.
    pub fn descriptors_of(&self, kind: &str) -> usize {
        Self::descriptors_in(self.pid(), kind)
    }

    /// As [`Self::descriptors_of`], for a descendant.
    pub fn descriptors_in(pid: u32, kind: &str) -> usize {
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let links = descriptors.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        links.filter(|link| link.ends_with(format!("anon_inode:{kind}"))).count()
    }

    pub fn signal(&self, signal: Signal) {
        self::signal(self.pid(), signal);
    }

    /// Closes its stdin, and waits for its exit. The output includes what was waited for.
    pub fn finish(mut self) -> Finished {
        self.process.stdin = None;
        let status = wait_until("a process exits", || self.process.try_wait().unwrap());
        Finished { status, stdout: self.stdout.all(), stderr: self.stderr.all() }
    }

    pub fn end_with(self, signal: Signal) -> Finished {
        self.signal(signal);
        self.finish()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stderr, self.end_of_stdout());
        self
    }

    /// A JVM that crashes says why on stdout.
    fn end_of_stdout(&self) -> String {
        let lines: Vec<&str> = self.stdout.lines().collect();
        format!("The end of stdout:\n{}", lines[lines.len().saturating_sub(30)..].join("\n"))
    }

    /// Checks for one message with all of `words`, and no data.
    #[track_caller]
    pub fn assert_failed(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status.code(), &*self.stdout), (Some(status), ""), "{}", self.stderr);
        assert!(
            words.iter().all(|word| self.stderr.contains(word)),
            "not all of {words:?} in: {}",
            self.stderr
        );
        assert!(status == 2 || self.stderr.lines().count() == 1, "{}", self.stderr);
    }
}
