//! The CPUs whose files ugc can read.

use std::fmt;

use object::elf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    I386,
    Arm64,
}

impl Machine {
    pub(super) fn of(number: u16, is_64_bits: bool) -> Option<Self> {
        match (number, is_64_bits) {
            (elf::EM_X86_64, true) => Some(Self::X86_64),
            (elf::EM_386, false) => Some(Self::I386),
            (elf::EM_AARCH64, true) => Some(Self::Arm64),
            _ => None,
        }
    }

    /// Whether this machine runs such code itself. Any other runs under an emulator, which only
    /// reads it.
    pub fn is_native(self) -> bool {
        (self == Self::Arm64) == cfg!(target_arch = "aarch64")
    }

    pub(super) fn word_bytes(self) -> u8 {
        if self == Self::I386 { 4 } else { 8 }
    }

    /// The kind of relocation for a plain pointer.
    pub(super) fn relative_relocation(self) -> u32 {
        match self {
            Self::X86_64 => elf::R_X86_64_RELATIVE,
            Self::I386 => elf::R_386_RELATIVE,
            Self::Arm64 => elf::R_AARCH64_RELATIVE,
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86-64",
            Self::I386 => "32-bit x86",
            Self::Arm64 => "arm64",
        })
    }
}
