//! The offsets that a walk reads in CPython. They are written down here for 3.8 to 3.12, and from
//! 3.13 the binary publishes them.

use anyhow::{Result, bail, ensure};

use super::super::debug_offsets::{self, Entries, IMPLAUSIBLE, group, is_free_threaded};
use crate::{
    binary::{Binary, Machine},
    code::locate,
    probe::{Value, argument},
};

/// No structure that a walk reads is this large.
const MAX_OFFSET: u64 = 1024;
/// Nor is the header of a string or of a `bytes` object this large.
const MAX_HEADER_BYTES: u32 = 128;

/// `PyThreadState`, in `Include/cpython/pystate.h`.
mod thread_state {
    /// Up to 3.10.
    pub const FRAME: u32 = 24;
    /// In 3.11 and 3.12. It points at a `_PyCFrame`, which has `current_frame`.
    pub const CFRAME: u32 = 56;
    pub const CURRENT_FRAME_3_11: u32 = 8;
    pub const CURRENT_FRAME_3_12: u32 = 0;
    /// In 3.12.
    pub const THREAD_ID: u32 = 136;
}

/// `PyFrameObject`, in `Include/cpython/frameobject.h`: `f_back`, `f_code` and `f_lasti`.
const FRAME_3_8: FrameFields = FrameFields {
    previous: 24,
    code: 32,
    position: Position::Index { offset: 104, unit: 1 },
    owner: None,
};
const FRAME_3_10: FrameFields =
    FrameFields { position: Position::Index { offset: 96, unit: 2 }, ..FRAME_3_8 };
/// `_PyInterpreterFrame`, in `Include/internal/pycore_frame.h`. Its position is `prev_instr`.
const FRAME_3_11: FrameFields =
    FrameFields { previous: 48, code: 32, position: Position::Pointer(56), owner: None };
const FRAME_3_12: FrameFields = FrameFields { previous: 8, code: 0, owner: Some(70), ..FRAME_3_11 };

/// `PyCodeObject`, in `Include/cpython/code.h`.
const CODE_3_8: CodeFields =
    CodeFields { name: 112, file: 104, first_line: 40, lines: 120, bytecode: 0, copies: None };
const CODE_3_11: CodeFields =
    CodeFields { name: 120, file: 112, first_line: 72, lines: 136, bytecode: 184, copies: None };
const CODE_3_12: CodeFields = CodeFields { first_line: 68, bytecode: 192, ..CODE_3_11 };

/// `PyASCIIObject` and `PyCompactUnicodeObject`, in `Include/cpython/unicodeobject.h`.
const STRINGS_3_8: Strings =
    Strings { length: 16, state: 32, kind_shift: 2, ascii_start: 48, wide_extra: 24 };
const STRINGS_3_12: Strings = Strings { ascii_start: 40, wide_extra: 16, ..STRINGS_3_8 };

/// `PyBytesObject`, in `Include/cpython/bytesobject.h`: `ob_size` and `ob_sval`.
const BYTES_3_8: Bytes = Bytes { length: 16, start: 32 };

pub struct StackOffsets {
    pub release: (u32, u32),
    pub thread_state: ThreadState,
    /// The offsets that lead from there to the innermost frame.
    pub top_frame: Vec<u32>,
    pub frame: FrameFields,
    pub code: CodeFields,
    pub strings: Strings,
    pub bytes: Bytes,
}

pub struct Bytes {
    pub length: u32,
    pub start: u32,
}

pub enum ThreadState {
    At(Value),
    /// It is the value of a pthread key, and has `pthread_self()` at this offset.
    InKey {
        thread_id: u32,
    },
}

pub struct FrameFields {
    pub previous: u32,
    pub code: u32,
    pub position: Position,
    pub owner: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum Position {
    /// An `int` that counts in units of so many bytes.
    Index {
        offset: u32,
        unit: u32,
    },
    Pointer(u32),
    /// Without the GIL each thread may run a copy of the bytecode, whose index the frame has too.
    InCopy {
        pointer: u32,
        index: u32,
    },
}

pub struct CodeFields {
    pub name: u32,
    pub file: u32,
    pub first_line: u32,
    pub lines: u32,
    /// Only a [`Position::Pointer`] needs it.
    pub bytecode: u32,
    pub copies: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Strings {
    pub length: u32,
    /// The offset of a bit-field. From bit `kind_shift` on, it has three bits for the size of a
    /// character, and then the flags `compact` and `ascii`.
    pub state: u32,
    pub kind_shift: u32,
    pub ascii_start: u32,
    /// How many bytes after `ascii_start` the characters of a string that is not ASCII start.
    pub wide_extra: u32,
}

impl FrameFields {
    pub fn bytes(&self) -> u32 {
        let position = match self.position {
            Position::Index { offset, .. } | Position::Pointer(offset) => offset,
            Position::InCopy { pointer, index } => pointer.max(index),
        };
        self.previous.max(self.code).max(position).max(self.owner.unwrap_or(0)) + 8
    }
}

impl CodeFields {
    pub fn bytes(&self) -> u32 {
        self.name.max(self.file).max(self.first_line).max(self.lines).max(self.copies.unwrap_or(0))
            + 8
    }
}

impl StackOffsets {
    pub fn of(binary: &Binary, release: (u32, u32), is_argument: bool) -> Result<Self> {
        match release {
            (3, 8) if binary.machine() == Machine::Arm64 => {
                bail!("on arm64, ugc knows the frames of Python only from 3.9 on")
            }
            (3, minor @ 8..=12) => {
                let has_larger_objects = binary.defines("PyModule_Create2TraceRefs");
                ensure!(
                    !has_larger_objects,
                    "it is built with --with-trace-refs, which changes the layout of its objects"
                );
                // Before 3.12 the pthread key keeps a thread's first state, even while the thread
                // runs another interpreter. So the state is taken from the holder of the GIL.
                let holder_of_gil =
                    || locate::symbol(binary, "_PyThreadState_UncheckedGet")?.variable();
                Ok(Self::written_down(release, (minor < 12).then(holder_of_gil).transpose()?))
            }
            (3, 13..=15) => Self::published(binary, release, is_argument),
            (major, minor) => bail!("ugc does not know the frames of Python {major}.{minor}"),
        }
    }

