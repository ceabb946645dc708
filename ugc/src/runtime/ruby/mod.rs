//! CRuby. One collection, a cycle, is many short pauses: it marks in steps, then sweeps lazily.

mod marking;

use anyhow::{Context, Result, anyhow, ensure};
use ugc_common::MAX_LOADS;

use super::{
    INSTALL_SYMBOLS, Runtime, Wants, major_minor,
    plan::{Pairing, Plan, Planner, Probe, Route},
};
use crate::{
    binary::Binary,
    hit::{Call, Field, Hit, Mark, Word},
    locate::{self, Flagged},
    record::{Fact, Kind},
    span::Span,
    value::Value,
};

/// The releases in which `latest_gc_info` is known to lie [`INFO_BEFORE_COUNT`] bytes before the
/// count of cycles.
const KNOWN_RELEASES: std::ops::RangeInclusive<(u32, u32)> = (3, 1)..=(4, 0);
const INFO_BEFORE_COUNT: i32 = 0x64;

const MAJOR_BY: [(u64, &str); 5] =
    [(1, "nofree"), (2, "oldgen"), (4, "shady"), (8, "force"), (0x20, "oldmalloc")];
const TRIGGERED_BY: [(u64, &str); 5] =
    [(0x100, "newobj"), (0x200, "malloc"), (0x400, "method"), (0x800, "capi"), (0x1000, "stress")];

pub struct Ruby;

/// The number of cycles so far.
const CYCLE: Field<Word> = Field::new("cycle");
/// The collector's flags, whose lowest two bits are the stage that the cycle is in.
const FLAGS: Field<Word> = Field::new("flags");
/// `latest_gc_info`: the bits of [`MAJOR_BY`] and [`TRIGGERED_BY`].
const LATEST_INFO: Field<Word> = Field::new("latest_info");

/// Where this build keeps the fields above, as far as that is known and wanted.
#[derive(Default)]
struct State {
    cycle: Option<Value>,
    flags: Option<Value>,
    latest_info: Option<Value>,
}

impl State {
    fn probe(&self, role: Role) -> Probe<Role> {
        Probe::edge(role)
            .read(CYCLE, self.cycle.clone())
            .read(FLAGS, self.flags.clone())
            .read(LATEST_INFO, self.latest_info.clone())
    }
}

#[derive(Clone, Copy, Debug)]
enum Role {
    Begin(Stage),
    End(Stage),
    /// A pause begins, which is a step of marking if the cycle is in that stage.
    Resume,
    /// The entry of a function that pauses the program if there is work to do.
    Enter,
    /// Inside such a function, marking is over and sweeping starts.
    Sweep,
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Mark,
    Sweep,
}

impl Runtime for Ruby {
    fn language(&self) -> &'static str {
        "ruby"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines("rb_gc_count") || binary.has_usdt("ruby", "gc__mark__begin")
    }

    fn has_workers(&self) -> bool {
        false
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let version =
            binary.symbol("ruby_version").ok().and_then(|symbol| binary.literal_at(symbol.address));
        let mut planner = Planner::new(binary, wants);
        let located = Objspace::locate(binary);
        let objspace = || located.as_ref().map_err(|error| anyhow!("{error:#}"));

        let mut state = State::default();
        if let Ok(objspace) = &located {
            state.cycle = Some(objspace.field(objspace.count));
            state.flags = Some(objspace.field(objspace.flags).byte());
        }
        if wants.facts || wants.concurrent {
            state.latest_info =
                planner.optional(&[Fact::Cycle], |_| objspace()).and_then(|objspace| {
                    planner.optional(&[Fact::Kind, Fact::Generation, Fact::Reason], |_| {
                        objspace.latest_info(version.as_deref())
                    })
                });
        }

        // Symbols show the steps of incremental marking in any release, so they come first.
        let route = match planner
            .attempt(|planner| objspace().and_then(|_| symbols(planner, &state)))
        {
            Ok(route) => route,
            Err(no_symbols) => {
                let release = version.as_deref().and_then(major_minor);
                let steps = |objspace: &Objspace| marking::steps(binary, release, objspace.flags);
                usdt(&mut planner, &state, || objspace().and_then(steps))
                    .map_err(|error| anyhow!("{error:#}, and {no_symbols:#}: {INSTALL_SYMBOLS}"))?
            }
        };
        Ok(planner.finish(route, version, Pauses::default()))
    }
}

fn symbols(planner: &mut Planner<Role>, state: &State) -> Result<Route> {
    let binary = planner.binary;
    let probe = |role| state.probe(role);
    for name in ["gc_start", "gc_continue", "gc_rest"] {
        for function in binary.function_with_clones(name)? {
            planner.call(&function, probe(Role::Enter), probe(Role::Return))?;
        }
    }
    match binary.function_with_clones("gc_sweep") {
        Ok(clones) => {
            clones.iter().try_for_each(|sweep| planner.entry(sweep, probe(Role::Sweep)))?
        }
        Err(_) => planner.warn(
            "gc_sweep is inlined, so a mark stage includes the sweeping done in the same pause",
        ),
    }
    Ok(Route::Symbols)
}

