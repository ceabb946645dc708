//! Everything that depends on the CPU: registers, calling conventions, operand syntax, decoding.
//! It is given bytes and says what they mean. Finding the bytes in a file is the job of `locate`.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("ugc runs on Linux on x86-64");

mod x86_64;

pub use x86_64::*;
