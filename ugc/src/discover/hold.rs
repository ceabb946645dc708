//! Holds a started command still, for the moment that it takes to probe the code it has just loaded.
//!
//! This uses ptrace, because the kernel resumes a tracee whose tracer dies. A process is stopped at
//! `exec` and `fork`, and until it has a runtime also at each system call, to catch the loading of
//! a library. Every signal to a tracee goes through ugc, so the hold ends as soon as it can.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    sys::ptrace::{self, Options},
    unistd::Pid,
};

/// A launcher loads its runtime long before this many system calls. What has none by then runs at
/// full speed, and is left to the watch.
const MAX_STEPS: u32 = 5000;
/// How long a process with a runtime stays held, in case it is a wrapper that starts another.
const GRACE: Duration = Duration::from_secs(2);

/// A process that stands still. PIDs are those of ugc's system calls.
#[derive(Clone, Copy)]
pub enum Event {
    /// It has loaded a program or a library.
    Loaded(u32),
    /// It is a new descendant.
    Forked(u32),
    /// It is a zombie, whose CPU time can still be read.
    Exited { pid: u32, status: u8 },
}

#[derive(Default)]
struct Tracee {
    steps_left: u32,
    /// Whether it has mapped code from a file that it has not closed yet.
    is_loading: bool,
    has_runtime: bool,
    /// Whether it has gone past the point up to which its libraries are caught.
    runs_free: bool,
    release_at: Option<Instant>,
}

pub struct Hold {
    tracees: HashMap<Pid, Tracee>,
    follow: bool,
    is_ending: bool,
}

impl Hold {
    pub(super) fn new(pid: Pid, follow: bool) -> Self {
        let options = Options::PTRACE_O_TRACESYSGOOD
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK;
        let mut tracees = HashMap::new();
        match ptrace::seize(pid, options) {
            Ok(()) => drop(tracees.insert(pid, Tracee::default())),
            Err(error) => log::warn!(
                "cannot hold the command while attaching (ptrace: {error}), so its first collections may be missed"
            ),
        }
        Self { tracees, follow, is_ending: false }
    }

    pub(super) fn next_event(&mut self) -> Option<Event> {
        loop {
            let (pid, status) = next_change()?;
            let event = match status {
                Status::Exited(status) => Some(Event::Exited { pid: pid.as_raw() as u32, status }),
                Status::Stopped(code) => self.stopped(pid, code),
            };
            if event.is_some() {
                return event;
            }
        }
    }

    fn stopped(&mut self, pid: Pid, code: i32) -> Option<Event> {
        let (signal, event, raw_pid) = (code & 0xff, code >> 8, pid.as_raw() as u32);
        let is_new = !self.tracees.contains_key(&pid);
        let tracee = self.tracees.entry(pid).or_default();
        match event {
            _ if is_new && !self.is_ending => return Some(Event::Forked(raw_pid)),
            libc::PTRACE_EVENT_EXEC => {
                *tracee = Tracee { steps_left: MAX_STEPS, ..Tracee::default() };
                return Some(Event::Loaded(raw_pid));
            }
            // Job control has stopped it, and it must stay so.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP && !self.is_ending => {
                request(libc::PTRACE_LISTEN, pid, 0)
            }
            0 if signal == libc::SIGTRAP | 0x80 => {
                if tracee.finishes_loading(pid) {
                    return Some(Event::Loaded(raw_pid));
                }
                self.restart(pid, 0);
            }
            0 => {
                // Some runtimes stop their threads with signals, which a detour would slow.
                if tracee.has_runtime && signal != libc::SIGCHLD {
                    tracee.release_at = Some(Instant::now());
                }
                self.restart(pid, signal);
            }
            _ => self.restart(pid, 0),
        }
        None
    }

    /// Lets the process of an event go on.
    pub fn resume(&mut self, event: Event, has_runtime: bool) {
        let (Event::Loaded(pid) | Event::Forked(pid) | Event::Exited { pid, .. }) = event;
        let pid = Pid::from_raw(pid as i32);
        if let Event::Exited { .. } = event {
            self.tracees.remove(&pid);
            wait(libc::P_PID, pid, libc::WEXITED);
            return;
        }
        if let Some(tracee) = self.tracees.get_mut(&pid).filter(|_| has_runtime) {
            // Under --follow any later fork must be caught.
            let release_at = (!self.follow).then(|| Instant::now() + GRACE);
            *tracee = Tracee { has_runtime, runs_free: true, release_at, ..Tracee::default() };
        }
        self.restart(pid, 0);
    }

    /// Whether `pid` cannot run code that it has just loaded before ugc has had a look.
    pub fn catches_loads_of(&self, pid: u32) -> bool {
        self.tracees.get(&Pid::from_raw(pid as i32)).is_some_and(|tracee| !tracee.runs_free)
    }

    /// Lets go of a process that stands still, for good.
    pub fn release(&mut self, pid: u32) {
        let pid = Pid::from_raw(pid as i32);
        self.tracees.remove(&pid);
        request(libc::PTRACE_DETACH, pid, 0);
    }

    fn restart(&mut self, pid: Pid, signal: i32) {
        let Some(tracee) = self.tracees.get(&pid) else { return };
        if self.is_ending || tracee.release_at.is_some_and(|at| at <= Instant::now()) {
            self.tracees.remove(&pid);
            request(libc::PTRACE_DETACH, pid, signal);
        } else {
            request(
                if tracee.steps_left > 0 { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT },
                pid,
                signal,
            );
        }
    }

    /// Stops the processes whose time is up: only a stopped one can be let go.
    pub fn release_overdue(&mut self) {
        let now = Instant::now();
        let is_ending = self.is_ending;
        self.tracees.retain(|&pid, tracee| {
            let is_overdue = is_ending || tracee.release_at.is_some_and(|at| at <= now);
            !is_overdue || ptrace::interrupt(pid) != Err(Errno::ESRCH)
        });
    }

    pub fn release_all(&mut self) {
        self.is_ending = true;
        self.release_overdue();
    }
}

