#![no_main]

libfuzzer_sys::fuzz_target!(|section: &[u8]| {
    for base in [None, Some(u64::MAX)] {
        assert!(ugc::binary::usdt::parse(section, base).len() <= section.len());
    }
});
