//! What a runtime is written in: where to probe, what to read there, and how hits become spans.

mod copier;
pub mod explicit;
pub mod hit;
pub mod plan;
mod preloader;
pub mod span;
pub mod stack;
pub mod value;
mod wants;
mod workers;

pub use self::{copier::Copier, preloader::Preloader, wants::Wants, workers::Workers};
