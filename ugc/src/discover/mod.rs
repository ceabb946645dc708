//! Finds the processes to trace, and the runtimes in them.

mod catalog;
mod census;
mod turnover;
mod watch;

pub use self::{
    catalog::{Catalog, Findings, Found, check_backing},
    census::{Census, Feed, Notice, Notices, Runner},
    watch::{Change, Reach, Watch},
};
