//! The command that shows what a growing part of memory holds.

use super::case::Case;
use crate::{
    analysis::memory::Source,
    record::Finding,
    tuning::{Part, Step},
};

pub fn part_of(source: Source) -> Part {
    match source {
        Source::Metaspace => Part::Metaspace,
        Source::Outside => Part::Native,
        // Objects of the heap hold external memory, and all that a runtime without sizes has.
        _ => Part::Heap,
    }
}

pub fn add_step(finding: &mut Finding, case: &Case, part: Part) {
    let Some(Step { shows, command, cost, runs_inside }) = case.meanings.memory.step(part) else {
        return;
    };
    let inside = case.ns_pid.filter(|_| runs_inside);
    let (command, place) = match (case.has_ended, inside) {
        (true, _) => (command.to_owned(), " on the process that takes its place"),
        (false, Some(pid)) => (command.replace("PID", &pid.to_string()), " in its container"),
        (false, None) => (command.replace("PID", &case.pid.to_string()), ""),
    };
    finding.text += &format!(" To see {shows}, run `{command}`{place}. {cost}.");
    finding.next_step = Some(command);
}
