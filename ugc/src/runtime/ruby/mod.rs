//! CRuby. One collection, a cycle, is many short pauses: it marks in steps, then sweeps lazily.

mod advice;
mod functions;
mod marking;
mod meanings;
mod memory;
mod modular;
mod objspace;
mod offsets;
mod pairing;
mod probes;
mod settings;
mod size_pools;
mod stack;

use anyhow::{Error, Result, anyhow, ensure};

use self::{
    functions::{Functions, GC_START_STRING, Pausers},
    objspace::Objspace,
    pairing::Pauses,
    probes::*,
    size_pools::{Layout, SizePools},
};
use super::Runtime;
use crate::{
    binary::Binary,
    code::{
        arch::{FlagBit, FlagChange},
        locate::{self, Found, strings::major_minor},
    },
    probe::{
        Base, OwnCount, Plan, Planner, Probe, Route, Value, Wants, argument, reuse, stripped_build,
        unknown_build,
    },
    record::Fact,
    tuning::Meanings,
};

/// From this release each call of `gc_continue` is a pause, and every step of a cycle goes through
/// it. Older ones spread the steps over functions that the compiler inlines.
const FIRST_WITH_WHOLE_FUNCTIONS: (u32, u32) = (3, 3);
/// Up to this release, [`marking::steps`] can add what the USDT probes leave out.
const LAST_WITH_KNOWN_STEPS: (u32, u32) = (3, 1);
const NEWER_OR_USDT: &str = "run Ruby 3.3 or later, or a build configured with --enable-dtrace";

pub struct Ruby;

/// Where this build keeps the fields above, as far as that is known and wanted.
#[derive(Default)]
struct State {
    cycle: Option<Value>,
    flags: Option<Value>,
    latest_info: Option<Value>,
    more_flags: Option<Value>,
    malloc_increase: Option<Value>,
    marked_slots: Option<Value>,
    /// With the address of the collector's state.
    size_pools: Option<(Layout, Value)>,
    /// Whether stacks are taken at [`Role::Roots`], and not as a cycle starts.
    walks_at_roots: bool,
}

impl State {
    fn find(planner: &mut Planner<Role>, objspace: &Result<Objspace>) -> Self {
        let mut info = None;
        if planner.wants.facts || planner.wants.concurrent {
            info = planner.optional(&[Fact::Cycle], |_| reuse(objspace)).and_then(|objspace| {
                let facts =
                    [Fact::Kind, Fact::Generation, Fact::Reason, Fact::Explicit, Fact::MajorBy];
                planner.optional(&facts, |_| objspace.latest_info())
            });
        }
        let (latest_info, more_flags) = info.unzip();
        let (cycle, flags) = objspace.as_ref().ok().map(|it| (it.count(), it.flags())).unzip();
        let wanted = objspace.as_ref().ok().filter(|_| planner.wants.facts);
        Self {
            cycle,
            flags,
            latest_info,
            more_flags: more_flags.flatten(),
            malloc_increase: wanted.and_then(Objspace::malloc_increase),
            marked_slots: wanted.and_then(Objspace::marked_slots),
            size_pools: wanted.and_then(Objspace::size_pools),
            walks_at_roots: modular::can_load_one(planner.binary),
        }
    }

    /// The probe with which a pause in `function` begins. Only `gc_start` resets the malloc increase,
    /// so the many steps of a cycle need not read it.
    fn entry(&self, planner: &mut Planner<Role>, function: &Found) -> Probe<Role> {
        let increase = self.malloc_increase.clone().filter(|_| function.uses(GC_START_STRING));
        if increase.is_some() {
            planner.provides(&[Fact::MallocIncrease]);
        }
        self.probe(Role::Enter).read(MALLOC_INCREASE, increase)
    }

    /// The probe with which sweeping begins.
    fn sweep(&self, planner: &mut Planner<Role>, role: Role) -> Probe<Role> {
        if self.marked_slots.is_some() {
            planner.provides(&[Fact::MarkedSlots]);
        }
        let probe = self.probe(role).read(MARKED_SLOTS, self.marked_slots.clone());
        let is_once_a_cycle = matches!(role, Role::Sweep);
        match &self.size_pools {
            Some((layout, objspace)) if is_once_a_cycle || layout.is_cheap_to_read() => {
                planner.provides(&[Fact::SizePools]);
                layout.read(probe, objspace)
            }
            _ => probe,
        }
    }

