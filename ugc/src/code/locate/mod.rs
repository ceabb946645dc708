//! Finds functions, variables and strings in a binary, even a stripped one, by reading its code.
//! [`search`] has the steps that runtimes combine. `binary` supplies the bytes and `arch` their
//! meaning, so only [`cpu`] names a CPU.

mod bounds;
mod bti;
mod calls;
mod cold;
mod decoding;
mod emulated;
mod exits;
mod order;
mod reach;
mod scan;
mod search;
pub mod strings;

pub use self::{
    bti::check_landings,
    calls::direct_calls,
    decoding::{
        Function, abi, cpu, decode, evaluate, named_fields, referenced_addresses, strings_in,
    },
    emulated::{emulated_after_return, emulated_near, is_stepped},
    exits::{Exit, exits},
    reach::is_reached,
    scan::{MAX_TEXT_BYTES, has_string},
    search::{
        Candidates, Found, among, listed_with, raisers_of, report, symbol, users_of,
        users_of_global, users_of_whole, uses_of,
    },
};
