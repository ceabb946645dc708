//! Runs real programs, to judge ugc's verdicts and its advice. Each runtime has a file of both:
//!
//! - A case is a program, and the settings that make it sick or healthy. Its test records it afresh
//!   for `ugc/tests/corpus`, and fails unless the runtime's own log bears the labels out.
//! - A trial is a sick program. Its test follows ugc's advice, and measures what that does.

macro_rules! corpus {
    ($($name:ident => $case:expr;)*) => {
        ugc_tests::cases! { $($name => $case.record(stringify!($name));)* }
    };
}

macro_rules! trials {
    ($($name:ident => $trial:expr;)*) => {
        mod trials {
            use super::*;
            use crate::trial::Trial;

            ugc_tests::cases! { $($name => $trial.run(module_path!(), stringify!($name));)* }
        }
    };
}

mod case;
mod dotnet;
mod go;
mod java;
mod labels;
mod load;
mod log;
mod memory;
#[path = "../../ugc/tests/corpus/memory_truth.rs"]
mod memory_truth;
mod node;
mod php;
mod program;
mod python;
mod ruby;
mod run;
mod trial;
#[path = "../../ugc/tests/corpus/truth.rs"]
mod truth;
mod usage;

const COSTLY: &str = "much-cpu|much-time-stopped";
