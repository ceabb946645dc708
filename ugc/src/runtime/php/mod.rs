//! PHP. Reference counting frees most things at once; one function collects the cycles.
//!
//! A call of that function is not always one collection. It does nothing when no cycle is
//! suspected, or when a destructor calls it during a collection, and it collects twice when
//! destructors may have left more garbage. So a collection begins where the function increments
//! `runs`, the counter that `gc_status()` reports.
//!
//! In a thread-safe build each thread has a heap and a collector of its own.

mod counter;
mod functions;
mod meanings;
mod memory;
mod offsets;
mod opcache;
mod settings;
mod stack;

use std::mem;

use anyhow::Result;

use self::{
    counter::RunCounter,
    offsets::{function_entry, gc_globals},
};
use super::Runtime;
use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::{
        Begun, Cause, Count, Field, Hit, Key, Label, Mark, Open, OpenSpans, OwnCount,
        PAUSE_AT_ATTACH, Pairing, Plan, Planner, Probe, REFERENCE_COUNTING, Requests, Span,
        Tripwire, Value, Wants, Word, reuse,
    },
    record::{Fact, Facts, Heap},
    tuning::Meanings,
};

pub struct Php;

/// The objects collected since the request began.
const TOTAL_COLLECTED: Field<Word> = Field::new("total_collected");
/// The objects that one call collected.
const COLLECTED: Field<Count> = Field::new("collected");

#[derive(Clone, Copy, Debug)]
enum Role {
    /// The program calls `gc_collect_cycles()`, which always enters the collector.
    Asked,
    Enter,
    /// The call raises the count of runs, so it does collect.
    Run,
    Return,
    /// The return, in a build whose counters were not found.
    ReturnUncounted,
    /// A fatal error, after which PHP jumps out of whatever it was doing.
    Bailout,
}

impl Runtime for Php {
    fn language(&self) -> &'static str {
        "php"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        functions::is_in(binary)
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libphp"]
    }

    fn tripwire(&self, binary: &Binary) -> Result<Option<Tripwire>> {
        opcache::tripwire(binary)
    }

    fn heap_of(&self, tid: u32) -> Heap {
        Heap::OfThread(tid)
    }

    fn meanings(&self) -> &'static Meanings {
        &meanings::MEANINGS
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let (route, collector) = functions::collector(binary)?;
        let counter = RunCounter::in_function(&collector);
        let mut planner = Planner::new(binary, wants);
        planner.provides(&[Fact::CollectedObjects]);
        planner.limit(REFERENCE_COUNTING);
        planner.limit(PAUSE_AT_ATTACH);

        planner.entry(&collector, Probe::edge(Role::Enter).anchored().walked())?;
        if let Err(error) = planner.attempt(|planner| runs(planner, &collector, reuse(&counter)?)) {
            planner.blind_spot(format!(
                "collections that free nothing are missed, and a rerun after destructors shares \
                 the row of its first run: {error:#}"
            ));
            let exit = Probe::edge(Role::ReturnUncounted).read(COLLECTED, Value::RETURNED.int());
            planner.exits(&collector, exit)?;
        }
        let bailout = functions::bailout(binary);
        if bailout.and_then(|bailout| planner.entry(&bailout, Probe::edge(Role::Bailout))).is_err()
        {
            planner.limit("a collection that a fatal error in a destructor cuts short has no row");
        }
        let requests = planner.explicit(requests);
        let is_thread_safe = counter.as_ref().is_ok_and(|it| it.global.is_none());
        if is_thread_safe {
            planner.limit(
                "a thread-safe build has its settings and its heap in each thread, where ugc does \
                 not read them",
            );
        } else {
            planner.config(settings::reader);
            planner.heap_in_use(settings::usage);
        }
        planner.exhaustion_at_message("Allowed memory size exhausted", "Allowed memory size of %");
        planner.stacks(|_| reuse(&counter).and_then(|_| stack::walker(binary, is_thread_safe)));
        let runs = Runs { requests };
        Ok(planner.finish(route, functions::version(binary), runs))
    }
}

