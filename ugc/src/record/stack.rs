//! The stack of the thread that caused a collection, or that waited in a stall.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Frames, innermost first.
pub type Stack = Arc<[Frame]>;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Frame {
    /// The function of a frame that could not be read.
    pub const UNKNOWN: &str = "[unknown]";

    pub fn unknown() -> Self {
        Self { function: Self::UNKNOWN.into(), file: None, line: None }
    }

    pub fn is_unknown(&self) -> bool {
        self.function == Self::UNKNOWN
    }
}

/// `function(file:line)`, as far as those are known.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.function)?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "({file}:{line})"),
            (Some(file), None) => write!(f, "({file})"),
            (None, Some(line)) => write!(f, "(:{line})"),
            (None, None) => Ok(()),
        }
    }
}
