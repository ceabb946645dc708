//! A live trace, from the first attach to the last record.
//!
//! [`setup`] builds the parts, and the [`event_loop`] passes work between them.

mod control;
mod event_loop;
mod failures;
mod not_judged;
mod publisher;
mod settings;
mod setup;
mod timeline;

pub use self::{
    settings::{Settings, Targets},
    setup::run,
};
