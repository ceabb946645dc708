//! What `analysis` needs to know of HotSpot.

use super::{
    diagnosis::{MARKING_PAUSES, SHORTER_PAUSES, diagnose},
    memory::MEMORY,
    reasons::REASONS,
    requests::SYSTEM_GC,
};
use crate::tuning::Meanings;

pub const MEANINGS: Meanings = Meanings {
    explicit_reasons: &[SYSTEM_GC],
    generation_order: None,
    auxiliary_pauses: MARKING_PAUSES,
    sizes_in_description: Some(" used="),
    slow_thread_setting: Some("-XX:+SafepointTimeout"),
    memory: MEMORY,
    reasons: REASONS,
    diagnose,
    heap_limit_setting: Some("-Xmx"),
    to_collect_less: "Give the heap more room with -Xmx, or allocate less",
    to_shorten_pauses: SHORTER_PAUSES,
    ..Meanings::NONE
};
