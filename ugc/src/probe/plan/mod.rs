//! A plan: the probes for one file, and the pairing that makes sense of their hits.
//! It holds no address of any process, so all that map the file share it.

mod anchor;
mod open_spans;
mod pause_flag;
mod planner;
mod probe;
mod reads;
mod thrift;

use std::{any::Any, fmt, sync::Arc};

pub use self::{
    anchor::Anchor,
    open_spans::{ANY_THREAD, Begun, Concurrent, Key, Open, OpenSpans, PROCESS},
    pause_flag::{LocatedFlag, PauseFlag, RaisedIf},
    planner::{Operands, Planner},
    probe::{LOAD_ADDRESS, Probe, Site},
};
pub use self::{anchor::return_slot, reads::capture};
use super::{hit::Hit, stack::Walker};

/// The limit that `--list` prints for a runtime that has no [`PauseFlag`].
pub const PAUSE_AT_ATTACH: &str =
    "a pause that is under way at the attach is shown only once it ends";

/// Turns the hits of one process into spans.
///
/// A missed hit must never cause a wrong duration. Hits are missed before the attach, and when the
/// ring buffer is full; after such a gap the pairing starts again from a fresh copy.
pub trait Pairing: Clone + Send + Sync + 'static {
    /// What a probe means to this runtime.
    type Role: Copy + fmt::Debug + Send + Sync + 'static;

    /// Begins, ends and reports in `spans` whatever `hit` calls for.
    fn hit(&mut self, role: Self::Role, hit: &Hit, spans: &mut OpenSpans);
}

/// The pairing of one process, whatever its runtime.
pub trait ActivePairing: Send {
    fn hit(&mut self, site: &Site, hit: &Hit, spans: &mut OpenSpans);
}

struct Active<P>(P);

impl<P: Pairing> ActivePairing for Active<P> {
    fn hit(&mut self, site: &Site, hit: &Hit, spans: &mut OpenSpans) {
        let role: &dyn Any = &*site.role;
        let role = role.downcast_ref().expect("all plans of a runtime have one type of role");
        self.0.hit(*role, hit, spans);
        if site.is_shared_exit {
            spans.drop_unseen_ends();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Usdt,
    Symbols,
    /// Functions that have no symbol, found by the strings that they use and the calls that they
    /// make.
    Code,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::Usdt => "usdt",
            Self::Symbols => "symbols",
            Self::Code => "code",
        }
    }
}

pub struct Plan {
    pub route: Route,
    pub version: Option<String>,
    pub sites: Vec<Site>,
    pub notes: Notes,
    pub pause_flag: Option<Arc<LocatedFlag>>,
    pub walker: Option<Arc<Walker>>,
    /// Whether its file holds only a part of the runtime, whose hits belong in the pairing of the
    /// main file. That pairing is not restarted when these are lost, so no duration may rest on
    /// them alone.
    pub serves_main_file: bool,
    start_pairing: Box<dyn Fn() -> Box<dyn ActivePairing> + Send + Sync>,
}

impl Plan {
    pub fn start_pairing(&self) -> Box<dyn ActivePairing> {
        (self.start_pairing)()
    }
}

/// What a plan can and cannot show.
#[derive(Clone, Default)]
pub struct Notes {
    /// The facts and the optional kinds of span that the plan shows, in the words of `--list`.
    pub facts: Vec<&'static str>,
    /// The pauses and facts that ugc misses in this particular build. A trace prints each once.
    pub warnings: Vec<String>,
    /// What ugc misses in every build of this runtime. Only `--list` prints these.
    pub limits: Vec<&'static str>,
}
