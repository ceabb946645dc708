//! ugc shows every garbage collection of a running process. Data flows one way:
//!
//! ```text
//! discover -> binary -> runtime -> bpf -> runtime's pairing -> output
//! Process     Binary    Plan       Hit    Collection           table, JSON, summary...
//! ```
//!
//! The library exists for the binary, its fuzz targets and its man page. It is no stable interface.

pub mod arch;
pub mod binary;
mod bpf;
pub mod cli;
mod diagnostics;
mod discover;
mod duration;
mod hit;
mod invoker;
mod launch;
mod list;
pub mod locate;
mod output;
mod patient;
mod process;
mod record;
pub mod replay;
pub mod runtime;
mod service;
mod span;
mod stack;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod static_glibc;
#[cfg(test)]
mod testing;
mod text;
mod threads;
mod trace;
pub mod value;
mod why;

use std::process::ExitCode;

use cli::Invocation;

pub fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    static_glibc::use_builtin_name_services();
    let invocation = Invocation::from_words(std::env::args_os().collect());
    diagnostics::init(invocation.verbose);
    invocation.run().unwrap_or_else(diagnostics::fail)
}