fn usdt(
    planner: &mut Planner<Role>,
    state: &State,
    marking_steps: impl FnOnce() -> Result<Vec<Flagged>>,
) -> Result<Route> {
    let facts =
        if planner.wants.facts || planner.wants.concurrent { state } else { &State::default() };
    for (name, role) in [
        ("gc__mark__begin", Role::Begin(Stage::Mark)),
        ("gc__mark__end", Role::End(Stage::Mark)),
        ("gc__sweep__begin", Role::Begin(Stage::Sweep)),
        ("gc__sweep__end", Role::End(Stage::Sweep)),
    ] {
        planner.usdt("ruby", name, |_| facts.probe(role))?;
    }
    let steps = planner.attempt(|planner| {
        for step in marking_steps()? {
            let begin = state.probe(Role::Resume);
            let end = facts.probe(Role::End(Stage::Mark));
            planner.instruction("the begin of a pause".into(), step.raise, begin)?;
            planner.instruction("the end of a pause".into(), step.lower, end)?;
        }
        Ok(())
    });
    if let Err(error) = steps {
        planner.warn(format!(
            "the steps of incremental marking are missed: they fire no USDT probe, and {error:#} (Ruby 3.3 or later with symbols shows them)"
        ));
    }
    Ok(Route::Usdt)
}

/// The collector's state, found by decoding two exported functions that read it.
struct Objspace {
    pointer: Value,
    flags: i32,
    count: i32,
}

impl Objspace {
    fn locate(binary: &Binary) -> Result<Self> {
        let last_load = |name| {
            let loads = locate::decode(binary, &binary.symbol(name)?.range())?.loads();
            loads.last().cloned().with_context(|| format!("{name} reads no field"))
        };
        let (flags, count) = (last_load("rb_during_gc")?, last_load("rb_gc_count")?);
        let pointer =
            flags.structure.context("rb_during_gc does not read the collector's state itself")?;
        ensure!(
            count.structure.is_none_or(|other| other == pointer),
            "rb_gc_count reads another structure"
        );
        ensure!(
            count.offset > flags.offset + INFO_BEFORE_COUNT,
            "the collector's state has an unknown layout"
        );
        // Every probe reads this state, so a way to it that is too long must cost only the facts.
        ensure!(
            pointer.loads.len() < MAX_LOADS,
            "the collector's state is behind too many pointers"
        );
        Ok(Self { pointer, flags: flags.offset, count: count.offset })
    }

    fn field(&self, offset: i32) -> Value {
        self.pointer.clone().load(offset)
    }

    fn latest_info(&self, version: Option<&str>) -> Result<Value> {
        let is_known =
            version.and_then(major_minor).is_some_and(|release| KNOWN_RELEASES.contains(&release));
        ensure!(is_known, "ugc knows where they are only in Ruby 3.1 to 4.0");
        Ok(self.field(self.count - INFO_BEFORE_COUNT).unsigned())
    }
}

/// The stage that the cycle is in at a hit; `None` between cycles.
fn stage_at(hit: &Hit) -> Option<Stage> {
    match hit.get(FLAGS)? & 3 {
        0 => None,
        1 => Some(Stage::Mark),
        _ => Some(Stage::Sweep),
    }
}

/// The collector holds the VM's lock, so a process has one pause at a time.
#[derive(Clone, Default)]
struct Pauses {
    open: Option<Open>,
    /// The outermost call on the way to a pause, and the cycle count at its entry.
    call: Option<(Call, Option<u64>)>,
    /// The latest cycle whose marking was seen, and where its lazy sweep began.
    marked: Option<u64>,
    lazy_sweep: Option<Mark>,
}

#[derive(Clone, Copy)]
struct Open {
    begin: Mark,
    stage: Stage,
    /// Whether it is sure to be a pause, and not a call that finds nothing to do.
    is_work: bool,
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        let is_open = |stage| {
            self.open.is_some_and(|open| open.stage == stage && open.begin.tid == hit.tid())
        };
        match role {
            // A sweep may start inside a mark stage. The mark stage then ends here, so that no time
            // is counted twice.
            Role::Begin(Stage::Sweep) | Role::Sweep if is_open(Stage::Mark) => {
                self.close(hit, done);
                self.open = Some(Open { begin: hit.mark, stage: Stage::Sweep, is_work: true });
            }
            Role::Begin(stage) => self.open = Some(Open { begin: hit.mark, stage, is_work: true }),
            Role::Resume => {
                let stage = stage_at(hit).filter(|&stage| stage == Stage::Mark);
                self.open = stage.map(|stage| Open { begin: hit.mark, stage, is_work: true });
            }
            Role::End(stage) if is_open(stage) => self.close(hit, done),
            Role::End(_) | Role::Sweep => {}
            Role::Enter => {
                let stage = stage_at(hit);
                self.call = Some((hit.call(), hit.get(CYCLE)));
                self.open = Some(Open {
                    begin: hit.mark,
                    stage: stage.unwrap_or(Stage::Mark),
                    is_work: stage.is_some(),
                });
            }
            Role::Return => match self.call.take_if(|(call, _)| *call == hit.call()) {
                Some((_, count))
                    if count != hit.get(CYCLE) || self.open.is_some_and(|open| open.is_work) =>
                {
                    self.close(hit, done);
                }
                Some(_) => self.open = None,
                None => {}
            },
        }
    }
}

