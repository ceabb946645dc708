//! ugc, but it also appends each hit to the file that `UGC_TEST_RECORDING` names.

use std::process::ExitCode;

use serde_json::json;
use ugc_tests::{
    recorded_hit::RecordedHit,
    recorder::{self, Entry},
};

fn main() -> ExitCode {
    recorder::append(&Entry::Start);
    ugc::probe::HIT_OBSERVER.get_or_init(|| {
        |site, hit| recorder::append(&Entry::Hit(json!(RecordedHit::new(site, hit))))
    });
    ugc::main()
}
