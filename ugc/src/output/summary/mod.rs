//! Summaries as text.

mod overview;
pub mod shared;
mod text;

pub use self::{overview::render, text::OF_SEVERAL};
