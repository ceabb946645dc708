//! Decodes machine code. Everything that depends on the CPU is here. It works on bytes, and leaves
//! it to `locate` to find those in a file.
//!
//! A [`Cpu`] translates its instructions into the few effects of [`instruction`], and [`Code`]
//! answers every question about a function from those. All CPUs are compiled on every machine, so
//! any file can be analysed anywhere.

mod aarch64;
mod abi;
mod cpu;
mod evaluate;
mod function;
mod instruction;
mod memory;
mod pattern;
mod x86;

pub use self::{
    aarch64::ARM64,
    abi::Abi,
    cpu::{Cpu, MAX_INSTRUCTION_BYTES, Resolve, Simulated},
    evaluate::evaluate,
    function::{
        Addition, Branch, Code, FlagChange, Load, Nearby, Parameter, Statement, Store, Switch,
    },
    memory::Memory,
    pattern::{FlagBit, Pattern, Use},
    x86::{I386, X86_64},
};

/// The CPU of the running kernel.
pub static NATIVE: &dyn Cpu = cfg_select! {
    all(target_os = "linux", target_arch = "x86_64") => &X86_64,
    all(target_os = "linux", target_arch = "aarch64", target_endian = "little") => &ARM64,
    _ => compile_error!("ugc runs on Linux, on x86-64 or arm64"),
};

/// Whether this machine checks where indirect branches land, as arm64 does with BTI.
pub fn checks_landings() -> bool {
    const HWCAP2_BTI: libc::c_ulong = 1 << 17;
    // SAFETY: it only reads what the kernel has passed to this process.
    cfg!(target_arch = "aarch64") && unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_BTI != 0
}
