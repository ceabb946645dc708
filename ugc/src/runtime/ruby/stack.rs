//! CRuby's stacks: an array of control frames, each with an instruction sequence and a position.
//!
//! Ruby publishes no offsets, so they are written down for the releases that ugc is tested on. A
//! method in C has no sequence, and its name lies in a table that no build exports. It gets no
//! frame.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::STAGE_BITS;
use crate::{
    binary::{Binary, Machine},
    code::locate,
    probe::{
        Value,
        stack::{Author, Expr, Label, Namer, Part, Parts, Var, View, Walk, Walker, glibc},
    },
    record::Frame,
};

/// In a thread's execution context. Frames fill its stack from the end down.
const STACK: u32 = 0;
const STACK_WORDS: u32 = 8;
const TOP_FRAME: u32 = 16;
/// In a control frame:
const POSITION: u32 = 0;
const SEQUENCE: u32 = 16;
/// In a sequence, and in its body:
const BODY: u32 = 16;
const KIND: u32 = 0;
const CODE: u32 = 8;
const PATH: u32 = 64;
const LABEL: u32 = 80;
/// In the body's table of lines:
const ENTRIES: u32 = 0;
const ENTRY_COUNT: u32 = 16;
const RANKS: u32 = 24;

/// The kinds of sequence for `rescue` and `ensure` clauses. The next number is that for `eval`.
const RESCUE_AND_ENSURE: Range<u32> = 4..6;
const MAX_NESTING: u32 = 4;

/// An object's flags, which start with its type.
const TYPE_MASK: u32 = 0x1f;
const STRING: u32 = 5;
const ARRAY: u32 = 7;
const INTERNAL: u32 = 0x1a;
/// One bit with opposite meanings. In a string it is `RSTRING_NOEMBED`: the bytes lie outside the
/// object. In an array it is `RARRAY_EMBED_FLAG`: the elements lie inside it.
const EMBEDDING: u32 = 1 << 13;

#[derive(Clone, Copy)]
struct Layout {
    release: (u32, u32),
    frame_bytes: u32,
    line_table: u32,
    entry_bytes: u32,
    /// The offset in a body of the sequence that encloses it, in releases whose backtraces use
    /// that.
    parent: Option<u32>,
}

struct Names;

/// `flags` are the collector's. Only a pause that starts a cycle gets a stack.
pub fn walker(
    binary: &Binary,
    release: Option<(u32, u32)>,
    flags: Option<Value>,
) -> Result<Walker> {
    ensure!(
        binary.machine() == Machine::X86_64 || matches!(release, Some((3, 1 | 3))),
        "on arm64, ugc knows only the frames of Ruby 3.1 and 3.3"
    );
    let (release, [frame_bytes, line_table, entry_bytes]) = match release {
        Some(release @ (2, 7)) => (release, [56, 120, 8]),
        Some(release @ (3, 1)) => (release, [64, 120, 12]),
        Some(release @ (3, 2)) => (release, [64, 112, 12]),
        Some(release @ ((3, 3 | 4) | (4, 0))) => (release, [56, 112, 12]),
        _ => bail!("ugc knows only the frames of Ruby 2.7, and of 3.1 to 4.0"),
    };
    let parent = (release >= (3, 4)).then_some(if release >= (4, 0) { 168 } else { 160 });
    let layout = Layout { release, frame_bytes, line_table, entry_bytes, parent };

    let mut walk = Walk::new(locate::cpu(binary).abi());
    if let Some(flags) = flags {
        let flags = walk.pointer(&flags)?;
        walk.finish_if((flags & STAGE_BITS).differs_from(0));
    }
    let context = match binary.symbol("ruby_current_execution_context_ptr") {
        Ok(global) => walk.global(global.address),
        Err(_) => {
            glibc::thread_local(&mut walk, binary, |walk, it| layout.check_context(walk, it))?
        }
    };
    let context = walk.read(context, TOP_FRAME + 8);
    // The outermost frame is a dummy.
    let end = walk.var(end_of_stack(context) - frame_bytes);
    let (next, last_path, is_clause) = (context.word(TOP_FRAME), walk.var(0), walk.var(0));

    let program = walk.each_frame(|walk| {
        walk.finish_if(next.at_least(end));
        let frame = walk.read(next, SEQUENCE + 8);
        walk.set(next, next + frame_bytes);
        walk.frame(|walk, hidden| {
            walk.leave_if(frame.word(SEQUENCE).equals(0), hidden);
            walk.leave_if(frame.word(POSITION).equals(0), hidden);
            let body = layout.body(walk, frame.word(SEQUENCE));
            let label = walk.var(body.word(LABEL));
            if let Some(parent) = parent {
                skip_after_clause(walk, body, is_clause, hidden);
                layout.inherit_label(walk, body, parent, label);
            }
            layout.copy_string(walk, Part::Function, label);
            walk.when_changed(last_path, body.word(PATH), |walk| {
                layout.copy_path(walk, body.word(PATH))
            });
            let line = layout.line(walk, body, frame.word(POSITION));
            walk.note(Part::Position, line);
        });
    })?;
    Ok(Walker::new(program, Names))
}

