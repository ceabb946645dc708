use proptest::prelude::*;

use super::{dump::*, *};
use crate::testing::{dump_of, seeded};

/// A frame is its function's name, and those that start with `gc` are the collector's.
struct Plain;

impl Namer for Plain {
    fn frames(&self, parts: &Parts) -> Option<Vec<Frame>> {
        Some(vec![Frame {
            function: parts.text(Part::Function)?,
            file: parts.text(Part::File),
            line: None,
        }])
    }

    fn author(&self, frame: &Frame) -> Author {
        if frame.function.starts_with("gc") { Author::Collector } else { Author::Program }
    }

    fn ending_at(&self, frame: &Frame) -> Option<Ending> {
        (frame.function == "foreign").then_some(Ending::Cut)
    }
}

fn decode(dump: Option<&[u8]>) -> Option<(String, String, bool)> {
    let walker =
        Walker::new(Walk::new(crate::code::arch::NATIVE.abi()).each_frame(|_| {}).unwrap(), Plain);
    let Backtrace { frames, at, is_truncated, .. } = &*walker.backtrace(dump, 1)?;
    Some((Vec::from_iter(frames.iter().map(Frame::to_string)).join(" "), at.clone(), *is_truncated))
}

fn function(name: &str) -> [(u32, &[u8]); 2] {
    [(Part::Function.kind(), name.as_bytes()), (FRAME, b"")]
}

#[test]
fn a_part_holds_until_it_is_sent_again_even_if_that_copy_fails() {
    let file = |name: &'static str| [(Part::File.kind(), name.as_bytes())];
    let items =
        [&file("a")[..], &function("gc"), &function("f"), &file(""), &function("g"), &function("")];
    let decoded = decode(Some(&dump_of(Ending::Whole, &items.concat())));
    assert_eq!(decoded, Some(("gc(a) f(a) g [unknown]".into(), "f(a)".into(), false)));
}

#[test]
fn a_stack_says_whether_frames_are_missing() {
    let of = |ending, count| {
        let (frames, _, is_truncated) =
            decode(Some(&dump_of(ending, &function("f").repeat(count))))?;
        Some((frames.split(' ').count(), frames.ends_with(Frame::UNKNOWN), is_truncated))
    };
    assert_eq!(of(Ending::Whole, 0), None);
    assert_eq!(of(Ending::Whole, 64), Some((64, false, false)));
    assert_eq!(of(Ending::Whole, 65), Some((64, false, true)));
    assert_eq!(of(Ending::Cut, 3), Some((3, false, true)));
    assert_eq!(of(Ending::Broken, 3), Some((4, true, true)));
    let beyond = dump_of(Ending::Whole, &[function("foreign"), function("f")].concat());
    assert_eq!(decode(Some(&beyond)), Some(("foreign".into(), "foreign".into(), true)));
    assert_eq!(decode(None), Some((Frame::UNKNOWN.into(), Frame::UNKNOWN.into(), true)));
}

#[test]
fn a_name_over_the_limit_is_unknown() {
    let of =
        |bytes| decode(Some(&dump_of(Ending::Whole, &function(&"f".repeat(bytes))))).unwrap().0;
    assert_eq!(
        (of(MAX_NAME_BYTES).len(), &*of(MAX_NAME_BYTES + 1)),
        (MAX_NAME_BYTES, Frame::UNKNOWN)
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_bytes_decode_without_a_panic(words in prop::collection::vec(0..12u32, 0..60)) {
        let dump = [&dump_of(Ending::Whole, &[])[..], bytemuck::cast_slice(&words)].concat();
        decode(Some(&dump));
    }
}
