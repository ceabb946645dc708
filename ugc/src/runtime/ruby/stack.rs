//! CRuby's stacks: an array of control frames, each with an instruction sequence and a position.
//!
//! A method in C has no sequence, and its name lies in a table that no build exports. It gets no
//! frame.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{offsets::*, probes::STAGE_BITS};
use crate::{
    binary::{Binary, Machine},
    code::locate,
    probe::{
        Value,
        stack::{
            Author, Expr, Label, Part, Parts, Symbolizer, Var, View, Walk, Walker, is_launcher,
            thread,
        },
    },
    record::Frame,
};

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

struct RubySymbolizer;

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
    let offsets = release.and_then(ReleaseOffsets::of);
    let offsets = offsets.context("ugc knows only the frames of Ruby 2.7, and of 3.1 to 4.0")?;
    let frame_bytes = offsets.frame_bytes;

    let mut walk = Walk::new(locate::abi(binary));
    if let Some(flags) = flags {
        let flags = walk.pointer(&flags)?;
        walk.finish_if((flags & STAGE_BITS).differs_from(0));
    }
    let context = match binary.symbol("ruby_current_execution_context_ptr") {
        Ok(global) => walk.global(global.address),
        Err(_) => thread::local(&mut walk, binary, |walk, it| offsets.check_context(walk, it))?,
    };
    let context = walk.read_fields(context, &[context::CFP]);
    // The outermost frame is a dummy.
    let end = walk.var(end_of_stack(context) - frame_bytes);
    let (next, last_path, is_clause) = (context.word(context::CFP), walk.var(0), walk.var(0));

    let program = walk.each_frame(|walk| {
        walk.finish_if(next.at_least(end));
        let frame = walk.read_fields(next, &[control_frame::ISEQ]);
        walk.set(next, next + frame_bytes);
        walk.frame(|walk, hidden| {
            walk.leave_if(frame.word(control_frame::ISEQ).equals(0), hidden);
            walk.leave_if(frame.word(control_frame::PC).equals(0), hidden);
            let body = offsets.body(walk, frame.word(control_frame::ISEQ));
            let label = walk.var(body.word(body::LABEL));
            if let Some(parent) = offsets.parent_iseq {
                skip_after_clause(walk, body, is_clause, hidden);
                offsets.inherit_label(walk, body, parent, label);
            }
            offsets.copy_string(walk, Part::Function, label);
            walk.when_changed(last_path, body.word(body::PATHOBJ), |walk| {
                offsets.copy_path(walk, body.word(body::PATHOBJ))
            });
            let line = offsets.line(walk, body, frame.word(control_frame::PC));
            walk.note(Part::Position, line);
        });
    })?;
    Ok(Walker::new(program, RubySymbolizer))
}

/// The frame of a `rescue` or `ensure` clause replaces that of its method in a backtrace. The
/// method's frame comes next, so this hides it.
fn skip_after_clause(walk: &mut Walk, body: View, is_clause: Var, hidden: Label) {
    let follows_clause = walk.var(is_clause);
    walk.set(is_clause, 0);
    let kind = body.int(body::TYPE) - RESCUE_AND_ENSURE.start;
    walk.when(kind.below(RESCUE_AND_ENSURE.len() as u32), |walk| walk.set(is_clause, 1));
    walk.leave_if(follows_clause.equals(1), hidden);
}

fn end_of_stack(context: View) -> Expr {
    context.word(context::VM_STACK_SIZE) * 8 + context.word(context::VM_STACK)
}

impl ReleaseOffsets {
    /// A context's innermost frame lies in its stack, a whole number of frames from the end.
    fn check_context(self, walk: &mut Walk, context: Var) {
        const MAX_STACK_WORDS: u32 = 1 << 28;
        let context = walk.read_fields(context, &[context::CFP]);
        let (words, top) = (context.word(context::VM_STACK_SIZE), context.word(context::CFP));
        walk.require(words.below(MAX_STACK_WORDS));
        walk.require((top - context.word(context::VM_STACK)).below(words * 8));
        walk.require(((end_of_stack(context) - top) % self.frame_bytes).equals(0));
    }

    fn body(self, walk: &mut Walk, sequence: Var) -> View {
        let sequence = walk.read_fields(sequence, &[iseq::BODY]);
        walk.require((sequence.word(basic::FLAGS) & TYPE_MASK).equals(INTERNAL));
        let last_field = self.parent_iseq.unwrap_or(self.insns_info + insns_info::SUCC_INDEX_TABLE);
        walk.read_fields(sequence.word(iseq::BODY), &[last_field])
    }