impl Tracee {
    /// A loader maps all of a library, and then closes it.
    fn finishes_loading(&mut self, pid: Pid) -> bool {
        let Ok(call) = ptrace::syscall_info(pid) else { return false };
        if call.op != libc::PTRACE_SYSCALL_INFO_ENTRY {
            return false;
        }
        self.steps_left = self.steps_left.saturating_sub(1);
        self.runs_free = self.steps_left == 0;
        // SAFETY: `op` says which member of the union the kernel filled.
        let entry = unsafe { call.u.entry };
        let (protection, flags) = (entry.args[2] as i32, entry.args[3] as i32);
        match entry.nr as libc::c_long {
            libc::SYS_mmap => {
                self.is_loading |=
                    protection & libc::PROT_EXEC != 0 && flags & libc::MAP_ANONYMOUS == 0
            }
            libc::SYS_close => return std::mem::take(&mut self.is_loading),
            _ => {}
        }
        false
    }
}

enum Status {
    Exited(u8),
    /// The signal, with a ptrace event above its low byte.
    Stopped(i32),
}

/// The next child or tracee that has stopped or exited. One that has exited is not reaped.
fn next_change() -> Option<(Pid, Status)> {
    let (pid, code, status) = wait(libc::P_ALL, Pid::from_raw(0), libc::WEXITED | libc::WNOWAIT)?;
    let status = match code {
        libc::CLD_EXITED => Status::Exited(status as u8),
        libc::CLD_KILLED | libc::CLD_DUMPED => Status::Exited(128 + status as u8),
        // The stop stays unreported, so a signal in it is still delivered if ugc dies.
        _ => Status::Stopped(status),
    };
    Some((pid, status))
}

/// nix's calls know no real-time signals, with which a tracee may stop like with any other.
fn wait(kind: libc::idtype_t, pid: Pid, flags: i32) -> Option<(Pid, i32, i32)> {
    // SAFETY: the kernel fills `info` as for SIGCHLD, or leaves it zero.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(
            kind,
            pid.as_raw() as libc::id_t,
            &mut info,
            flags | libc::WNOHANG | libc::__WALL,
        );
        (info.si_pid() != 0).then(|| (Pid::from_raw(info.si_pid()), info.si_code, info.si_status()))
    }
}

/// Restarts a tracee. That fails only if it was killed meanwhile, which is reported in its turn.
fn request(request: libc::c_uint, pid: Pid, signal: i32) {
    // SAFETY: these requests take no address.
    unsafe { libc::ptrace(request, pid.as_raw(), 0usize, signal as usize) };
}
