//! Finds the processes to trace, and the runtimes in them.

mod catalog;
mod census;
mod proof;
mod turnover;
mod watch;

pub use self::{
    catalog::{Catalog, Findings, Found, Loader, PoolId, check_backing},
    census::{Census, Feed, Notice, Notices, Runner},
    proof::Instructions,
    watch::{Change, Reach, Watch},
};
