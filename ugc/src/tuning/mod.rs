//! What a runtime's advice is written in.
//!
//! `analysis` decides whether a collector costs too much. It then shows the runtime a [`Profile`] of
//! the process, and the runtime's [`Meanings`] answer with a [`Diagnosis`]: the cause, and its cure.

mod diagnosis;
mod group;
mod meanings;
mod memory;
mod profile;

pub use self::{
    diagnosis::{Diagnosis, MIB},
    group::{Group, Stat},
    meanings::{GenerationOrder, Meanings, MeaningsByLanguage, Reason},
    memory::{MemoryMeanings, Part, Step},
    profile::{Complaint, Profile},
};
