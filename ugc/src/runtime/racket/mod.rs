//! Racket CS. Its collector is Chez Scheme's. All places, which are Racket's parallel threads,
//! share one heap, and a collection is one call during which they are all stopped.

mod heap;

use anyhow::Result;

use super::Runtime;
use crate::{
    binary::Binary,
    code::locate,
    probe::{
        Begun, Count, Field, Hit, INSTALL_SYMBOLS, Label, Mark, OpenSpans, PAUSE_AT_ATTACH,
        PROCESS, Pairing, Plan, Planner, Probe, Requests, Route, Span, Value, Wants, Workers,
        argument,
    },
    record::{Fact, Facts, Kind},
};

/// Racket leaves `collect-maximum-generation` at this, and calls its collections major.
const OLDEST_GENERATION: u64 = 4;

pub struct Racket;

/// The oldest generation to collect.
const GENERATION: Field<Count> = Field::new("generation");
const TOTAL_MEMORY: Field<Count> = Field::new("total_memory");

#[derive(Clone, Copy, Debug)]
enum Role {
    /// Something asks for a collection.
    Asked,
    Begin,
    End,
    /// The entry and the exits of `S_gc`, which read the tables that [`heap::size`] adds up.
    HeapBefore,
    HeapAfter,
}

impl Runtime for Racket {
    fn language(&self) -> &'static str {
        "racket"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines("racket_boot")
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libracket"]
    }

    /// The threads of the stopped places each sweep what they allocated.
    fn workers(&self) -> Option<Workers> {
        Some(Workers::ANY)
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let collector = binary.symbol("S_do_gc");
        let collector = collector.map_err(|error| anyhow::anyhow!("{error}: {INSTALL_SYMBOLS}"))?;
        let mut planner = Planner::new(binary, wants);
        planner.provides(&[Fact::Kind, Fact::Generation]);
        planner
            .limit("the time that places and futures take to stop for a collection is not shown");
        planner.limit("Racket's own work after a collection, such as its callbacks, is not shown");
        planner.limit(
            "the compaction that makes the runtime's own objects static, at boot, is not shown",
        );
        planner.limit(
            "collections that Racket itself asks for, at boot and for phantom bytes, count as \
             explicit",
        );
        planner.limit(PAUSE_AT_ATTACH);

        let requests = planner.explicit(probe_requests);
        let mut total = None;
        if wants.facts {
            // This is the accessor behind `(current-memory-bytes)`.
            let variable = |_: &mut _| locate::symbol(binary, "S_curmembytes")?.variable();
            total = planner.optional(&[Fact::TotalBefore, Fact::TotalAfter], variable);
            planner.optional(&[Fact::HeapBefore, Fact::HeapAfter], heap_sizes);
        }
        let begin = Probe::edge(Role::Begin)
            .read(GENERATION, argument(0).int())
            .read(TOTAL_MEMORY, total.clone());
        planner.call(&collector, begin, Probe::edge(Role::End).read(TOTAL_MEMORY, total))?;
        let collections = Collections { requests };
        Ok(planner.finish(Route::Symbols, None, collections))
    }
}

/// The allocator calls `S_fire_collector` from the runtime's C code, and `collect-garbage` calls it
/// from compiled Scheme, which lies in the heap. So the caller tells a request from the rest.
fn probe_requests(planner: &mut Planner<Role>) -> Result<Requests> {
    let probe = Requests::from_outside(Probe::new(Role::Asked));
    planner.entry(&planner.binary.symbol("S_fire_collector")?, probe)?;
    Ok(Requests::probed_in(planner.binary))
}

/// `S_gc` does the work of `S_do_gc`, and unlike it takes the thread's context as an argument.
fn heap_sizes(planner: &mut Planner<Role>) -> Result<()> {
    let binary = planner.binary;
    let tables = heap::Tables::locate(binary)?;
    let before = tables.probe(Role::HeapBefore, argument(0)).keeping(argument(0));
    planner.call(&binary.symbol("S_gc")?, before, tables.probe(Role::HeapAfter, Value::KEPT))
}

#[derive(Clone, Default)]
struct Collections {
    requests: Requests,
}

#[derive(Default)]
struct Collection {
    explicit: Option<bool>,
    generation: Option<u64>,
    total: Option<u64>,
    /// The heap before the first run of `S_gc`, and after the last. A collection that retires a
    /// generation runs it twice.
    first_before: Option<Option<u64>>,
    last_after: Option<u64>,
}

