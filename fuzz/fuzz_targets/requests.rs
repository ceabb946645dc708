//! A file of requests.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| drop(ugc::replay::requests::read(file)));
