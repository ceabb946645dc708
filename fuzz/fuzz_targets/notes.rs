#![no_main]

libfuzzer_sys::fuzz_target!(|section: &[u8]| {
    for (base, word_bytes) in [(None, 8), (Some(u64::MAX), 8), (None, 4)] {
        assert!(ugc::binary::usdt::parse(section, base, word_bytes).len() <= section.len());
    }
});