    fn probe(&self, role: Role) -> Probe<Role> {
        // A library gets the state as an argument, which is long gone when the call returns.
        let at_role = |value: &Option<Value>| match (role, value.clone()?) {
            (Role::Return, value) if value.base == Base::Argument(0) => {
                Some(Value { base: Base::Kept, ..value })
            }
            (_, value) => Some(value),
        };
        let is_walked = role.may_start_cycle() && !self.walks_at_roots;
        let probe = if is_walked { Probe::edge(role).walked() } else { Probe::edge(role) }
            .read(CYCLE, at_role(&self.cycle))
            .read(FLAGS, at_role(&self.flags));
        // Each value takes several reads, and a pause's facts are taken where it ends.
        if matches!(role, Role::Enter | Role::Resume | Role::Begin(Stage::Mark)) {
            return probe;
        }
        probe
            .read(LATEST_INFO, at_role(&self.latest_info))
            .read(MORE_FLAGS, at_role(&self.more_flags))
    }
}

impl Runtime for Ruby {
    fn language(&self) -> &'static str {
        "ruby"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines("rb_gc_count") || has_usdt(binary) || modular::is_library(binary)
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libruby"]
    }

    fn collector_variables(&self) -> &'static [&'static str] {
        &["RUBY_GC_LIBRARY"]
    }

    fn meanings(&self) -> &'static Meanings {
        &meanings::MEANINGS
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        if modular::is_library(binary) {
            let route = library(&mut planner).map_err(unknown_build)?;
            return Ok(planner.finish(route, None, Pauses::default()));
        }
        let version =
            binary.symbol("ruby_version").ok().and_then(|symbol| binary.literal_at(symbol.address));
        let release = version.as_deref().and_then(major_minor);
        let is_modular = modular::can_load_one(binary);
        let objspace = match is_modular {
            true => modular::objspace_pointer(binary)
                .and_then(|pointer| Objspace::modular(binary, pointer))
                .map_err(stripped_build),
            false => Objspace::locate(binary, release),
        };
        let state = State::find(&mut planner, &objspace);
        let during_gc = || reuse(&objspace)?.during_gc();
        // The steps of incremental marking fire no USDT probe, so those probes come last.
        let route = match release {
            Some(release) if release <= LAST_WITH_KNOWN_STEPS && has_usdt(binary) => {
                let steps = during_gc().and_then(|flag| marking::steps(binary, flag));
                usdt(&mut planner, &state, steps)
            }
            Some(release) if release < FIRST_WITH_WHOLE_FUNCTIONS => planner
                .attempt(|planner| by_flag(planner, &state, during_gc()?))
                .or_else(|error| usdt_instead(&mut planner, &state, error).map_err(too_old)),
            _ => planner
                .attempt(|planner| by_calls(planner, &state, reuse(&objspace)?))
                .or_else(|error| {
                    planner.attempt(|it| by_flag(it, &state, during_gc()?)).or(Err(error))
                })
                .or_else(|error| usdt_instead(&mut planner, &state, error)),
        }?;
        let raise = binary.symbol("rb_memerror");
        if raise.and_then(|raise| planner.entry(&raise, state.probe(Role::OutOfMemory))).is_err() {
            planner
                .limit("a pause that a NoMemoryError cuts short seems to last until the next one");
        }
        planner.exhaustion_in("NoMemoryError", || locate::symbol(binary, "rb_memerror"), None);
        planner.limit("finalizers, which run after a pause, are not shown");
        if route == Route::Usdt {
            planner.limit(
                "a pause's time outside marking and sweeping, as in stopping Ractors, is not shown",
            );
        }
        planner.stacks(|planner| {
            if is_modular {
                let roots = binary.symbol("rb_gc_mark_roots")?;
                planner.entry(&roots, Probe::new(Role::Roots).walked())?;
            }
            stack::walker(binary, release, state.flags.clone().filter(|_| !is_modular))
        });
        planner.own_count(|binary| {
            let count = reuse(&objspace)?.count();
            let count = OwnCount::new(modular::while_built_in(binary, move |it| it.get(&count)));
            Ok(count.of_pauses(|pause| pause.name == pairing::MARK))
        });
        planner.config(|binary| settings::reader(binary, reuse(&objspace)?));
        planner.pause_flag(objspace.ok().filter(|_| !is_modular).and_then(|it| it.pause_flag()));
        let size_pools = state.size_pools.map(|(layout, _)| SizePools::new(layout));
        Ok(planner.finish(route, version, Pauses::new(size_pools)))
    }
}

