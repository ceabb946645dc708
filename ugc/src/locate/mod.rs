//! Finds functions, variables and strings in a binary, even a stripped one, by reading its code.
//! [`search`] has the steps that runtimes combine. `binary` supplies the bytes and `arch` their
//! meaning, so nothing here names a CPU.

mod bounds;
mod exits;
mod order;
mod parts;
mod scan;
mod search;
pub mod words;

use std::{collections::HashMap, ops::Range};

use anyhow::{Context, Result, ensure};

pub use self::{
    exits::{Exit, exits, own_exits},
    scan::{MAX_TEXT_BYTES, has_string},
    search::{
        Candidates, Found, among, listed_with, raisers_of, report, symbol, users_of,
        users_of_global, users_of_whole,
    },
};
use crate::{
    arch::{self, Code},
    binary::Binary,
};

/// The addresses that a function's code covers.
pub type Function = Range<u64>;

const MAX_FUNCTION_BYTES: u64 = 1 << 20;

pub fn decode(binary: &Binary, function: &Function) -> Result<Code> {
    let size = function.end.saturating_sub(function.start);
    ensure!((1..=MAX_FUNCTION_BYTES).contains(&size), "its size is given as {size} bytes");
    let bytes = binary.read(function.start, size).context("its code is not in the file")?;
    Code::decode(&bytes, function.start)
}

/// The bytes from `address` on, enough for any one instruction. Empty outside the file.
pub fn instruction_bytes(binary: &Binary, address: u64) -> Vec<u8> {
    binary.read_up_to(address, arch::MAX_INSTRUCTION_BYTES).unwrap_or_default()
}

/// The addresses in the file that `function` takes or reads, in the order of its code.
pub fn referenced_addresses(binary: &Binary, function: &Function) -> Result<Vec<u64>> {
    let mut addresses = decode(binary, function)?.referenced_addresses(binary.has_fixed_address());
    addresses.retain(|&address| binary.contains(address));
    Ok(addresses)
}

/// The offsets of the fields that `method` passes to calls like `print(out, "name", field)`.
pub fn named_fields(binary: &Binary, method: &Function) -> Result<HashMap<String, i32>> {
    let fields = decode(binary, method)?.named_fields()?.into_iter();
    Ok(fields.filter_map(|(name, offset)| Some((binary.literal_at(name)?, offset))).collect())
}
