//! What a probe is to read, and what it sends.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};

/// Values that one hit can carry.
pub const MAX_VALUES: usize = 8;
/// Memory loads that one value can take.
pub const MAX_LOADS: usize = 4;
/// Strings that one hit can carry.
pub const MAX_TEXTS: usize = 2;
/// Room for a string and its NUL. Longer ones are cut.
pub const TEXT_BYTES: usize = 64;
/// Blocks of raw memory that one hit can carry.
pub const MAX_BLOCKS: usize = 3;
/// Room for a block.
pub const BLOCK_BYTES: usize = 2560;
/// Different recipes that can be in use at once. A build of a runtime takes up to about 30.
pub const MAX_RECIPES: u16 = 4096;
/// Size of the ring buffer: about 20 ms of a collector that does nothing but fire probes.
pub const RING_BYTES: u32 = 2 << 20;
/// Attachments share this many loss counters. Sharing one only makes a gap cut more widely.
pub const LOSS_COUNTERS: u32 = 1024;
/// The counter after those: every hit lost, whatever its attachment.
pub const TOTAL_LOSS: u32 = LOSS_COUNTERS;

/// An attach cookie: which site of which attachment fired, and where its recipe is.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Cookie {
    pub attachment: u32,
    pub site: u16,
    pub recipe: u16,
}

/// How to compute one value: `base + (index << scale) + displacement`, then `loads` times
/// `value = *(value + offsets[i])`, then a cut to `size` bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Capture {
    pub displacement: i64,
    pub offsets: [i32; MAX_LOADS],
    /// A register's position in `struct pt_regs`, or one of the constants below.
    pub base: u8,
    pub index: u8,
    pub scale: u8,
    pub loads: u8,
    /// Bits to drop from the low end, for registers such as `%ah`.
    pub shift: u8,
    pub size: u8,
    pub signed: u8,
    /// Bits to drop from the high end of each address, in a program of 32 bits.
    pub unused_address_bits: u8,
}

impl Capture {
    /// Adds nothing.
    pub const NONE: u8 = 0xff;
    /// The value kept at the entry of the function that is now returning.
    pub const KEPT: u8 = 0xfe;
    /// Cannot be read: the value is always absent.
    pub const UNREADABLE: u8 = 0xfd;
}

/// What to send when a site fires.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Recipe {
    pub captures: [Capture; MAX_VALUES],
    /// The first values point at blocks of these lengths, up to the first zero.
    pub block_lengths: [u16; MAX_BLOCKS],
    pub values: u8,
    /// This many of the first values point at strings.
    pub texts: u8,
    /// The register to keep for [`Capture::KEPT`], or [`Capture::NONE`].
    pub keep: u8,
    /// Whether to take a [`Sample`].
    pub sample: u8,
    /// How many PID namespaces the target lies below the one that ugc reports in.
    pub namespace_depth: u8,
    /// If not 0, the first block is an array of such items, and the second value is their number.
    pub item_bytes: u8,
    /// Added to the stack pointer, so that a probe near a function's entry or exit names its call.
    pub stack_shift: i32,
    /// What [`Self::measure_hit`] gives. ugc sets it, to spare the kernel program the branches.
    pub hit_bytes: u32,
    pub _padding: [u8; 4],
}

impl Recipe {
    /// How much of the ring buffer a hit takes.
    pub fn measure_hit(&self) -> u32 {
        let bytes = if self.texts != 0 {
            size_of::<RawHitWith<Texts>>()
        } else if self.block_lengths[0] != 0 {
            size_of::<RawHitWith<Blocks>>()
        } else if self.sample != 0 {
            size_of::<RawHit>()
        } else {
            offset_of!(RawHit, values) + 8 * usize::from(self.values)
        };
        bytes as u32
    }
}

/// The scheduler's running totals at one instant. Times are nanoseconds.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Sample {
    /// CPU time of the thread that hit the probe.
    pub own_cpu: u64,
    /// Its time spent runnable, without a CPU.
    pub own_wait: u64,
    /// CPU time of that thread and of those on the [`Roster`](crate::Roster). Only its changes mean anything.
    pub cpu: u64,
    pub wait: u64,
    /// The part of `wait` that is in fact the current sleep of some threads.
    pub false_wait: u64,
    /// Time that the thread's cgroup and its ancestors were out of CPU quota.
    pub throttled: u64,
    /// How often the thread went to sleep. This wraps around.
    pub own_sleeps: u32,
    pub own_major_faults: u32,
    pub major_faults: u32,
    /// Not 0 if the thread is on the roster.
    pub is_on_roster: u32,
    /// 1 if the roster has no room for another thread.
    pub is_roster_full: u32,
    /// For how much of `cost` the thread had a CPU.
    pub cost_cpu: u32,
    /// The time that taking this sample took.
    pub cost: u64,
}

/// One firing of one site. Only the part in use is sent, so the rarest fields come last.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RawHit {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    pub cookie: Cookie,
    pub stack_pointer: u64,
    pub tid: u32,
    /// The attachment's loss counter. A rise since the previous hit marks a gap.
    pub lost: u32,
    /// Bit `i` is set if value `i` was read.
    pub present: u8,
    /// Bit `i` is set if what value `i` points at was read. If a string was not, its value is
    /// its distance from the probed instruction, by which userspace can find it in the file.
    pub followed: u8,
    pub _padding: [u8; 6],
    pub values: [u64; MAX_VALUES],
    pub sample: Sample,
}

/// A hit, and what its first values point at.
#[repr(C)]
pub struct RawHitWith<T> {
    pub hit: RawHit,
    pub contents: T,
}

pub type Texts = [[u8; TEXT_BYTES]; MAX_TEXTS];
pub type Blocks = [[u8; BLOCK_BYTES]; MAX_BLOCKS];
