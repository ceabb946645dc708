//! Every step of the locator, on a whole ELF file. The input's last line is the text to search for.

#![no_main]

use std::io::Write;

use ugc::{
    binary::Binary,
    code::arch::{FlagBit, Parameter},
    code::locate::{self, Candidates, Found},
};

const ANY_FEW: std::ops::RangeInclusive<usize> = 0..=4;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(binary) = Binary::open(file, "/fuzzed".as_ref(), None) else { return };
    let text = String::from_utf8_lossy(bytes.rsplit(|&byte| byte == b'\n').next().unwrap());
    let flag = FlagBit { offset: 0x10, mask: 0x20 };

    let starts = [
        locate::users_of(&binary, &text),
        locate::users_of_whole(&binary, &text),
        locate::raisers_of(&binary, flag),
    ];
    for function in starts.into_iter().flat_map(found) {
        // Whatever is found may get a probe, so it must be code that decodes.
        assert!(function.decode().is_ok(), "{function}");
        for caller in found(function.callers()) {
            let _ = caller.callees().and(function.callees()).taking(&[Parameter::Word]).one();
        }
        if let Ok(two) = function.callees().using(&text).exactly() {
            let _ = function.in_call_order(two);
        }
        for global in function.globals().into_iter().flatten().take(2) {
            found(locate::users_of_global(&binary, global));
        }
        let _ = (function.variable(), function.field(), function.field_holding(&text));
        let _ = function.decode().map(|code| (code.additions(), code.virtual_calls()));
        let _ = function.decode().map(|code| (code.loaded_values(), code.array_fields()));
        let _ = function.decode().map(|code| code.stored_results());
        for exit in function.own_exits().unwrap_or_default() {
            locate::emulated_near(&binary, exit.address);
        }
        let _ = (
            locate::emulated_near(&binary, function.code.start),
            locate::direct_calls(&binary, [&function]),
        );
        let _ = function.decode().map(|code| (code.switches(), code.private_argument(4)));
        let _ = (function.own_exits(), locate::evaluate(&binary, function.code.start, 1));
        binary.pointers_to(&[function.code.start]);
    }
});

fn found(candidates: Candidates) -> Vec<Found> {
    candidates.between(ANY_FEW).unwrap_or_default()
}