fn requests(planner: &mut Planner<Role>) -> Result<Requests> {
    let handlers =
        locate::listed_with(planner.binary, "gc_collect_cycles", function_entry::HANDLER)?;
    planner.entry(&handlers.one()?.named("gc_collect_cycles"), Probe::new(Role::Asked))?;
    Ok(Requests::probed_in(planner.binary))
}

/// Probes each increment of the counter `runs`, and the collector's exits.
fn runs(planner: &mut Planner<Role>, collector: &Found, counter: &RunCounter) -> Result<()> {
    for (address, runs) in &counter.increments {
        let collected = runs.clone().load(gc_globals::COLLECTED).unsigned();
        let probe = Probe::edge(Role::Run).read(TOTAL_COLLECTED, collected);
        planner.instruction(&format!("a run of {collector}"), *address, probe)?;
    }
    planner.exits(collector, Probe::edge(Role::Return).read(COLLECTED, Value::RETURNED.int()))?;
    if let Some(runs) = counter.global {
        planner.own_count(|_| Ok(OwnCount::sum_of([Value::global(runs).unsigned()])));
    }
    Ok(())
}

#[derive(Clone, Default)]
struct Runs {
    requests: Requests,
}

/// A call of the collector. Its span is its current run, which began at the entry or where the
/// first run ended.
struct Call {
    cause: Cause,
    is_running: bool,
    /// The thread's total as the current run began.
    total_before: Option<u64>,
    /// What the call has collected before its current run.
    collected: Option<u64>,
}

impl Begun for Call {
    fn label(&self) -> Option<Label> {
        Some("GC".into())
    }
}

impl Pairing for Runs {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let run = match role {
            Role::Asked => return self.requests.begin(hit.thread(), hit, spans),
            Role::Enter => {
                let explicit = self.requests.answer(hit.thread(), spans);
                let cause = Cause { backtrace: hit.backtrace.clone(), explicit };
                let call =
                    Call { cause, is_running: false, total_before: None, collected: Some(0) };
                return spans.begin_anchored(hit.call(), hit, call);
            }
            Role::Run => {
                latest_call(hit, spans).and_then(|key| spans.get::<Call>(key)?.start_run(hit))
            }
            Role::Return => {
                spans.end::<Call>(hit.call(), hit, "GC").and_then(|it| it.last_run(hit))
            }
            // Without the counter, a call that freed nothing may not have collected at all.
            Role::ReturnUncounted => (spans.end::<Call>(hit.call(), hit, "GC"))
                .filter(|_| hit.get(COLLECTED) > Some(0))
                .map(|call| call.collection(&hit.mark, hit.get(COLLECTED))),
            // Inside the collector only a destructor can raise a fatal error. Destructors run
            // during a collection, so the open call did collect, and gets its row.
            Role::Bailout => latest_call(hit, spans)
                .and_then(|key| Some(spans.take::<Call>(key)?.collection(&hit.mark, None))),
        };
        spans.report_all(run);
    }
}

/// The thread's most recent call. That need not be the deepest: one that never returned may lie
/// below it.
fn latest_call(hit: &Hit, spans: &mut OpenSpans) -> Option<Key> {
    let calls = Vec::from_iter(spans.keys::<Call>(hit.tid()));
    calls.into_iter().max_by_key(|&key| spans.get::<Call>(key).map(|call| call.begin.time))
}

impl Open<Call> {
    /// Returns the call's first run, if this is its second.
    fn start_run(&mut self, hit: &Hit) -> Option<Span> {
        let total = hit.get(TOTAL_COLLECTED);
        let totals = mem::replace(&mut self.total_before, total).zip(total);
        if !mem::replace(&mut self.is_running, true) {
            return None;
        }
        // The total has 32 bits, and a long-lived worker overflows it.
        let objects = totals.map(|(before, after)| (after.wrapping_sub(before) as u32).into());
        let first = self.collection(&hit.mark, objects);
        self.collected = self.collected.zip(objects).map(|(earlier, more)| earlier + more);
        self.begin = hit.mark;
        Some(first)
    }

