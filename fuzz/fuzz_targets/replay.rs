//! A recording, through the reader and one of the outputs.

#![no_main]

use ugc::cli::Config;

const OUTPUTS: [&str; 4] =
    ["-x -T --hist --concurrent", "--format json -i 1000s", "--format csv -T", "--format trace"];

libfuzzer_sys::fuzz_target!(|recording: &[u8]| {
    let options =
        format!("ugc --replay - -o /dev/null {}", OUTPUTS[recording.len() % OUTPUTS.len()]);
    let _ = ugc::replay::replay(
        &Config::from_words(options.split(' ').map(Into::into).collect()),
        recording,
    );
});
