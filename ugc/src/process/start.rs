//! Whether a process is past the work of its dynamic loader.
//!
//! The loader runs the constructors of the program's libraries before it jumps to the program's
//! entry point. The entry point calls a function that never returns, so its return address stays
//! near the top of the main stack for good. Until then, the loader's own frames are there.

use anyhow::{Context, Result, bail};

use super::{Capabilities, Capability, Ids, Process};
use crate::binary::{Elf, Machine};

/// Holds the entry point's frame, and no more than the frames from which constructors are called.
const TOP_OF_STACK_BYTES: usize = 128;
/// The loader keeps pointers to the start of the file, which may be mapped together with its code.
const ELF_HEADER_BYTES: u64 = 64;
/// On arm64 the bits above these may hold a signature.
const ADDRESS_MASK: u64 = (1 << 48) - 1;

impl Process {
    /// Whether the libraries that it started with have run their constructors.
    pub fn has_run_constructors(&self, ids: Ids) -> Result<bool> {
        let program = self.open_link("exe").context("cannot read its executable")?;
        let (program, stat) = (Elf::open(program)?, self.stat()?);
        if !program.has_interpreter() {
            return Ok(true);
        }
        // In the middle of an `exec` it has no stack yet.
        let Some(bottom) = stat.startstack.checked_sub(TOP_OF_STACK_BYTES as u64) else {
            return Ok(false);
        };
        let mut top = [0; TOP_OF_STACK_BYTES];
        match ids.read_memory(bottom, &mut top) {
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => return Ok(false),
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => {
                let remedy = Capabilities::own().remedy(&[Capability::SYS_PTRACE]);
                bail!("no permission to read its memory: {remedy}")
            }
            read => read.context("cannot read its memory")?,
        }

        let words: Vec<u64> = match program.machine() {
            Machine::I386 => {
                top.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it).into()).collect()
            }
            _ => {
                top.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it) & ADDRESS_MASK).collect()
            }
        };
        let code = stat.startcode + ELF_HEADER_BYTES + 1..stat.endcode;
        let entry = stat.startcode.wrapping_add(program.entry_from_start_of_code());
        Ok(words.iter().any(|word| code.contains(word) && *word != entry))
    }
}
