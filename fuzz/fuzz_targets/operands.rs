#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let resolve = |name: &str| (name.len() % 2 == 1).then_some(u64::MAX);
    for value in ugc::arch::parse_operands(text, &resolve) {
        assert!(matches!(value.size, 1 | 2 | 4 | 8), "{value}");
    }
});