/// Plans a collector that Ruby loads from a library.
fn library(planner: &mut Planner<Role>) -> Result<Route> {
    let objspace = Objspace::modular(planner.binary, argument(0));
    let state = State::find(planner, &objspace);
    let route = by_calls(planner, &state, reuse(&objspace)?)?;
    planner.config(|binary| settings::reader(binary, reuse(&objspace)?));
    planner.serve_main_file();
    Ok(route)
}

fn by_calls(planner: &mut Planner<Role>, state: &State, objspace: &Objspace) -> Result<Route> {
    let (route, functions) = match Functions::named(planner.binary) {
        Ok(functions) => (Route::Symbols, functions),
        Err(_) => (Route::Code, Functions::unnamed(planner.binary).map_err(stripped_build)?),
    };
    if route == Route::Symbols {
        functions.check_complete(planner.binary)?;
    }
    for function in functions.pausers.iter().chain(functions.sweep.iter().flatten()) {
        ensure!(objspace.is_known_in(function), "{function} takes other arguments");
    }
    for function in &functions.pausers {
        let mut entry = state.entry(planner, function);
        if modular::is_library(planner.binary) {
            entry = entry.keeping(argument(0));
        }
        planner.call(function, entry, state.probe(Role::Return))?;
    }
    probe_sweep(planner, state, functions.sweep).map(|()| route)
}

/// The error for a release before 3.3. Debug symbols would not help there, because its pauses are
/// only parts of functions.
fn too_old(error: Error) -> Error {
    anyhow!("no USDT probes, and ugc cannot find its pauses: {error:#}: {NEWER_OR_USDT}")
}

/// Probes the instructions that raise and lower the flag which Ruby sets for every pause.
fn by_flag(planner: &mut Planner<Role>, state: &State, during_gc: FlagBit) -> Result<Route> {
    let binary = planner.binary;
    let pausers = functions::raisers(binary, during_gc)?;
    planner.limit("the time taken to stop Ractors is not shown");
    for function in &pausers {
        for (address, change) in function.flag_changes(during_gc) {
            let (name, probe) = match change {
                FlagChange::Raise => ("the begin of a pause", state.entry(planner, function)),
                FlagChange::Lower => ("the end of a pause", state.probe(Role::Return)),
            };
            planner.instruction(name, address, probe)?;
        }
    }
    let sweep = functions::clones(binary, "gc_sweep")
        .or_else(|_| Pausers::among(binary, &pausers)?.sweep());
    probe_sweep(planner, state, sweep).map(|()| Route::Code)
}

fn probe_sweep(
    planner: &mut Planner<Role>,
    state: &State,
    sweep: Result<Vec<Found>>,
) -> Result<()> {
    if sweep.is_err() {
        planner.warn(
            "gc_sweep is inlined, so a mark stage includes the sweeping done in the same pause",
        );
    }
    sweep.iter().flatten().try_for_each(|function| {
        let probe = state.sweep(planner, Role::Sweep);
        planner.entry(function, probe)
    })
}

fn has_usdt(binary: &Binary) -> bool {
    binary.has_usdt("ruby", "gc__mark__begin")
}

/// `error` says why no other route works.
fn usdt_instead(planner: &mut Planner<Role>, state: &State, error: Error) -> Result<Route> {
    if has_usdt(planner.binary) { usdt(planner, state, Err(error)) } else { Err(error) }
}

fn usdt(
    planner: &mut Planner<Role>,
    state: &State,
    marking_steps: Result<Vec<marking::Pause>>,
) -> Result<Route> {
    let facts =
        if planner.wants.facts || planner.wants.concurrent { state } else { &State::default() };
    for (name, role) in [
        ("gc__mark__begin", Role::Begin(Stage::Mark)),
        ("gc__mark__end", Role::End(Stage::Mark)),
        ("gc__sweep__begin", Role::Begin(Stage::Sweep)),
        ("gc__sweep__end", Role::End(Stage::Sweep)),
    ] {
        let probe = match role {
            Role::Begin(Stage::Sweep) => facts.sweep(planner, role),
            _ => facts.probe(role),
        };
        planner.usdt("ruby", name, |_| probe.clone())?;
    }
    let steps = planner.attempt(|planner| {
        for step in marking_steps? {
            let begin = state.probe(Role::Resume);
            let end = facts.probe(Role::End(Stage::Mark));
            planner.instruction("the begin of a pause", step.raise, begin)?;
            planner.instruction("the end of a pause", step.lower, end)?;
        }
        Ok(())
    });
    if let Err(error) = steps {
        planner.blind_spot(format!(
            "the steps of incremental marking are missed: they fire no USDT probe, and {error:#}"
        ));
    }
    Ok(Route::Usdt)
}
