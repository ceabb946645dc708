#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(table) = ugc::binary::go_table::GoTable::parse(bytes.to_vec(), 0x401000) {
        assert!(table.with_prefix("").count() <= bytes.len());
    }
});
