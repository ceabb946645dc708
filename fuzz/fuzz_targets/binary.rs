//! A whole ELF file, through every runtime's recognition and planning.

#![no_main]

use std::io::Write;

use ugc::{binary::Binary, probe::Wants, runtime};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(binary) = Binary::open(file, "/fuzzed".as_ref(), None) else { return };
    for runtime in runtime::ALL {
        runtime.recognises(&binary);
        let plan = runtime.plan_if_ported(&binary, Wants::EVERYTHING);
        for site in plan.iter().flat_map(|plan| &plan.sites) {
            assert!(site.offset < bytes.len() as u64, "{site}");
        }
    }
});
