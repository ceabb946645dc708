//! ugc shows every garbage collection of a running process. Data flows one way:
//!
//! ```text
//! discover -> binary -> runtime -> bpf -> runtime's pairing -> output
//! Process     Binary    Plan       Hit    Collection           table, JSON, summary...
//! ```
//!
//! The library exists for the binary, its fuzz targets and its man page. It is no stable interface.

mod analysis;
mod attach;
pub mod binary;
mod bpf;
pub mod cli;
pub mod code;
mod collect;
mod history;
mod launch;
mod output;
pub mod probe;
mod process;
mod record;
pub mod replay;
pub mod runtime;
mod session;
mod sys;
#[cfg(test)]
mod testing;
mod tuning;

use std::process::ExitCode;

use cli::Invocation;
use sys::diagnostics;

pub fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    sys::static_glibc::use_builtin_name_services();
    let invocation = Invocation::from_words(std::env::args_os().collect());
    diagnostics::init(invocation.verbose);
    invocation.run().unwrap_or_else(diagnostics::fail)
}
