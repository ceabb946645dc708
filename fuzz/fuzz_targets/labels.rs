#![no_main]

use ugc::runtime::custom::syntax::{Label, Point};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(text.parse::<Label>().map_or(true, |label| label.argument < 12));
    assert!(text.parse::<Point>().map_or(true, |point| point.to_string() == text));
});
