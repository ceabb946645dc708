//! Summaries as text.

mod overview;
mod text;

pub use self::overview::render;