impl Pauses {
    fn close(&mut self, end: &Hit, done: &mut Vec<Span>) {
        let Some(Open { begin, stage, .. }) = self.open.take() else { return };
        let cycle = end.get(CYCLE);
        match stage {
            Stage::Mark => {
                (self.marked, self.lazy_sweep) = (cycle, None);
                done.push(with_facts(begin.pause_until(&end.mark, "mark", "GC mark stage"), end));
            }
            Stage::Sweep => {
                done.push(with_facts(begin.pause_until(&end.mark, "sweep", "GC sweep stage"), end));
                if stage_at(end).is_some() {
                    self.lazy_sweep.get_or_insert(begin);
                } else if let Some(first) = self.lazy_sweep.take().filter(|_| self.marked == cycle)
                {
                    done.push(with_facts(
                        first.concurrent_until(&end.mark, "lazy sweep", "GC lazy sweep"),
                        end,
                    ));
                }
            }
        }
    }
}

fn with_facts(mut span: Span, hit: &Hit) -> Span {
    span.facts.cycle = hit.get(CYCLE);
    if let Some(info) = hit.get(LATEST_INFO) {
        let first_of = |flags: [(u64, &'static str); 5]| {
            Some(flags.into_iter().find(|(bit, _)| info & bit != 0)?.1)
        };
        span.facts.set_kind(Some(if first_of(MAJOR_BY).is_some() {
            Kind::Major
        } else {
            Kind::Minor
        }));
        span.facts.reason = first_of(TRIGGERED_BY).map(str::to_owned);
    }
    span
}

#[cfg(test)]
mod tests {
    use super::{Role::*, Stage, *};
    use crate::testing::{hit, pair};

    fn spans(hits: &[(Role, u64, [u64; 2])]) -> Vec<(String, u64, u64)> {
        let hits = hits.iter().map(|&(role, time, [cycle, flags])| {
            (role, hit(time, 1).with(CYCLE, cycle).with(FLAGS, flags))
        });
        pair(Pauses::default(), hits)
            .into_iter()
            .map(|c| (c.name.to_string(), c.start_ns, c.end_ns()))
            .collect()
    }

    #[test]
    fn a_sweep_inside_a_mark_stage_is_counted_once_and_a_lazy_one_is_a_span() {
        let found = spans(&[
            (Begin(Stage::Mark), 0, [7, 0]),
            (Begin(Stage::Sweep), 10, [7, 2]),
            (End(Stage::Sweep), 12, [7, 2]),
            (End(Stage::Mark), 13, [7, 2]),
            (Begin(Stage::Sweep), 50, [7, 2]),
            (End(Stage::Sweep), 53, [7, 0]),
        ]);
        let expected =
            [("mark", 0, 10), ("sweep", 10, 12), ("sweep", 50, 53), ("lazy sweep", 10, 53)];
        assert_eq!(found, expected.map(|(name, start, end)| (name.to_owned(), start, end)));
    }

    #[test]
    fn a_resumed_cycle_is_a_step_of_marking_only_while_it_marks() {
        let found = spans(&[
            (Resume, 0, [7, 1]),
            (End(Stage::Mark), 4, [7, 1]),
            (Resume, 10, [7, 2]),
            (Begin(Stage::Sweep), 11, [7, 2]),
            (End(Stage::Sweep), 15, [7, 2]),
            (End(Stage::Mark), 16, [7, 2]),
        ]);
        assert_eq!(found, [("mark".to_owned(), 0, 4), ("sweep".to_owned(), 11, 15)]);
    }

    #[test]
    fn a_call_with_nothing_to_do_is_no_pause_and_a_sweep_joined_late_no_span() {
        let found = spans(&[
            (Enter, 0, [7, 2]),
            (Return, 1, [7, 2]),
            (Enter, 2, [7, 2]),
            (Return, 3, [7, 0]),
            (Enter, 4, [7, 0]),
            (Return, 5, [7, 0]),
        ]);
        assert_eq!(found, [("sweep".to_owned(), 0, 1), ("sweep".to_owned(), 2, 3)]);
    }
}
