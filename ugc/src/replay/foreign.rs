//! Recognises files that users mistake for a recording, and says what to do about each.

/// How such a file starts, what it is, and the program that turns it into a recording.
const CONVERTIBLE: [(&[u8], &str, &str); 7] = [
    (b"\x1f\x8b", "compressed with gzip", "zcat"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "zstdcat"),
    (b"\xfd7zXZ\0", "compressed with xz", "xzcat"),
    (b"BZh", "compressed with bzip2", "bzcat"),
    (b"\xff\xfe", "in UTF-16", "iconv -f UTF-16 -t UTF-8"),
    (b"\xfe\xff", "in UTF-16", "iconv -f UTF-16 -t UTF-8"),
    (b"[", "one JSON array", "jq -c '.[]'"),
];

/// How ugc's other formats start.
const OTHER_OUTPUTS: [(&[u8], &str); 3] = [
    (b"Tracing garbage collections", "ugc's table"),
    (b"start_ns,", "ugc's CSV"),
    (b"{\"displayTimeUnit\"", "trace events"),
];

/// Why a file that starts with `head` is not a recording, if that is known.
pub fn explain(head: &[u8]) -> Option<String> {
    if let Some((_, what, program)) = CONVERTIBLE.iter().find(|kind| head.starts_with(kind.0)) {
        return Some(format!("it is {what}: use `{program} FILE | ugc --replay -`"));
    }
    let (_, what) = OTHER_OUTPUTS.iter().find(|kind| head.starts_with(kind.0))?;
    Some(format!("it holds {what}, not records: record with `ugc --format json -o FILE`"))
}