    /// The call returns what all its runs have collected.
    fn last_run(&self, end: &Hit) -> Option<Span> {
        let objects = || end.get(COLLECTED)?.checked_sub(self.collected?);
        self.is_running.then(|| self.collection(&end.mark, objects()))
    }

    fn collection(&self, end: &Mark, objects: Option<u64>) -> Span {
        let count = objects.map_or("?".to_owned(), |objects| objects.to_string());
        let description = format!("GC collected {count} objects");
        self.begin
            .pause_until(end, "cycle collection", description)
            .with(Facts { collected_objects: objects, ..Facts::default() })
            .caused_by(&self.cause)
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, pair};

    /// Takes each hit's role, time, stack pointer and value. Gives begins, ends and objects.
    fn runs(hits: &[(Role, u64, u64, u64)]) -> Vec<(u64, u64, u64)> {
        let hits = hits.iter().map(|&(role, time, stack_pointer, value)| {
            let hit = Hit { stack_pointer, ..hit(time, 1) };
            match role {
                Return | ReturnUncounted => (role, hit.with(COLLECTED, value)),
                _ => (role, hit.with(TOTAL_COLLECTED, value)),
            }
        });
        let done = pair(Runs::default(), hits);
        done.iter().map(|c| (c.start_ns, c.end_ns(), c.facts.collected_objects.unwrap())).collect()
    }

    #[test]
    fn empty_and_nested_calls_are_no_runs_and_a_rerun_is_one() {
        let hits = [
            (Enter, 1, 900, 0),
            (Return, 2, 900, 0),
            (Enter, 10, 900, 0),
            (Run, 11, 800, 50),
            (Enter, 12, 500, 0),
            (Return, 13, 500, 0),
            (Run, 20, 800, 53),
            (Return, 30, 900, 10),
        ];
        assert_eq!(runs(&hits), [(10, 20, 3), (20, 30, 7)]);
    }

    #[test]
    fn a_run_that_never_returns_is_not_ended_by_a_later_call() {
        let hits = [
            (Enter, 1, 900, 0),
            (Run, 2, 800, 0),
            (Enter, 10, 950, 0),
            (Run, 11, 850, 0),
            (Return, 12, 950, 4),
            (Enter, 20, 900, 0),
            (Return, 21, 900, 0),
        ];
        assert_eq!(runs(&hits), [(10, 12, 4)]);
    }

    #[test]
    fn a_fatal_error_ends_a_run_and_nothing_else() {
        let roles = [Bailout, Return, Enter, Run, Bailout, Bailout, Enter];
        let hits = || roles.into_iter().zip(0..).map(|(role, time)| (role, hit(time, 1)));
        assert_eq!(loose_ends(Runs::default(), hits()), ["..1 GC", "6.. GC"]);
        let [_, run] = &pair(Runs::default(), hits())[..] else { panic!("not one run") };
        assert_eq!((run.start_ns, run.end_ns(), run.facts.collected_objects), (2, 4, None));
    }

    #[test]
    fn the_total_may_overflow() {
        let hits = [
            (Enter, 1, 900, 0),
            (Run, 2, 800, u32::MAX.into()),
            (Run, 3, 800, 4),
            (Return, 4, 900, 6),
        ];
        assert_eq!(runs(&hits), [(1, 3, 5), (3, 4, 1)]);
    }

    #[test]
    fn without_counters_only_calls_that_freed_something_are_shown() {
        let hits = [
            (Enter, 1, 900, 0),
            (Enter, 2, 500, 0),
            (ReturnUncounted, 3, 500, 0),
            (ReturnUncounted, 4, 900, 6),
        ];
        assert_eq!(runs(&hits), [(1, 4, 6)]);
    }
}
