//! Signals and job control under `ugc -- COMMAND`.

use std::{fs, os::unix::process::CommandExt, process::Command};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use ugc_tests::{
    Child, Screen, command, program, run, signal, status_of, stop, ugc, wait_for_state, wait_until,
    wrapped,
};

use crate::{PYTHON, command::pid_of_obedient, tell};

const GROUP_SIGNALS: [Signal; 5] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];

/// ugc in a process group of its own, as a shell starts it, with a Python program as its command.
struct Job {
    ugc: Child,
    command: u32,
    group: Group,
}

/// If a test fails, its command must not stay behind, stopped or deaf to signals.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = killpg(self.0, Signal::SIGKILL);
        }
    }
}

impl Job {
    fn start(ugc: &Command, script: &str) -> Self {
        let mut job = wrapped(&["env", "--default-signal"], ugc);
        let mut ugc = Child::spawn(job.arg(PYTHON).arg(program(script)).process_group(0));
        let group = Group(Pid::from_raw(ugc.pid() as i32));
        Self { command: pid_of_obedient(&mut ugc), ugc, group }
    }

    fn signal_group(&self, signal: Signal) {
        killpg(self.group.0, signal).unwrap();
    }

    fn children_of_ugc(&self) -> Vec<u32> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.ugc.pid())).unwrap();
        let lists: String = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok())
            .collect();
        lists.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Sends each of [`GROUP_SIGNALS`] with `send`, and checks that `signals.py` gets it once.
    fn assert_each_arrives_once(mut self, send: impl Fn(&Self, Signal)) {
        for signal in GROUP_SIGNALS {
            send(&self, signal);
            self.ugc.wait_for(&format!("signal {}", signal as i32));
        }
        // ugc relays in order, so a second copy of any would come before this.
        let output = self.ugc.end_with(Signal::SIGTERM).succeeded().stdout;
        let received: Vec<_> =
            output.lines().filter_map(|line| line.strip_prefix("signal ")).collect();
        assert_eq!(received, GROUP_SIGNALS.map(|signal| (signal as i32).to_string()));
    }
}

/// With these options ugc prints nothing.
fn quiet(options: &str) -> Command {
    ugc(&format!("-q -M 100000 {options}"))
}

#[test]
fn a_signal_to_the_group_arrives_once() {
    // `setsid` takes the command out of the group, so that only ugc can pass the signal on.
    for options in ["--", "-f --", "-- setsid"] {
        Job::start(&quiet(options), "signals.py").assert_each_arrives_once(Job::signal_group);
    }
}

#[test]
fn a_signal_to_the_group_arrives_once_where_there_is_no_cat() {
    let hide_cat = "mount --bind /dev/null /bin/cat && exec \"$@\"";
    let ugc = wrapped(&["unshare", "--mount", "sh", "-c", hide_cat, "-"], &quiet("--"));
    Job::start(&ugc, "signals.py").assert_each_arrives_once(Job::signal_group);
}

#[test]
fn a_signal_to_each_process_as_systemd_sends_it_arrives_once() {
    Job::start(&quiet("--"), "signals.py").assert_each_arrives_once(|job, sent| {
        // However slow this test is, to ugc they come at the same moment.
        stop(job.ugc.pid());
        job.ugc.signal(sent);
        job.children_of_ugc().into_iter().for_each(|child| signal(child, sent));
        job.ugc.signal(Signal::SIGCONT);
    });
}

#[test]
fn any_signal_to_ugc_alone_is_relayed_and_a_stop_that_the_command_ignores_stops_nothing() {
    let mut job = Job::start(&quiet("--"), "signals.py");
    job.signal_group(Signal::SIGTSTP);
    let real_time = 40;
    let others = [Signal::SIGABRT, Signal::SIGPIPE, Signal::SIGALRM, Signal::SIGWINCH];
    for number in others.map(|signal| signal as i32).into_iter().chain([real_time]) {
        run(&mut command!("sh", "-c", format!("kill -{number} {}", job.ugc.pid())));
        job.ugc.wait_for(&format!("signal {number}"));
    }
    job.ugc.end_with(Signal::SIGTERM).succeeded();
}

