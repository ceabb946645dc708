//! Proves that a plan fits. A breakpoint in the middle of an instruction kills the program, and one
//! that is missing looks like a program that never collects.

use std::{fs::File, io, os::unix::fs::FileExt};

use anyhow::{Context, Result, ensure};

use crate::{
    binary::Binary,
    code::{
        arch::{self, MAX_INSTRUCTION_BYTES, Memory},
        locate,
    },
    probe::Plan,
    process::{Ids, MappedFile},
};

/// The two ends of an ELF file hold its headers and its build id.
const END_BYTES: u64 = 4096;
/// Another build may well have the same short instruction in one place, but not the same neighbours.
const CONTEXT_BYTES: u64 = 32;

/// The parts of a file that an analysis rests on. They tell a file from another with the same
/// device, inode and time, as reproducible images have when they are mounted in turn.
#[derive(Default)]
pub struct Excerpts(Vec<Excerpt>);

struct Excerpt {
    offset: u64,
    length: usize,
    checksum: u32,
}

impl Excerpts {
    /// Takes both ends of `file`, and the code around each of `offsets`.
    pub fn take(file: &File, offsets: impl IntoIterator<Item = u64>) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let around = |offset: u64| offset.saturating_sub(CONTEXT_BYTES)..offset + CONTEXT_BYTES;
        let ends = [0..END_BYTES, size.saturating_sub(END_BYTES)..size];
        let excerpts = ends.into_iter().chain(offsets.into_iter().map(around)).map(|range| {
            let (offset, length) = (range.start, range.end.min(size).saturating_sub(range.start));
            let length = length as usize;
            Ok(Excerpt { offset, length, checksum: checksum(file, offset, length)? })
        });
        excerpts.collect::<io::Result<_>>().map(Self)
    }

    pub fn are_in(&self, file: &File) -> io::Result<bool> {
        for excerpt in &self.0 {
            if checksum(file, excerpt.offset, excerpt.length)? != excerpt.checksum {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn checksum(file: &File, offset: u64, length: usize) -> io::Result<u32> {
    let mut bytes = [0; END_BYTES as usize];
    file.read_exact_at(&mut bytes[..length], offset)?;
    Ok(crc32fast::hash(&bytes[..length]))
}

/// The instructions that a plan probes, as the file has them.
#[derive(Default)]
pub struct Instructions(Vec<Instruction>);

struct Instruction {
    offset: u64,
    bytes: Vec<u8>,
    /// Since Linux 6.18 the kernel may replace the whole of a long `nop` with a call.
    is_nop: bool,
}

impl Instructions {
    pub fn of(plan: &Plan, binary: &Binary) -> Self {
        let cpu = locate::cpu(binary);
        let instructions = plan.sites.iter().map(|site| {
            let mut bytes = binary.bytes_at(site.address, MAX_INSTRUCTION_BYTES);
            let is_nop = cpu.is_nop(&bytes);
            let length = cpu.decode(&bytes, site.address, binary).first_length();
            bytes.truncate(length.unwrap_or(cpu.abi().breakpoint.len()));
            Instruction { offset: site.offset, bytes, is_nop }
        });
        Self(instructions.collect())
    }

    /// Where the process has them.
    pub fn addresses(&self, mapped: &MappedFile) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(|instruction| mapped.address_of(instruction.offset))
    }

    /// Fails unless the process runs these very instructions, or has another tracer's breakpoints on
    /// them. After a hit the kernel runs the instruction of the file, whatever the process had.
    pub fn check_unpatched(&self, ids: Ids, mapped: &MappedFile) -> Result<()> {
        let breakpoint = arch::NATIVE.abi().breakpoint;
        for instruction in self.0.iter().filter(|instruction| !instruction.is_nop) {
            let running = instruction.read(ids, mapped)?;
            ensure!(
                instruction.bytes.ends_with(running.strip_prefix(breakpoint).unwrap_or(&running)),
                "its code at offset {:#x} of {} has been patched in memory, and a probe would undo \
                 half of the patch: restart it without the agent or debugger that does so",
                instruction.offset,
                mapped.path.display()
            );
        }
        Ok(())
    }

    /// Whether the kernel has replaced each of them in the process.
    pub fn have_breakpoints(&self, ids: Ids, mapped: &MappedFile) -> Result<bool> {
        let breakpoint = arch::NATIVE.abi().breakpoint;
        for instruction in &self.0 {
            let running = instruction.read(ids, mapped)?;
            let is_call = instruction.is_nop && running != instruction.bytes;
            if !running.starts_with(breakpoint) && !is_call {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Instruction {
    fn read(&self, ids: Ids, mapped: &MappedFile) -> Result<Vec<u8>> {
        let address = mapped.address_of(self.offset).context("its code is no longer mapped")?;
        let mut running = vec![0; self.bytes.len()];
        ids.read_memory(address, &mut running)?;
        Ok(running)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_differs_if_one_byte_does_at_either_end_or_near_a_probe() {
        const SIZE: u64 = 3 * END_BYTES;
        const PROBE: u64 = SIZE / 2;
        let file = tempfile::tempfile().unwrap();
        file.set_len(SIZE).unwrap();
        let excerpts = Excerpts::take(&file, [PROBE]).unwrap();
        for offset in [0, PROBE - CONTEXT_BYTES, PROBE, PROBE + MAX_INSTRUCTION_BYTES, SIZE - 1] {
            assert!(excerpts.are_in(&file).unwrap());
            file.write_all_at(&[1], offset).unwrap();
            assert!(!excerpts.are_in(&file).unwrap(), "{offset}");
            file.write_all_at(&[0], offset).unwrap();
        }
    }
}
