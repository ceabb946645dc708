//! Thinning holds records back, and then restores their order.

use crate::record::Record;

/// A record, and its place in the input.
pub type Numbered<T = Record> = (u64, T);
