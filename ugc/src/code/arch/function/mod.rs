//! The decoded instructions of a function, and all that ugc asks about them. Nothing here knows a
//! CPU.

mod blocks;
mod data;
mod decoded;
mod flag;
mod flow;
mod nearby;
mod signature;
mod statements;
mod step;
mod switch;
mod trace;

pub use self::{
    data::{Load, Store},
    decoded::Code,
    flag::FlagChange,
    flow::Branch,
    nearby::Nearby,
    signature::Parameter,
    statements::{Addition, Statement},
    switch::Switch,
};
