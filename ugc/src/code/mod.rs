//! Reads machine code. [`arch`] decodes a CPU's instructions, and [`locate`] searches a file by them.

pub mod arch;
pub mod locate;
