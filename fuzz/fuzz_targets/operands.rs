#![no_main]

use ugc::code::arch::{ARM64, Cpu, I386, X86_64};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let resolve = |name: &str| (name.len() % 2 == 1).then_some(u64::MAX);
    let cpus: [&dyn Cpu; 3] = [&X86_64, &I386, &ARM64];
    for value in cpus.into_iter().flat_map(|cpu| cpu.parse_operands(text, &resolve)) {
        assert!(matches!(value.size, 1 | 2 | 4 | 8), "{value}");
    }
});
