//! A pause that is under way at the attach has fired no probe. Some runtimes keep a flag that shows
//! it all the same.

use std::path::PathBuf;

use crate::probe::Value;

/// A word in the target's memory that shows a pause for as long as that lasts.
#[derive(Clone, Debug)]
pub struct PauseFlag {
    /// How to read the word. Its base must be an address in the probed file.
    pub value: Value,
    pub raised_if: RaisedIf,
    /// Whether another thread can fork during a pause. In its child the flag then stays set.
    pub may_be_inherited: bool,
}

#[derive(Clone, Debug)]
pub enum RaisedIf {
    HasAnyBitOf(u64),
    /// These are addresses in the probed file.
    PointsToOneOf(Vec<u64>),
}

impl RaisedIf {
    pub fn holds(&self, word: u64, load_address: u64) -> bool {
        match self {
            Self::HasAnyBitOf(mask) => word & mask != 0,
            Self::PointsToOneOf(addresses) => addresses.contains(&word.wrapping_sub(load_address)),
        }
    }
}

/// A flag, and what it takes to find where a process has loaded its file.
#[derive(Debug)]
pub struct LocatedFlag {
    pub flag: PauseFlag,
    pub path: PathBuf,
    /// One place in the file's code, as an address and as an offset.
    pub address: u64,
    pub offset: u64,
}

/// The limit that `--list` prints for a runtime that has no [`PauseFlag`].
pub const PAUSE_AT_ATTACH: &str =
    "a pause that is under way at the attach is shown only once it ends";
