//! CPython's stacks: a list of frames, each with a code object and a position in its bytecode.

mod lines;
mod offsets;

use anyhow::Result;

use self::offsets::{Position, StackOffsets, Strings, ThreadState};
use crate::{
    binary::Binary,
    code::locate,
    probe::stack::{
        Author, Expr, Part, Parts, Symbolizer, Var, View, Walk, Walker, dump::field, is_launcher,
        thread,
    },
    record::Frame,
};

/// From 3.12, frames with such an owner only mark where C has called into the interpreter.
const FIRST_OWNER_IN_C: u32 = 3;
/// From 3.14, these bits of a frame's pointer to its code are a tag.
const TAG_BITS: i32 = 7;
/// In a `_PyCodeArray`, in `Include/cpython/code.h`.
const CODE_ARRAY_ENTRIES: u32 = 8;

/// `is_argument` says whether the probes are on the collector's entry, which gets the thread state.
pub fn walker(binary: &Binary, release: (u32, u32), is_argument: bool) -> Result<Walker> {
    let offsets = StackOffsets::of(binary, release, is_argument)?;
    let mut walk = Walk::new(locate::abi(binary));
    let state = thread_state(&mut walk, binary, &offsets.thread_state)?;
    let top = offsets.top_frame.iter().fold(state, |outer, &offset| walk.word(outer + offset));
    let [next, last_code, last_file] = [top.into(), Expr::from(0), 0.into()].map(|it| walk.var(it));
    let code_start = walk.var(0);
    let copies = walk.var(0);

    let program = walk.each_frame(|walk| {
        walk.finish_if(next.equals(0));
        let frame = walk.read(next, offsets.frame.bytes());
        walk.set(next, frame.word(offsets.frame.previous));
        walk.frame(|walk, hidden| {
            if let Some(owner) = offsets.frame.owner {
                walk.leave_if(frame.byte(owner).at_least(FIRST_OWNER_IN_C), hidden);
            }
            let address = walk.var(frame.word(offsets.frame.code) & !TAG_BITS);
            walk.when_changed(last_code, address, |walk| {
                let code = copy_code(walk, &offsets, address, last_file);
                walk.set(code_start, address + offsets.code.bytecode);
                if let Some(offset) = offsets.code.copies {
                    walk.set(copies, code.word(offset));
                }
            });
            let position = position(walk, &offsets, frame, code_start, copies);
            walk.note(Part::Position, position);
        });
    })?;
    Ok(Walker::new(program, offsets))
}

fn thread_state(walk: &mut Walk, binary: &Binary, place: &ThreadState) -> Result<Var> {
    match *place {
        ThreadState::At(ref value) => walk.pointer(value),
        ThreadState::InKey { thread_id } => {
            let own = thread::own(walk, binary)?;
            thread::specific(walk, binary, own.clone(), |walk, state| {
                let id = walk.word(state + thread_id);
                walk.require(id.equals(own.clone()));
            })
        }
    }
}

fn copy_code(walk: &mut Walk, offsets: &StackOffsets, address: Var, last_file: Var) -> View {
    let (fields, strings) = (&offsets.code, offsets.strings);
    let code = walk.read(address, fields.bytes());
    strings.copy(walk, Part::Function, code.word(fields.name));
    let file = code.word(fields.file);
    walk.when_changed(last_file, file, |walk| strings.copy(walk, Part::File, file));
    walk.copy_object(Part::Lines, code.word(fields.lines), offsets.bytes.start, |head| {
        head.word(offsets.bytes.length) + offsets.bytes.start
    });
    walk.note(Part::FirstLine, code.int(fields.first_line));
    code
}

/// In bytes from the start of the bytecode.
fn position(
    walk: &mut Walk,
    offsets: &StackOffsets,
    frame: View,
    code_start: Var,
    copies: Var,
) -> Expr {
    match offsets.frame.position {
        Position::Index { offset, unit } => frame.int(offset) * unit,
        Position::Pointer(offset) => frame.word(offset) - code_start,
        // The first of the copies is the code object's own bytecode.
        Position::InCopy { pointer, index } => {
            let start = walk.word(copies + CODE_ARRAY_ENTRIES + frame.int(index) * 8);
            frame.word(pointer) - start
        }
    }
}

impl Strings {
    /// The fields of `state`, once it is shifted by `kind_shift`.
    const KIND_MASK: u32 = 7;
    const COMPACT_BIT: u32 = 3;
    const ASCII_BIT: u32 = 4;

    fn copy(self, walk: &mut Walk, part: Part, string: Var) {
        walk.copy_object(part, string, self.ascii_start, |head| {
            let state = || head.field(self.state, 4) >> self.kind_shift;
            let is_wide = Expr::from(1) - ((state() >> Self::ASCII_BIT) & 1);
            let header = is_wide * self.wide_extra + self.ascii_start;
            header + (state() & Self::KIND_MASK) * head.word(self.length)
        });
    }

    /// `None` for a subclass of `str`, which keeps its characters elsewhere.
    fn decode(self, string: &[u8]) -> Option<String> {
        let state = field::<u32>(string, self.state)? >> self.kind_shift;
        let width = (state & Self::KIND_MASK) as usize;
        let [is_compact, is_ascii] =
            [Self::COMPACT_BIT, Self::ASCII_BIT].map(|bit| state >> bit & 1 != 0);
        let start = self.ascii_start + if is_ascii { 0 } else { self.wide_extra };
        let bytes = field::<usize>(string, self.length)?.checked_mul(width)?;
        let units = string.get(start as usize..)?.get(..bytes)?;
        (is_compact && width > 0).then(|| {
            let number = |unit: &[u8]| unit.iter().rfold(0, |n: u32, &low| n << 8 | u32::from(low));
            let character = |unit| char::from_u32(number(unit));
            units
                .chunks(width)
                .map(|it| character(it).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        })
    }
}

impl Symbolizer for StackOffsets {
    fn frames(&self, parts: &Parts) -> Option<Vec<Frame>> {
        let text = |part| self.strings.decode(parts.bytes(part)?);
        let (function, file) = (text(Part::Function)?, text(Part::File));
        // From 3.13 Python inserts such a frame to check what `__init__` returns, and hides it.
        if function == "__init__" && file.as_ref() == Some(&function) {
            return Some(Vec::new());
        }
        let line = || {
            let table = parts.bytes(Part::Lines)?;
            let is_whole = table.len() as u64
                == field::<u64>(table, self.bytes.length)?.saturating_add(self.bytes.start.into());
            let table = lines::Table { bytes: table.get(self.bytes.start as usize..)?, is_whole };
            let distance = table.lines_from_first(self.release, parts.number(Part::Position)?)?;
            u32::try_from(parts.number(Part::FirstLine)?.checked_add(distance)?).ok()
        };
        Some(vec![Frame { function, file, line: line() }])
    }

    fn author(&self, frame: &Frame) -> Author {
        let file = frame.file.as_deref().unwrap_or_default();
        let is_installed = ["/lib/python3", "/lib64/python3"].iter().any(|it| file.contains(it));
        let is_in_package =
            ["/site-packages/", "/dist-packages/"].iter().any(|it| file.contains(it));
        if is_in_package || (frame.function == "<module>" && is_launcher(file)) {
            Author::Package
        } else if is_installed || file.starts_with("<frozen ") {
            Author::StandardLibrary
        } else {
            Author::Program
        }
    }
}
