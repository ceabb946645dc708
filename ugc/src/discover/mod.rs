//! Finds the processes to trace, and the runtimes in them.

mod catalog;
mod watch;

pub use self::{
    catalog::{Catalog, Found, check_backing},
    watch::{Change, Reach, Watch},
};