/// The frame of a `rescue` or `ensure` clause replaces that of its method in a backtrace. The
/// method's frame comes next, so this hides it.
fn skip_after_clause(walk: &mut Walk, body: View, is_clause: Var, hidden: Label) {
    let follows_clause = walk.var(is_clause);
    walk.set(is_clause, 0);
    let kind = body.int(KIND) - RESCUE_AND_ENSURE.start;
    walk.when(kind.below(RESCUE_AND_ENSURE.len() as u32), |walk| walk.set(is_clause, 1));
    walk.leave_if(follows_clause.equals(1), hidden);
}

fn end_of_stack(context: View) -> Expr {
    context.word(STACK_WORDS) * 8 + context.word(STACK)
}

impl Layout {
    /// A context's innermost frame lies in its stack, a whole number of frames from the end.
    fn check_context(self, walk: &mut Walk, context: Var) {
        const MAX_STACK_WORDS: u32 = 1 << 28;
        let context = walk.read(context, TOP_FRAME + 8);
        let (words, top) = (context.word(STACK_WORDS), context.word(TOP_FRAME));
        walk.require(words.below(MAX_STACK_WORDS));
        walk.require((top - context.word(STACK)).below(words * 8));
        walk.require(((end_of_stack(context) - top) % self.frame_bytes).equals(0));
    }

    fn body(self, walk: &mut Walk, sequence: Var) -> View {
        let sequence = walk.read(sequence, BODY + 8);
        walk.require((sequence.word(0) & TYPE_MASK).equals(INTERNAL));
        walk.read(sequence.word(BODY), self.parent.unwrap_or(self.line_table + RANKS) + 8)
    }

    /// A clause, and code from `eval`, go by the label of the code around them.
    fn inherit_label(self, walk: &mut Walk, body: View, parent: u32, label: Var) {
        let (kind, outer) = (walk.var(body.int(KIND)), walk.var(body.word(parent)));
        walk.repeat(MAX_NESTING, |walk, _, done| {
            walk.leave_if(
                (kind - RESCUE_AND_ENSURE.start).at_least(RESCUE_AND_ENSURE.len() as u32 + 1),
                done,
            );
            walk.leave_if(outer.equals(0), done);
            let body = self.body(walk, outer);
            walk.set(label, body.word(LABEL));
            walk.set(kind, body.int(KIND));
            walk.set(outer, body.word(parent));
        });
    }

    /// A short string is embedded in its object. Before 3.2 its length is in its flags, and its
    /// bytes start where a long string has its length. From 3.2 its bytes follow that field.
    fn copy_string(self, walk: &mut Walk, part: Part, address: Var) {
        let string = walk.read(address, 32);
        let (flags, length) = (string.word(0), string.word(16));
        walk.require((flags & TYPE_MASK).equals(STRING));
        let embedded = |walk: &mut Walk| match self.release < (3, 2) {
            true => walk.copy(part, address + 16, (flags >> 14) & 31),
            false => walk.copy(part, address + 24, length),
        };
        walk.either((flags & EMBEDDING).equals(0), embedded, |walk| {
            walk.copy(part, string.word(24), length);
        });
    }