    fn written_down(release @ (_, minor): (u32, u32), holder_of_gil: Option<Value>) -> Self {
        use thread_state::*;
        let (top_frame, frame, code, strings) = match minor {
            ..=9 => (vec![FRAME], FRAME_3_8, CODE_3_8, STRINGS_3_8),
            10 => (vec![FRAME], FRAME_3_10, CODE_3_8, STRINGS_3_8),
            11 => (vec![CFRAME, CURRENT_FRAME_3_11], FRAME_3_11, CODE_3_11, STRINGS_3_8),
            _ => (vec![CFRAME, CURRENT_FRAME_3_12], FRAME_3_12, CODE_3_12, STRINGS_3_12),
        };
        let thread_state =
            holder_of_gil.map_or(ThreadState::InKey { thread_id: THREAD_ID }, ThreadState::At);
        Self { release, thread_state, top_frame, frame, code, strings, bytes: BYTES_3_8 }
    }

    fn published(binary: &Binary, release: (u32, u32), is_argument: bool) -> Result<Self> {
        let (table, entries) = (debug_offsets::read(binary)?, Entries::of(release));
        let has_copies = release >= (3, 14) && is_free_threaded(binary);

        let [_size, previous, executable, instr_ptr, _localsplus, owner, _stackpointer, tlbc_index] =
            group(&table, entries.interpreter_frame);
        let position = match has_copies {
            true => Position::InCopy { pointer: offset(instr_ptr)?, index: offset(tlbc_index)? },
            false => Position::Pointer(offset(instr_ptr)?),
        };
        let (previous, code, owner) = (offset(previous)?, offset(executable)?, offset(owner)?);
        let frame = FrameFields { previous, code, position, owner: Some(owner) };

        let [
            _size,
            filename,
            name,
            _qualname,
            linetable,
            firstlineno,
            ..,
            co_code_adaptive,
            co_tlbc,
        ] = group::<11>(&table, entries.code_object);
        let code = CodeFields {
            file: offset(filename)?,
            name: offset(name)?,
            lines: offset(linetable)?,
            first_line: offset(firstlineno)?,
            bytecode: offset(co_code_adaptive)?,
            copies: if has_copies { Some(offset(co_tlbc)?) } else { None },
        };

        let [_size, state, length, asciiobject_size] = group(&table, entries.unicode_object);
        let strings = Strings {
            state: offset(state)?,
            length: offset(length)?,
            ascii_start: offset(asciiobject_size)?,
            // A free-threaded build gives the bits before the kind a byte of their own.
            kind_shift: if has_copies { 8 } else { STRINGS_3_12.kind_shift },
            ..STRINGS_3_12
        };
        let [_size, ob_size, ob_sval] = group(&table, entries.bytes_object);
        let bytes = Bytes { length: offset(ob_size)?, start: offset(ob_sval)? };
        ensure!(
            strings.state.max(strings.length) + 8 <= strings.ascii_start.min(MAX_HEADER_BYTES)
                && bytes.length + 8 <= bytes.start.min(MAX_HEADER_BYTES),
            IMPLAUSIBLE
        );

        let thread_state = match is_argument {
            true => ThreadState::At(argument(0)),
            false => ThreadState::InKey { thread_id: offset(table[entries.thread_id])? },
        };
        let top_frame = vec![offset(table[entries.current_frame])?];
        Ok(Self { release, thread_state, top_frame, frame, code, strings, bytes })
    }
}

fn offset(entry: u64) -> Result<u32> {
    ensure!(entry < MAX_OFFSET, IMPLAUSIBLE);
    Ok(entry as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_memory_is_named_without_a_panic() {
        for minor in 9..=12 {
            crate::testing::assert_survives_any_parts(&StackOffsets::written_down(
                (3, minor),
                None,
            ));
        }
    }
}
