//! PyPy. A minor collection empties the nursery, and a major one is done in steps between those.
//! Both hold the GIL, and neither runs inside the other.

use anyhow::Result;

use super::Runtime;
use crate::tuning::Meanings;
use crate::{
    binary::Binary,
    code::locate::{self, strings},
    probe::{
        Hit, Label, OpenSpans, PAUSE_AT_ATTACH, Pairing, Plan, Planner, Probe, Route, Wants,
        unknown_build,
    },
    record::{Fact, Kind},
};

pub struct PyPy;

#[derive(Clone, Copy, Debug)]
enum Role {
    Begin(Kind),
    End(Kind),
}

impl Runtime for PyPy {
    fn language(&self) -> &'static str {
        "pypy"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.exports("pypy_main_startup")
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libpypy"]
    }

    fn meanings(&self) -> &'static Meanings {
        &Meanings {
            works_alone_in_pauses: true,
            to_collect_less: "Raise PYPY_GC_NURSERY or PYPY_GC_MIN, or allocate less",
            ..Meanings::NONE
        }
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        // Each of the two functions is a section of the log that PYPYLOG turns on.
        for (kind, section, name) in [
            (Kind::Minor, "gc-minor", "_minor_collection"),
            (Kind::Major, "gc-collect-step", "major_collection_step"),
        ] {
            let function = locate::users_of_whole(binary, section).one().map_err(unknown_build)?;
            let [begin, end] = [Role::Begin(kind), Role::End(kind)].map(Probe::edge);
            planner.direct_call(&function.named(name), begin, end)?;
        }
        planner.provides(&[Fact::Kind, Fact::Generation]);
        planner.limit("the program's finalizers and gc.hooks, which run later, are not shown");
        planner.limit(PAUSE_AT_ATTACH);
        let version = if wants.facts { strings::version_after(binary, "\n[PyPy ") } else { None };
        Ok(planner.finish(Route::Code, version, Pauses))
    }
}

fn description(kind: Kind) -> &'static str {
    match kind {
        Kind::Minor => "GC minor",
        Kind::Major => "GC major step",
    }
}

#[derive(Clone)]
struct Pauses;

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        match role {
            Role::Begin(kind) => spans.begin(hit.call(), hit.mark, Label::from(description(kind))),
            Role::End(kind) => {
                if let Some(open) = spans.end::<Label>(hit.call(), hit, description(kind)) {
                    let mut pause = open.begin.gc_pause_until(&hit.mark, description(kind));
                    pause.facts.set_kind(Some(kind));
                    spans.report(pause);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends};

    #[test]
    fn a_pause_may_lack_its_begin_or_its_end() {
        let hits = [(End(Kind::Minor), hit(1, 1)), (Begin(Kind::Major), hit(2, 1))];
        assert_eq!(loose_ends(Pauses, hits), ["..1 GC minor", "2.. GC major step"]);
    }
}
