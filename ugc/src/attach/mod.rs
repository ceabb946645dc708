//! Finds the processes to trace, and the runtimes in them.

mod catalog;
mod census;
pub mod guard;
mod imprint;
pub mod kernel;
pub mod look;
pub mod omissions;
pub mod pacer;
pub mod pools;
mod proof;
pub mod shortage;
pub mod subject;
#[cfg(test)]
mod tests;
pub mod tracer;
mod turnover;
mod watch;
pub mod workers;

pub use self::{
    catalog::{Catalog, Findings, Found, Loader, PoolId, check_backing},
    census::{Census, Feed, Notice, Notices, Runner},
    proof::Instructions,
    watch::{Change, Reach, Watch},
};
