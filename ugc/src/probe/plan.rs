//! A plan: the probes for one file, and the pairing that makes sense of their hits.
//! It holds no address of any process, so all that map the file share it.

use std::sync::Arc;

use super::{ActivePairing, ConfigReader, LocatedFlag, OwnCount, Site, Value, stack::Walker};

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
    pub config_reader: Option<Box<ConfigReader>>,
    /// Where a runtime that frees most things at once counts the bytes that are in use.
    pub heap_in_use: Option<Value>,
    pub own_count: Option<OwnCount>,
    pub walker: Option<Arc<Walker>>,
    /// Whether the file holds only a part of the runtime, so that its hits go to the pairing of the
    /// main file.
    pub serves_main_file: bool,
    pub(super) start_pairing: Box<dyn Fn() -> Box<dyn ActivePairing> + Send + Sync>,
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
    /// Those of the warnings that are of lost time, and so could hide a fault.
    pub blind_spots: Vec<String>,
    /// What ugc misses in every build of this runtime. Only `--list` prints these.
    pub limits: Vec<&'static str>,
}
