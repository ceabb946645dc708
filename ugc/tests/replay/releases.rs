//! The recordings of each release replay whole, and give the rows and figures that are saved beside
//! them.

use std::fs;

use crate::{SCHEMA_1, SECOND_RELEASE, replay};

/// With these, a replay leaves no record out.
const EVERYTHING: &str = "--concurrent --all-stops";

/// The options with which each saved answer was made, by the extension of its file.
const ANSWERS: [(&str, &str); 3] = [
    ("txt", "--rows pause -x --why -s --hist"),
    ("summaries.jsonl", "-S --format json --by service -i 1"),
    ("folded", "--format folded"),
];

fn saved_answer(name: &str, extension: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/answers");
    fs::read_to_string(format!("{folder}/{name}.{extension}")).unwrap()
}

#[track_caller]
fn assert_same_lines(actual: &str, expected: &str) {
    for (actual, expected) in actual.lines().zip(expected.lines()) {
        assert_eq!(actual, expected);
    }
    assert_eq!(actual.lines().count(), expected.lines().count());
}

fn without_summaries(recording: &str) -> String {
    recording.split_inclusive('\n').filter(|line| !line.contains(r#""type":"summary""#)).collect()
}

/// Takes out what a replay adds to the first release's recording.
fn without_upgrade(output: &str) -> String {
    let added = [
        " explicit=true",
        " service=java",
        "  Service: java\n",
        r#","explicit":true"#,
        r#","explicit":false"#,
    ];
    let output = output.replace(r#""service":"java","time_ns""#, r#""time_ns""#);
    added.iter().fold(output, |text, added| text.replace(added, ""))
}

#[test]
fn every_record_is_written_again_byte_for_byte() {
    let written = |recording| replay(&format!("--format json {EVERYTHING}"), recording).stdout;
    assert_same_lines(&written(SECOND_RELEASE), &without_summaries(SECOND_RELEASE));
    assert_same_lines(&without_upgrade(&written(SCHEMA_1)), &without_summaries(SCHEMA_1));
}

#[test]
fn rows_and_figures_are_those_that_were_saved() {
    for (extension, options) in ANSWERS {
        let answer = |recording| replay(&format!("{options} {EVERYTHING}"), recording).stdout;
        assert_same_lines(&answer(SECOND_RELEASE), &saved_answer("2df64aa", extension));
        assert_same_lines(
            &without_upgrade(&answer(SCHEMA_1)),
            &saved_answer("schema-1", extension),
        );
    }
}

#[test]
fn the_first_release_gains_a_service_and_its_explicit_collections() {
    let rows = |options: &str| replay(&format!("-q --rows pause {options}"), SCHEMA_1).stdout;
    assert_eq!(rows("--where service=java"), rows(""));
    let requested = rows("--where reason=System.gc()");
    assert_eq!(requested.lines().count(), 4);
    assert_eq!([rows("--explicit"), rows("--where explicit=true")], [&*requested; 2]);
}
