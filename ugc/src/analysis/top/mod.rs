//! What `--top` shows: processes or services, ranked by how much of the last seconds they stood
//! still.

mod activity;
mod board;

pub use self::{
    activity::{HISTORY, SECOND, WINDOW},
    board::{Board, Entry},
};