    /// A path is a string, or an array of that and the real path.
    fn copy_path(self, walk: &mut Walk, path: Var) {
        let (object, string) = (walk.read(path, 40), walk.var(path));
        walk.when((object.word(0) & TYPE_MASK).equals(ARRAY), |walk| {
            walk.set(string, object.word(16));
            walk.when((object.word(0) & EMBEDDING).equals(0), |walk| {
                let first = walk.word(object.word(32));
                walk.set(string, first);
            });
        });
        self.copy_string(walk, Part::File, string);
    }

    /// The table has an entry for each instruction at which the line changes. A frame's position is
    /// that of its next instruction.
    fn line(self, walk: &mut Walk, body: View, position: Var) -> Var {
        let word = walk.var((position - body.word(CODE)) / 8);
        walk.when(word.differs_from(0), |walk| walk.set(word, word - 1));
        let (count, number) = (body.field(self.line_table + ENTRY_COUNT, 4), walk.var(1));
        walk.when(count.at_least(2), |walk| {
            rank(walk, body.word(self.line_table + RANKS), word, number)
        });
        walk.require((number - 1).below(count));
        let entry = (number - 1) * self.entry_bytes + body.word(self.line_table + ENTRIES);
        walk.read(entry, 4).int(0)
    }
}

/// Sets `count` to the number of entries up to `word`, from Ruby's `succ_index_table`.
///
/// That table holds the first 54 counts directly, in 7 bits each and nine to a word. After those,
/// each block covers 512 positions. It has the count before the block, seven counts of 9 bits for
/// the starts of its words after the first, and a bit for each position that has an entry.
fn rank(walk: &mut Walk, table: Var, word: Var, count: Var) {
    const DIRECT: u32 = 54;
    const BLOCK_BYTES: u32 = 80;
    let direct = |walk: &mut Walk| {
        let counts = walk.word(word / 9 * 8 + table);
        walk.set(count, (counts >> (word % 9 * 7)) & 0x7f);
    };
    walk.either(word.below(DIRECT), direct, |walk| {
        let block = (word - DIRECT) / 512 * BLOCK_BYTES + table + DIRECT / 9 * 8;
        let (block, bit) = (walk.read(block, BLOCK_BYTES), walk.var((word - DIRECT) % 512));
        let bits =
            walk.var(block.element(block.word(16), bit / 64 * 8) << (Expr::from(63) - bit % 64));
        count_ones(walk, bits);
        walk.set(count, bits + block.field(0, 4));
        walk.when(bit.at_least(64), |walk| {
            walk.set(count, count + ((block.word(8) >> ((bit / 64 - 1) * 9)) & 0x1ff));
        });
    });
}

/// Replaces `bits` by the number of its ones, by adding neighbouring fields of 1, 2, 4... bits. BPF
/// has no instruction for this.
fn count_ones(walk: &mut Walk, bits: Var) {
    for width in (0..6).map(|power| 1u32 << power) {
        let every_other = u64::MAX / ((1 << width) + 1);
        walk.set(bits, (bits & every_other) + ((bits >> width) & every_other));
    }
}

impl Namer for Names {
    fn frames(&self, parts: &Parts) -> Option<Vec<Frame>> {
        let line = parts.number(Part::Position)?.try_into().ok();
        Some(vec![Frame {
            function: parts.text(Part::Function)?,
            file: parts.text(Part::File),
            line,
        }])
    }

    fn author(&self, frame: &Frame) -> Author {
        match frame.file.as_deref().unwrap_or_default() {
            file if file.starts_with("<internal:") => Author::Collector,
            file if file.contains("/lib/ruby/") && !file.contains("/gems/") => {
                Author::StandardLibrary
            }
            _ => Author::Program,
        }
    }
}
