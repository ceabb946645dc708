//! What a runtime is written in: where to probe, what to read there, and how hits become spans.
//!
//! A runtime gives a [`Planner`] its [`Probe`]s, each of which reads [`Value`]s into named
//! [`Field`]s, and gets a [`Plan`]. When a probe fires, the runtime's [`Pairing`] gets a [`Hit`],
//! and begins or ends a span in [`OpenSpans`].

mod anchor;
mod claims;
mod exhaustion;
mod explicit;
mod field;
mod hit;
mod memory;
mod messages;
mod open_spans;
mod own_count;
mod pairing;
mod pause_flag;
mod plan;
mod planner;
mod preload;
mod reads;
mod relocation;
mod site;
pub mod span;
pub mod stack;
mod tripwire;
mod wants;
mod workers;

pub use self::{
    anchor::Anchor,
    explicit::Requests,
    field::{Array, Block, Count, Field, FieldType, Flag, Float, LOAD_ADDRESS, Signed, Str, Word},
    hit::{Hit, Mark},
    memory::{ConfigReader, Memory},
    messages::{INSTALL_SYMBOLS, REFERENCE_COUNTING, reuse, stripped_build, unknown_build},
    open_spans::{ANY_THREAD, Begun, Concurrent, Key, Open, OpenSpans, PROCESS},
    own_count::OwnCount,
    pairing::{ActivePairing, HIT_OBSERVER, Pairing},
    pause_flag::{LocatedFlag, PAUSE_AT_ATTACH, PauseFlag, RaisedIf},
    plan::{Notes, Plan, Route},
    planner::{Operands, Planner},
    preload::PreloadTripwire,
    site::{Probe, Site},
    span::Label,
    stack::Cause,
    tripwire::{Condition, Tripwire},
    wants::Wants,
    workers::{Concurrency, Workers},
};
pub use crate::{
    code::value::{Base, Register, Value, argument},
    record::Span,
};
