//! PyPy. A minor collection empties the nursery, and a major one is done in steps between those.
//! Both hold the GIL, and neither runs inside the other.

use anyhow::Result;

use super::{
    Runtime, Wants,
    pending::Pending,
    plan::{PAUSE_AT_ATTACH, Pairing, Plan, Planner, Probe, Route},
    unknown_code,
};
use crate::{
    binary::Binary,
    hit::{Call, Hit, Mark},
    locate::{self, words},
    record::{Fact, Kind},
    span::{Span, Unended},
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

    fn has_workers(&self) -> bool {
        false
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        // Each of the two functions is a section of the log that PYPYLOG turns on.
        for (kind, section, name) in [
            (Kind::Minor, "gc-minor", "_minor_collection"),
            (Kind::Major, "gc-collect-step", "major_collection_step"),
        ] {
            let function = locate::users_of_whole(binary, section).one().map_err(unknown_code)?;
            let [begin, end] = [Role::Begin(kind), Role::End(kind)].map(Probe::edge);
            planner.direct_call(&function.named(name), begin, end)?;
        }
        planner.provides(&[Fact::Kind, Fact::Generation]);
        planner.limit("the program's finalizers and gc.hooks, which run later, are not shown");
        planner.limit(PAUSE_AT_ATTACH);
        let version = wants.facts.then(|| words::version_after(binary, "\n[PyPy ")).flatten();
        Ok(planner.finish(Route::Code, version, Pauses::default()))
    }
}

fn description(kind: Kind) -> &'static str {
    match kind {
        Kind::Minor => "GC minor",
        Kind::Major => "GC major step",
    }
}

#[derive(Clone, Default)]
struct Pauses(Pending<Call, (Mark, Kind)>);

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        match role {
            Role::Begin(kind) => self.0.begin(hit.call(), (hit.mark, kind)),
            Role::End(kind) => done.push(match self.0.end(hit.call()) {
                Some((begin, _)) => {
                    let mut pause = begin.gc_pause_until(&hit.mark, description(kind));
                    pause.facts.set_kind(Some(kind));
                    pause
                }
                None => hit.mark.end_of_unseen_pause(description(kind)),
            }),
        }
    }

    fn unended(&self) -> Vec<Unended> {
        self.0.values().map(|(begin, kind)| begin.unended_pause(description(*kind))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends};

    #[test]
    fn a_pause_may_lack_its_begin_or_its_end() {
        let hits = [(End(Kind::Minor), hit(1, 1)), (Begin(Kind::Major), hit(2, 1))];
        assert_eq!(loose_ends(Pauses::default(), hits), ["..1 GC minor", "2.. GC major step"]);
    }
}
