//! Runs the current test again, in a process of its own and at real-time priority.
//!
//! There no other program takes a thread's CPU, and the runtime's threads do not take each other's
//! when they wake. Only interrupts and the hypervisor still can, so a few runs may disagree.

use std::{cell::RefCell, env, path::Path, process::Command, thread};

use crate::{command, wrapped};

/// This many runs of seven must agree. The first, which did not, is one of the seven.
const MAJORITY: usize = 4;
/// In the environment of a retrial, its number.
const RETRIAL: &str = "UGC_TEST_RETRIAL";
const REAL_TIME: [&str; 3] = ["chrt", "--rr", "1"];

thread_local! {
    /// What each retrial of this thread's test printed. One run serves all the labels in a test.
    static OUTPUTS: RefCell<Vec<String>> = RefCell::default();
}

/// Prints a verdict, in the form that [`ask_for`] looks for.
pub(super) fn announce(label: &str, verdict: &Result<String, String>) {
    match verdict {
        Ok(figures) => println!("{label}: agreed: {figures}"),
        Err(objection) => println!("{label}: refused: {objection}"),
    }
}

/// Succeeds if the durations called `label` agree in most runs. The error says how each went.
pub(super) fn ask_for(label: &str) -> Result<(), String> {
    // A retrial only announces its verdicts. The test that asked for it decides.
    if env::var_os(RETRIAL).is_some() {
        return Ok(());
    }
    let has = |output: &str, verdict| output.contains(&format!("\n{label}: {verdict}: "));
    OUTPUTS.with_borrow_mut(|outputs| {
        let runs = runs_until_most_agree(|number| {
            if outputs.len() < number {
                outputs.push(run_again(number));
            }
            has(&outputs[number - 1], "agreed") && !has(&outputs[number - 1], "refused")
        });
        let outcomes = || String::from_iter(outputs.iter().map(|output| outcome(label, output)));
        println!("{label}: agreed in {MAJORITY} of {} runs", runs.ok_or_else(outcomes)?);
        Ok(())
    })
}

/// Asks whether retrial 1, 2 and so on `agrees`, until either side has the majority.
fn runs_until_most_agree(mut agrees: impl FnMut(usize) -> bool) -> Option<usize> {
    let (mut agreed, mut refused) = (0, 1);
    while agreed < MAJORITY && refused < MAJORITY {
        if agrees(agreed + refused) {
            agreed += 1;
        } else {
            refused += 1;
        }
    }
    (agreed == MAJORITY).then_some(agreed + refused)
}

/// The verdicts on `label` in a run's output, or all of that if the run failed before it had one.
fn outcome(label: &str, output: &str) -> String {
    let prefix = format!("{label}: ");
    let verdicts: String =
        output.split_inclusive('\n').filter(|line| line.starts_with(&prefix)).collect();
    if verdicts.is_empty() { output.to_owned() } else { verdicts }
}

fn run_again(number: usize) -> String {
    let thread = thread::current();
    let test = thread.name().expect("the judge is called on the test's own thread");
    let output = command(&env::current_exe().unwrap(), test, number).output().unwrap();
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The command that runs one `test` of the executable `suite` as a retrial.
pub fn command(suite: &Path, test: &str, number: usize) -> Command {
    let mut again = with_priority(command!(suite, "--exact", test, "--show-output"));
    again.env(RETRIAL, number.to_string()).env_remove("RUST_TEST_NOCAPTURE");
    again
}

/// A cgroup may have no real-time budget. There the retrial takes its chances.
fn with_priority(command: Command) -> Command {
    let trial = wrapped(&REAL_TIME, &command!("true")).output();
    let is_allowed = trial.is_ok_and(|output| output.status.success());
    if is_allowed { wrapped(&REAL_TIME, &command) } else { command }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_runs_of_seven_decide_and_none_is_made_in_vain() {
        for (retrials, runs) in
            [("++++", Some(5)), ("--++++", Some(7)), ("---", None), ("+++---", None)]
        {
            let mut rest = retrials.chars();
            assert_eq!(runs_until_most_agree(|_| rest.next().unwrap() == '+'), runs, "{retrials}");
            assert_eq!(rest.next(), None, "{retrials}");
        }
    }
}
