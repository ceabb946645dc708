//! The contract between ugc and its kernel program.
//!
//! The kernel program knows no language. The attach cookie of every probe site names a [`Recipe`].
//! On a hit the program follows that recipe and sends back a [`RawHit`].

#![no_std]

mod functions;
mod hits;
mod settings;
mod threads;
mod tripwires;

pub use self::{functions::*, hits::*, settings::*, threads::*, tripwires::*};
