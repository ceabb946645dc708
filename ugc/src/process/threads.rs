//! Names a process to the kernel program that lists its threads.

use std::{fs::File, io};

use super::{Process, io_error};

impl Process {
    /// A file in its folder of `/proc`. Unlike a PID, that means the same process in every
    /// namespace, and never a later one.
    pub fn proc_file(&self) -> io::Result<File> {
        self.handle()?.dir.open_relative("statm").map_err(io_error)
    }
}