    /// A clause, or code from `eval`, is named after the code around it.
    fn inherit_label(self, walk: &mut Walk, body: View, parent: u32, label: Var) {
        let (kind, outer) = (walk.var(body.int(body::TYPE)), walk.var(body.word(parent)));
        walk.repeat(MAX_NESTING, |walk, _, done| {
            let clauses_and_eval = RESCUE_AND_ENSURE.len() as u32 + 1;
            walk.leave_if((kind - RESCUE_AND_ENSURE.start).at_least(clauses_and_eval), done);
            walk.leave_if(outer.equals(0), done);
            let body = self.body(walk, outer);
            walk.set(label, body.word(body::LABEL));
            walk.set(kind, body.int(body::TYPE));
            walk.set(outer, body.word(parent));
        });
    }

    fn copy_string(self, walk: &mut Walk, part: Part, address: Var) {
        let string = walk.read_fields(address, &[string::PTR]);
        let (flags, length) = (string.word(basic::FLAGS), string.word(string::LEN));
        walk.require((flags & TYPE_MASK).equals(STRING));
        let embedded = |walk: &mut Walk| match self.release < (3, 2) {
            true => {
                let length = (flags >> string::EMBED_LEN_SHIFT) & string::EMBED_LEN_MASK;
                walk.copy(part, address + string::EMBEDDED_BEFORE_3_2, length)
            }
            false => walk.copy(part, address + string::EMBEDDED, length),
        };
        walk.either((flags & EMBEDDING).equals(0), embedded, |walk| {
            walk.copy(part, string.word(string::PTR), length);
        });
    }

    /// A path is a string, or an array of that and the real path.
    fn copy_path(self, walk: &mut Walk, path: Var) {
        let (object, string) = (walk.read_fields(path, &[array::PTR]), walk.var(path));
        walk.when((object.word(basic::FLAGS) & TYPE_MASK).equals(ARRAY), |walk| {
            walk.set(string, object.word(array::EMBEDDED));
            walk.when((object.word(basic::FLAGS) & EMBEDDING).equals(0), |walk| {
                let first = walk.word(object.word(array::PTR));
                walk.set(string, first);
            });
        });
        self.copy_string(walk, Part::File, string);
    }

    /// The table has an entry for each instruction at which the line changes. A frame's position is
    /// that of its next instruction.
    fn line(self, walk: &mut Walk, body: View, position: Var) -> Var {
        let word = walk.var((position - body.word(body::ISEQ_ENCODED)) / 8);
        walk.when(word.differs_from(0), |walk| walk.set(word, word - 1));
        let (count, number) = (body.field(self.insns_info + insns_info::SIZE, 4), walk.var(1));
        walk.when(count.at_least(2), |walk| {
            rank(walk, body.word(self.insns_info + insns_info::SUCC_INDEX_TABLE), word, number)
        });
        walk.require((number - 1).below(count));
        let entry = (number - 1) * self.entry_bytes + body.word(self.insns_info + insns_info::BODY);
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
    let direct = |walk: &mut Walk| {
        let counts = walk.word(word / 9 * 8 + table);
        walk.set(count, (counts >> (word % 9 * 7)) & 0x7f);
    };
    walk.either(word.below(DIRECT), direct, |walk| {
        let block = (word - DIRECT) / 512 * dict_block::BYTES + table + DIRECT / 9 * 8;
        let (block, bit) = (walk.read(block, dict_block::BYTES), walk.var((word - DIRECT) % 512));
        let bits = walk.var(
            block.element(block.word(dict_block::BITS), bit / 64 * 8)
                << (Expr::from(63) - bit % 64),
        );
        count_ones(walk, bits);
        walk.set(count, bits + block.field(dict_block::RANK, 4));
        walk.when(bit.at_least(64), |walk| {
            let ranks = block.word(dict_block::SMALL_BLOCK_RANKS);
            walk.set(count, count + ((ranks >> ((bit / 64 - 1) * 9)) & 0x1ff));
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

impl Symbolizer for RubySymbolizer {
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
            file if file.contains("/gems/") => Author::Package,
            file if file.contains("/lib/ruby/") => Author::StandardLibrary,
            // The top level of a file is `<main>` or `<top (required)>`.
            file if frame.function.starts_with('<') && is_launcher(file) => Author::Package,
            _ => Author::Program,
        }
    }
}
