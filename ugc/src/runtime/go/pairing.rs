//! Turns Go's hits into pauses and concurrent cycles.

use super::{CYCLE, HEAP_AFTER, HEAP_BEFORE, Role};
use crate::{
    hit::{Hit, Mark},
    record::Facts,
    runtime::plan::Pairing,
    span::Span,
};

/// A process has one world to stop, and any thread may stop it.
#[derive(Clone, Default)]
pub(super) struct Cycles {
    stop: Option<Mark>,
    /// The description and cycle of the collector's stop that ends once the world runs.
    ending: Option<(&'static str, Option<u64>)>,
    cycle_begin: Option<Mark>,
}

impl Pairing for Cycles {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        let cycle = hit.get(CYCLE);
        match role {
            Role::Stop => (self.stop, self.ending) = (Some(hit.mark), None),
            Role::SweepTerminated => {
                self.cycle_begin = self.stop;
                self.ending = Some(("GC sweep termination", cycle));
            }
            Role::MarkResumed => self.ending = Some(("GC mark termination retry", cycle)),
            // By Go's own accounting, this pause ends here, before the world is started.
            Role::MarkTerminated => {
                done.extend(self.stop.take().map(|stop| {
                    pause(&stop, &hit.mark, "GC mark termination").with(Facts {
                        heap_before_bytes: hit.get(HEAP_BEFORE),
                        heap_after_bytes: hit.get(HEAP_AFTER),
                        ..of_cycle(cycle)
                    })
                }));
                done.extend(self.cycle_begin.take().map(|begin| {
                    begin.concurrent_until(&hit.mark, "cycle", "GC cycle").with(of_cycle(cycle))
                }));
            }
            Role::Running => {
                if let Some((stop, (description, cycle))) = self.stop.take().zip(self.ending.take())
                {
                    done.push(pause(&stop, &hit.mark, description).with(of_cycle(cycle)));
                }
            }
        }
    }
}

fn pause(begin: &Mark, end: &Mark, description: &'static str) -> Span {
    begin.pause_until(end, &description["GC ".len()..], description)
}

fn of_cycle(cycle: Option<u64>) -> Facts {
    Facts { cycle, ..Facts::default() }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, pair};

    /// A cycle that changes thread, with a stop for something else and a retry inside it.
    fn one_cycle() -> [(Role, Hit<'static>); 11] {
        [
            (Stop, hit(10, 1)),
            (SweepTerminated, hit(12, 1).with(CYCLE, 7)),
            (Running, hit(13, 1)),
            (Stop, hit(20, 2)),
            (Running, hit(25, 2)),
            (Stop, hit(30, 3)),
            (MarkResumed, hit(31, 3).with(CYCLE, 7)),
            (Running, hit(32, 3)),
            (Stop, hit(40, 2)),
            (
                MarkTerminated,
                hit(44, 2).with(CYCLE, 7).with(HEAP_BEFORE, 900).with(HEAP_AFTER, 300),
            ),
            (Running, hit(46, 2)),
        ]
    }

    fn spans(done: &[Span]) -> Vec<(&str, u64, u64)> {
        done.iter().map(|c| (&*c.name, c.start_ns, c.end_ns())).collect()
    }

    #[test]
    fn only_the_collectors_stops_are_pauses_and_one_carries_the_heap() {
        let done = pair(Cycles::default(), one_cycle());
        assert_eq!(
            spans(&done),
            [
                ("sweep termination", 10, 13),
                ("mark termination retry", 30, 32),
                ("mark termination", 40, 44),
                ("cycle", 10, 44),
            ]
        );
        let facts: Vec<_> = done
            .iter()
            .map(|c| (c.pause, c.facts.heap_before_bytes.zip(c.facts.heap_after_bytes)))
            .collect();
        assert_eq!(facts, [(true, None), (true, None), (true, Some((900, 300))), (false, None)]);
        assert!(done.iter().all(|c| c.facts.cycle == Some(7)));
    }

    #[test]
    fn a_trace_that_starts_anywhere_has_all_that_began_since_and_no_more() {
        let whole = pair(Cycles::default(), one_cycle());
        for (skipped, (_, first)) in one_cycle().into_iter().enumerate() {
            let mut expected = spans(&whole);
            expected.retain(|&(_, start, _)| start >= first.mark.time);
            let done = pair(Cycles::default(), one_cycle().into_iter().skip(skipped));
            assert_eq!(spans(&done), expected);
        }
    }
}
