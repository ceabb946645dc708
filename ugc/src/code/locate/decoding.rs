//! Connects a file to the decoder for its CPU.

use std::{collections::HashMap, ops::Range};

use anyhow::{Context, Result, ensure};

use crate::{
    binary::{Binary, Elf, Machine},
    code::arch::{self, Abi, Code, Cpu, Memory},
};

/// The addresses that a function's code covers.
pub type Function = Range<u64>;

pub const MAX_FUNCTION_BYTES: u64 = 1 << 20;

pub fn cpu(binary: &Binary) -> &'static dyn Cpu {
    match binary.machine() {
        Machine::X86_64 => &arch::X86_64,
        Machine::I386 => &arch::I386,
        Machine::Arm64 => &arch::ARM64,
    }
}

pub fn abi(binary: &Binary) -> &'static Abi {
    cpu(binary).abi()
}

impl Memory for Binary {
    fn bytes_at(&self, address: u64, count: u64) -> Vec<u8> {
        self.read_up_to(address, count).unwrap_or_default()
    }

    fn pointer_at(&self, address: u64) -> Option<u64> {
        Elf::pointer_at(self, address)
    }

    fn is_in_got(&self, address: u64) -> bool {
        self.section_around(address) == Some(".got")
    }

    fn got_base(&self) -> Option<u64> {
        Some(self.section(".got.plt").or(self.section(".got"))?.address)
    }
}

pub fn decode<'a>(binary: &'a Binary, function: &Function) -> Result<Code<'a>> {
    let size = function.end.saturating_sub(function.start);
    ensure!((1..=MAX_FUNCTION_BYTES).contains(&size), "its size is given as {size} bytes");
    let bytes = binary.read(function.start, size).context("its code is not in the file")?;
    Code::decode(cpu(binary), &bytes, function.start, binary)
}

/// The constant that the function at `address` returns for `argument`.
pub fn evaluate(binary: &Binary, address: u64, argument: u64) -> Option<u64> {
    arch::evaluate(cpu(binary), binary, address, argument)
}

/// The addresses in the file that `function` takes or reads, in the order of its code.
pub fn referenced_addresses(binary: &Binary, function: &Function) -> Result<Vec<u64>> {
    let mut addresses = decode(binary, function)?.referenced_addresses(binary.has_fixed_address());
    addresses.retain(|&address| binary.contains(address));
    Ok(addresses)
}

/// The offsets of the fields that `method` passes to calls like `print(out, "name", field)`.
pub fn named_fields(binary: &Binary, method: &Function) -> Result<HashMap<String, i32>> {
    let fields = decode(binary, method)?.named_fields().into_iter();
    Ok(fields.filter_map(|(name, offset)| Some((binary.literal_at(name)?, offset))).collect())
}

/// The constant strings that `function` uses, in the order of its code.
pub fn strings_in(binary: &Binary, function: &Function) -> impl Iterator<Item = String> {
    let addresses = referenced_addresses(binary, function).unwrap_or_default();
    addresses.into_iter().filter_map(|address| binary.literal_at(address))
}
