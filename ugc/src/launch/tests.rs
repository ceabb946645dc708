//! Holds real commands, which takes no privilege. The test plays the session.

use std::{env, os::unix::process::CommandExt, process, thread};

use nix::{
    sys::signal::{self, Signal},
    unistd::Pid,
};

use super::{inherited::supervised_signals, *};

/// The supervisor reaps every child of its process, and needs SIGCHLD blocked in every thread. So
/// the calling test runs again in a process of its own, and only there is `test` called.
fn hold_script(script: &str, follow: bool, test: impl AsyncFnOnce(Command)) {
    const IS_ALONE: &str = "UGC_TEST_IS_ALONE";
    if env::var_os(IS_ALONE).is_some() {
        let words = ["sh", "-c", script].map(OsString::from);
        let holder = Holder::fork(follow).unwrap();
        let command = Command::start(&words, holder, block_signals().unwrap(), drop).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let limit = std::time::Duration::from_secs(60);
        return runtime
            .block_on(async { tokio::time::timeout(limit, test(command)).await })
            .unwrap();
    }
    let mut again = process::Command::new(env::current_exe().unwrap());
    again
        .args(["--exact", thread::current().name().unwrap()])
        .env(IS_ALONE, "1")
        .env_remove("SUDO_UID");
    // SAFETY: setting the signal mask is async-signal-safe.
    unsafe { again.pre_exec(|| Ok(supervised_signals().thread_block()?)) };
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains(" 1 passed"), "{report}");
}

#[derive(Default)]
struct History {
    causes: Vec<Cause>,
    exits: Vec<(u32, Option<u64>)>,
    status: u8,
    left: Vec<u32>,
}

async fn answer_all(command: &mut Command, verdict: Verdict) -> History {
    let mut history = History::default();
    loop {
        match command.next_event().await {
            Event::Stopped(stop) => {
                history.causes.push(stop.cause);
                stop.resume(verdict);
            }
            Event::Exited { pid, cpu_ns } => history.exits.push((pid, cpu_ns)),
            Event::Interrupted => {}
            Event::Finished { status, left, .. } => return History { status, left, ..history },
        }
    }
}

#[test]
fn a_stop_that_nobody_answers_ends_at_its_deadline() {
    hold_script("exit 7", false, async |mut command| {
        let Event::Stopped(unanswered) = command.next_event().await else { panic!("no stop") };
        assert_eq!((command.members(), unanswered.cause), (vec![unanswered.pid], Cause::Exec));
        assert!(unanswered.held().is_still_stopped() && command.catches_loads_of(unanswered.pid));

        let History { status, exits, .. } = answer_all(&mut command, Verdict::Unknown).await;
        assert_eq!(status, 7);
        assert!(!unanswered.held().is_still_stopped());
        assert!(matches!(exits[..], [(pid, Some(1..))] if pid == unanswered.pid), "{exits:?}");
    });
}

const THREE_RUNS: &str = "/bin/true; /bin/true; LD_BIND_NOW=1 /bin/true; :";

fn count(history: &History, cause: Cause) -> usize {
    history.causes.iter().filter(|&&seen| seen == cause).count()
}

#[test]
fn a_plain_program_is_reported_again_only_with_other_loader_variables() {
    hold_script(THREE_RUNS, false, async |mut command| {
        let history = answer_all(&mut command, Verdict::NoRuntime).await;
        assert_eq!((count(&history, Cause::Exec), history.exits.len()), (3, 3));
    });
}

#[test]
fn a_program_without_a_verdict_is_reported_every_time() {
    hold_script(THREE_RUNS, false, async |mut command| {
        assert_eq!(count(&answer_all(&mut command, Verdict::Unknown).await, Cause::Exec), 4);
    });
}

#[test]
fn a_daemon_is_left_behind_even_by_a_runtime_whose_children_are_not_held() {
    hold_script("(sleep 60 >&- 2>&- &); :", false, async |mut command| {
        let history = answer_all(&mut command, Verdict::Runtime).await;
        let [daemon] = history.left[..] else { panic!("{:?}", history.left) };
        let members = command.members();
        signal::kill(Pid::from_raw(daemon as i32), Signal::SIGKILL).unwrap();
        assert_eq!((count(&history, Cause::Fork), members), (0, vec![]));
    });
}

#[test]
fn under_follow_a_daemon_is_held_after_the_command_has_finished() {
    hold_script("(sleep 60 >&- 2>&- &); :", true, async |mut command| {
        let history = answer_all(&mut command, Verdict::Runtime).await;
        let [daemon] = history.left[..] else { panic!("{:?}", history.left) };
        let members = command.members();
        signal::kill(Pid::from_raw(daemon as i32), Signal::SIGKILL).unwrap();
        assert_eq!(members, [daemon]);
        while !matches!(command.next_event().await, Event::Exited { pid, .. } if pid == daemon) {}
    });
}
