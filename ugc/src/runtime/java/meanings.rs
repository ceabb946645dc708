//! What HotSpot's reasons and names of pauses mean.

use super::requests::SYSTEM_GC;
use crate::record::Meanings;

pub const MEANINGS: Meanings = Meanings {
    explicit_reasons: &[SYSTEM_GC],
    generation_order: None,
    // G1's Remark, by its names in Java 8 to 11, 12 to 16, and later.
    ends_of_marking: &["CGC_Operation", "G1Concurrent", "G1PauseRemark"],
    sizes_in_description: Some(" used="),
    slow_thread_setting: Some("-XX:+SafepointTimeout"),
    healthy_resident_growth: Some(
        "A healthy JVM also grows until it has touched all of its heap. For ZGC and Shenandoah, \
         --concurrent shows the live heap",
    ),
};
