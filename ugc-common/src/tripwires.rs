//! When a tripwire stops its process.

use bytemuck::{Pod, Zeroable};

use crate::hits::Capture;

/// Conditions that one tripwire can have.
pub const MAX_CONDITIONS: usize = 4;
/// Tripwires that can be set at once. A traced process has up to two.
pub const MAX_TRIPWIRES: u32 = 8192;
/// Size of the ring buffer that names the tripwires which have fired. All of them fit.
pub const TRIPS_BYTES: u32 = MAX_TRIPWIRES * 16;

/// When a tripwire stops its process: if every condition holds, or cannot be read.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Trigger {
    pub conditions: [RawCondition; MAX_CONDITIONS],
    /// Set by the kernel program just before it stops the process, which it does only once.
    pub has_fired: u64,
}

/// Holds if `(value & mask == expected) != negated`. So one that is all zeros always holds.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RawCondition {
    pub value: Capture,
    pub mask: u64,
    pub expected: u64,
    pub negated: u64,
}