impl Begun for Collection {
    fn label(&self) -> Option<Label> {
        Some(self.description().into())
    }
}

impl Pairing for Collections {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        match (role, spans.get::<Collection>(hit.thread())) {
            // The place that collects need not be the one that asked.
            (Role::Asked, _) => self.requests.begin(PROCESS, hit, spans),
            (Role::Begin, _) => {
                let collection = Collection {
                    explicit: self.requests.answer(PROCESS, spans),
                    generation: hit.get(GENERATION),
                    total: hit.get(TOTAL_MEMORY),
                    ..Collection::default()
                };
                spans.begin(hit.thread(), hit.mark, collection);
            }
            (Role::End, _) => {
                if let Some(open) = spans.end::<Collection>(hit.thread(), hit, "GC") {
                    spans.report(open.pause(&open.begin, hit));
                }
            }
            (Role::HeapBefore, Some(open)) => _ = open.first_before.get_or_insert(heap::size(hit)),
            (Role::HeapAfter, Some(open)) => open.last_after = heap::size(hit),
            (Role::HeapBefore | Role::HeapAfter, None) => {}
        }
    }
}

impl Collection {
    fn kind(&self) -> Option<Kind> {
        self.generation.map(|g| if g < OLDEST_GENERATION { Kind::Minor } else { Kind::Major })
    }

    fn name(&self) -> &'static str {
        self.kind().map_or("pause", Kind::name)
    }

    fn description(&self) -> String {
        match self.generation {
            Some(generation) => format!("GC {} gen {generation}", self.name()),
            None => format!("GC {}", self.name()),
        }
    }

    fn pause(&self, begin: &Mark, end: &Hit) -> Span {
        begin.pause_until(&end.mark, self.name(), self.description()).with(Facts {
            kind: self.kind(),
            generation: self.generation.map(|generation| generation as u32),
            heap_before_bytes: self.first_before.flatten(),
            heap_after_bytes: self.last_after,
            total_bytes: self.total,
            explicit: self.explicit,
            total_after_bytes: end.get(TOTAL_MEMORY),
            ..Facts::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, heap::tests::heap_of, *};
    use crate::testing::{hit, loose_ends, pair};

    #[test]
    fn the_heap_is_that_before_the_first_run_and_after_the_last() {
        let done = pair(
            Collections::default(),
            [
                (Begin, hit(10, 1).with(GENERATION, 4).with(TOTAL_MEMORY, 9000)),
                (HeapBefore, heap_of(1, 800)),
                (HeapAfter, heap_of(1, 500)),
                (HeapBefore, heap_of(1, 500)),
                (HeapAfter, heap_of(1, 300)),
                (End, hit(25, 1).with(TOTAL_MEMORY, 7000)),
            ],
        );
        let [major] = &done[..] else { panic!("{done:?}") };
        assert_eq!((&*major.description, major.duration_ns), ("GC major gen 4", 15));
        assert_eq!(
            (major.facts.heap_before_bytes, major.facts.heap_after_bytes),
            (Some(800), Some(300))
        );
        assert_eq!(
            (major.facts.total_bytes, major.facts.total_after_bytes),
            (Some(9000), Some(7000))
        );
    }

    #[test]
    fn a_collection_may_lack_its_begin_or_its_end() {
        let hits = [(End, hit(5, 1)), (Begin, hit(10, 2).with(GENERATION, 4))];
        assert_eq!(loose_ends(Collections::default(), hits), ["..5 GC", "10.. GC major gen 4"]);
    }

    #[test]
    fn a_collection_under_way_at_the_attach_leaves_no_trace_in_the_next() {
        let done = pair(
            Collections::default(),
            [
                (HeapAfter, heap_of(1, 500)),
                (End, hit(5, 1).with(TOTAL_MEMORY, 7000)),
                (Begin, hit(10, 1).with(GENERATION, 3)),
                (End, hit(12, 1)),
            ],
        );
        let [_unseen, minor] = &done[..] else { panic!("{done:?}") };
        assert_eq!((&*minor.description, minor.duration_ns), ("GC minor gen 3", 2));
        assert_eq!((minor.facts.heap_after_bytes, minor.facts.total_bytes), (None, None));
    }
}