#[test]
fn the_bystander_does_not_look_like_ugc_and_dies_with_it() {
    let job = Job::start(&quiet("--"), "obey.py");
    let bystander = wait_until("a child of ugc runs cat", || {
        let runs_cat = |pid: &u32| {
            fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words == b"cat\0")
        };
        job.children_of_ugc().into_iter().find(runs_cat)
    });
    assert_eq!(status_of(bystander, "Name").unwrap(), "cat");
    assert_eq!(
        fs::read_link(format!("/proc/{bystander}/exe")).unwrap(),
        fs::canonicalize("/bin/cat").unwrap()
    );
    job.ugc.end_with(Signal::SIGKILL);
    wait_until("it is gone", || {
        status_of(bystander, "State").is_none_or(|state| state.starts_with('Z')).then_some(())
    });
}

#[test]
fn the_hold_lets_go_while_the_job_is_stopped_and_catches_forks_afterwards() {
    let mut job = Job::start(&ugc("-f --"), "obey.py");
    // Like an editor, it tidies up and then stops itself.
    tell(
        &mut job.ugc,
        "import signal; signal.signal(signal.SIGTSTP, lambda *_: os.kill(os.getpid(), signal.SIGSTOP))",
    );
    wait_for_state(job.command, 'S');
    job.signal_group(Signal::SIGTSTP);
    wait_for_state(job.ugc.pid(), 'T');
    wait_for_state(job.command, 'T');
    assert_eq!(status_of(job.command, "TracerPid").unwrap(), "0");

    job.signal_group(Signal::SIGCONT);
    wait_until("it is held again", || (status_of(job.command, "TracerPid")? != "0").then_some(()));
    tell(&mut job.ugc, "os.wait() if os.fork() else (gc.collect(), os._exit(0))");
    assert_eq!(job.ugc.finish().succeeded().stdout.matches("gen 2 GC").count(), 1);
}

#[test]
fn under_follow_a_storm_of_signals_ends_the_hold_with_a_warning() {
    let mut job = Job::start(&quiet("-f --"), "obey.py");
    tell(
        &mut job.ugc,
        "import signal; is_held = lambda: 'TracerPid:\\t0' not in open('/proc/self/status').read()",
    );
    job.ugc.send("while is_held(): [signal.raise_signal(signal.SIGURG) for _ in range(100)]");
    job.ugc.wait_for_stderr("signals a second");
    job.ugc.finish().succeeded();
}

fn interactive_shell() -> Screen {
    let ugc = format!("UGC={}", ugc("").get_program().display());
    let script = format!("SCRIPT={}", program("continued.js").display());
    let mut shell = command!("env", ugc, script, "PS1=prompt>", "HISTFILE=", "NODE_REPL_HISTORY=");
    // With -b, bash reports a job's stop at once.
    let screen = Screen::running(shell.args(["bash", "--norc", "--noediting", "-b", "-i"]));
    screen.wait_for("prompt>");
    screen
}

#[test]
fn ctrl_z_fg_and_bg_work() {
    for command in ["-- node $SCRIPT", "-f -- node $SCRIPT", "-- sh -c 'node $SCRIPT; true'"] {
        let screen = interactive_shell();
        screen.type_line(&format!("$UGC -M 100000 {command}"));
        screen.wait_for("ready");
        for (count, resume) in [(1, "fg"), (2, "fg"), (3, "bg")] {
            screen.press("C-z");
            screen.wait_for("Stopped");
            screen.type_line(&format!("printf '\\033[H\\033[J'; {resume}"));
            screen.wait_for(&format!("continued {count}"));
        }
        screen.type_line("kill %1; wait $!; echo ended with $?");
        screen.wait_for("ended with 143");
    }
}

/// Node's prompt reads Ctrl-Z as a key, and then stops only its own process.
#[test]
fn ctrl_z_at_nodes_prompt_returns_to_the_shell() {
    for command in ["-- node", "-f -- sh -c 'exec node'"] {
        let screen = interactive_shell();
        screen.type_line(&format!("$UGC -q -M 100000 {command}"));
        screen.wait_for("Welcome to Node");
        screen.type_line("process.on('SIGCONT', () => console.log(6 * 7000)); 7 * 8000");
        screen.wait_for("56000");
        screen.press("C-z");
        screen.wait_for("Stopped");
        screen.type_line("fg; echo ended with $?");
        screen.wait_for("42000");
        screen.type_line("process.exit(5)");
        screen.wait_for("ended with 5");
    }
}

#[test]
fn a_job_that_reads_the_terminal_in_the_background_stops_until_fg() {
    let screen = interactive_shell();
    screen.type_line("$UGC -- sed s/ping/pong/ &");
    screen.wait_for("Stopped");
    screen.type_line("fg");
    screen.type_line("ping");
    screen.wait_for("\npong");
}
