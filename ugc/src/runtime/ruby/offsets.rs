//! The offsets that a walk reads in CRuby. Ruby publishes none, so they are written down for the
//! releases that ugc is tested on.

/// `rb_execution_context_t`, in `vm_core.h`. Frames fill its stack from the end down.
pub mod context {
    pub const VM_STACK: u32 = 0;
    /// In words.
    pub const VM_STACK_SIZE: u32 = 8;
    pub const CFP: u32 = 16;
}

/// `rb_control_frame_t`, in `vm_core.h`.
pub mod control_frame {
    pub const PC: u32 = 0;
    pub const ISEQ: u32 = 16;
}

/// `rb_iseq_t`, an instruction sequence, in `vm_core.h`.
pub mod iseq {
    pub const BODY: u32 = 16;
}

/// `rb_iseq_constant_body`, in `vm_core.h`.
pub mod body {
    pub const TYPE: u32 = 0;
    pub const ISEQ_ENCODED: u32 = 8;
    /// These two are members of its `location`.
    pub const PATHOBJ: u32 = 64;
    pub const LABEL: u32 = 80;
}

/// `iseq_insn_info`, a body's table of lines, in `vm_core.h`.
pub mod insns_info {
    pub const BODY: u32 = 0;
    pub const SIZE: u32 = 16;
    pub const SUCC_INDEX_TABLE: u32 = 24;
}

/// `succ_dict_block`, in `iseq.c`.
pub mod dict_block {
    pub const RANK: u32 = 0;
    pub const SMALL_BLOCK_RANKS: u32 = 8;
    pub const BITS: u32 = 16;
    pub const BYTES: u32 = 80;
}

/// `RBasic`, with which every object starts, in `include/ruby/internal/core/rbasic.h`.
pub mod basic {
    pub const FLAGS: u32 = 0;
}

/// `RString`, in `include/ruby/internal/core/rstring.h`.
pub mod string {
    pub const LEN: u32 = 16;
    pub const PTR: u32 = 24;
    /// Where a short string has its bytes. Before 3.2 its length is in its flags.
    pub const EMBEDDED: u32 = 24;
    pub const EMBEDDED_BEFORE_3_2: u32 = 16;
    pub const EMBED_LEN_SHIFT: u32 = 14;
    pub const EMBED_LEN_MASK: u32 = 31;
}

/// `RArray`, in `include/ruby/internal/core/rarray.h`.
pub mod array {
    pub const EMBEDDED: u32 = 16;
    pub const PTR: u32 = 32;
}

/// What changes between releases.
#[derive(Clone, Copy)]
pub struct ReleaseOffsets {
    pub release: (u32, u32),
    /// The size of an `rb_control_frame_t`.
    pub frame_bytes: u32,
    /// The offset of `insns_info` in a body.
    pub insns_info: u32,
    /// The size of an `iseq_insn_info_entry`, in `iseq.h`. It starts with its line.
    pub entry_bytes: u32,
    /// The offset of `parent_iseq` in a body, in the releases whose backtraces use that.
    pub parent_iseq: Option<u32>,
}

impl ReleaseOffsets {
    pub fn of(release: (u32, u32)) -> Option<Self> {
        let of_3_3 =
            Self { release, frame_bytes: 56, insns_info: 112, entry_bytes: 12, parent_iseq: None };
        Some(match release {
            (2, 7) => Self { insns_info: 120, entry_bytes: 8, ..of_3_3 },
            (3, 1) => Self { frame_bytes: 64, insns_info: 120, ..of_3_3 },
            (3, 2) => Self { frame_bytes: 64, ..of_3_3 },
            (3, 3) => of_3_3,
            (3, 4) => Self { parent_iseq: Some(160), ..of_3_3 },
            (4, 0) => Self { parent_iseq: Some(168), ..of_3_3 },
            _ => return None,
        })
    }
}
