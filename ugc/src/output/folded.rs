//! Folded stacks, for flame graph tools: a line for each stack, with its frames from the outermost
//! on, joined by semicolons, and then the microseconds lost there.

use std::{borrow::Cow, collections::BTreeMap, mem};

use super::encoder::{Encoder, put};
use crate::{
    record::{Record, Span},
    sys::text::printable,
};

/// Bounds memory. With this much text waiting, all is written. A stack may then have several lines,
/// which the tools add up.
const MAX_BYTES: usize = 16 << 20;

/// Placeholder frames for a missing or truncated stack. With them every pause is drawn, so the
/// graph's width equals the time lost.
const NO_STACK: &str = "[no stack]";
const TRUNCATED: &str = "[truncated]";

#[derive(Default)]
pub struct Folded {
    nanoseconds: BTreeMap<String, u64>,
    bytes: usize,
}

impl Folded {
    fn add(&mut self, row: &Span, leaf: Option<String>, out: &mut Vec<u8>) {
        let mut frames = vec![row.comm.to_string()];
        frames.extend((row.facts.stack_truncated == Some(true)).then(|| TRUNCATED.into()));
        match &row.facts.stack {
            Some(stack) => frames.extend(stack.iter().rev().map(ToString::to_string)),
            None => frames.push(NO_STACK.into()),
        }
        let frames = frames.iter().chain(&leaf).map(|frame| printable(frame).replace(';', ":"));
        let total =
            self.nanoseconds.entry(Vec::from_iter(frames).join(";")).or_insert_with_key(|line| {
                self.bytes += line.len();
                0
            });
        *total = total.saturating_add(row.duration_ns);
        if self.bytes > MAX_BYTES {
            self.finish(out);
        }
    }
}

impl Encoder for Folded {
    fn note(&mut self, _: &Record, _: &mut Vec<u8>) {}

    fn span(&mut self, span: &Span, _: &[Cow<str>], out: &mut Vec<u8>) {
        if span.blocks_program() {
            self.add(span, span.is_stall().then(|| format!("STALL {}", span.name)), out);
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        for (stack, nanoseconds) in mem::take(self).nanoseconds {
            put(out, format_args!("{stack} {}\n", nanoseconds.saturating_add(500) / 1000));
        }
    }
}
