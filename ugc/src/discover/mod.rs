//! Finds the processes to trace, and the runtimes in them.

mod catalog;
mod command;
mod hold;
mod watch;

pub use self::{
    catalog::{Catalog, Found, check_backing},
    command::Command,
    hold::Event,
    watch::{Change, Reach, Watch},
};
