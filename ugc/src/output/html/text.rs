//! Bounds the text from a target that the page shows.

use crate::sys::text::printable;

const MAX_CHARACTERS: usize = 200;

/// Text from a target, as the page shows it.
pub fn shown(text: &str) -> String {
    printable(text).chars().take(MAX_CHARACTERS).collect()
}

/// A frame ends with what matters most, its file and line. So a long one loses its middle.
pub fn shown_frame(frame: &str) -> String {
    const KEPT_AT_EACH_END: usize = 100;
    let all = Vec::from_iter(printable(frame).chars());
    match all.len().checked_sub(KEPT_AT_EACH_END).filter(|&rest| rest > KEPT_AT_EACH_END) {
        Some(rest) => all[..KEPT_AT_EACH_END].iter().chain(&['…']).chain(&all[rest..]).collect(),
        None => all.into_iter().collect(),
    }
}
