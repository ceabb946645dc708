//! A recording, through the reader and one of the outputs.

#![no_main]

use std::io::Cursor;

use ugc::cli::{Action, Invocation};

const OUTPUTS: [&str; 6] = [
    "-x -T --hist --concurrent",
    "--format json -i 1000s",
    "--format csv -T",
    "--format trace",
    "--format html",
    "-s --by service --since 1ms --until 1s --where kind=minor",
];

libfuzzer_sys::fuzz_target!(|recording: &[u8]| {
    let options =
        format!("ugc --replay - -o /dev/null {}", OUTPUTS[recording.len() % OUTPUTS.len()]);
    let invocation = Invocation::from_words(options.split(' ').map(Into::into).collect());
    let Action::Replay(settings) = &invocation.action else { unreachable!() };
    let _ = ugc::replay::replay(settings, &invocation.output, Cursor::new(recording.to_vec()));
});
