//! Where a release of CPython keeps what a walk reads. From 3.13 the binary publishes the offsets.

use anyhow::{Context, Result, bail, ensure};

use super::super::debug_offsets::{self, IMPLAUSIBLE, is_free_threaded};
use crate::{
    binary::{Binary, Machine},
    code::locate,
    probe::{Value, argument},
};

/// No structure that a walk reads is this large.
const MAX_OFFSET: u64 = 1024;
/// [`Strings::wide_extra`] from 3.12 on.
const WIDE_EXTRA: u32 = 16;

pub struct Layout {
    pub release: (u32, u32),
    pub thread_state: ThreadState,
    /// The offsets that lead from there to the innermost frame.
    pub top_frame: Vec<u32>,
    pub frame: FrameFields,
    pub code: CodeFields,
    pub strings: Strings,
    /// In a `bytes` object.
    pub bytes_length: u32,
    pub bytes_start: u32,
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

impl Layout {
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
                // Before 3.12 the key keeps a thread's first state, though it may run another
                // interpreter.
                let holder_of_gil =
                    || locate::symbol(binary, "_PyThreadState_UncheckedGet")?.variable();
                Ok(Self::written_down(release, (minor < 12).then(holder_of_gil).transpose()?))
            }
            (3, 13..=15) => Self::published(binary, release, is_argument),
            (major, minor) => bail!("ugc does not know the frames of Python {major}.{minor}"),
        }
    }

    fn written_down(release @ (_, minor): (u32, u32), thread_state: Option<Value>) -> Self {
        let frame =
            |previous, code, position, owner| FrameFields { previous, code, position, owner };
        let code = |name, file, first_line, lines, bytecode| CodeFields {
            name,
            file,
            first_line,
            lines,
            bytecode,
            copies: None,
        };
        let index = |offset, unit| Position::Index { offset, unit };
        let (top_frame, frame, code) = match minor {
            ..=9 => (vec![24], frame(24, 32, index(104, 1), None), code(112, 104, 40, 120, 0)),
            10 => (vec![24], frame(24, 32, index(96, 2), None), code(112, 104, 40, 120, 0)),
            11 => (
                vec![56, 8],
                frame(48, 32, Position::Pointer(56), None),
                code(120, 112, 72, 136, 184),
            ),
            _ => (
                vec![56, 0],
                frame(8, 0, Position::Pointer(56), Some(70)),
                code(120, 112, 68, 136, 192),
            ),
        };
        let thread_state =
            thread_state.map_or(ThreadState::InKey { thread_id: 136 }, ThreadState::At);
        let (ascii_start, wide_extra) = if minor < 12 { (48, 24) } else { (40, WIDE_EXTRA) };
        let strings = Strings { length: 16, state: 32, kind_shift: 2, ascii_start, wide_extra };
        Self {
            release,
            thread_state,
            top_frame,
            frame,
            code,
            strings,
            bytes_length: 16,
            bytes_start: 32,
        }
    }

    /// `_Py_DebugOffsets` has a group of words for each structure. Where those start depends on
    /// the release, but their order within a group does not.
    fn published(binary: &Binary, release: (u32, u32), is_argument: bool) -> Result<Self> {
        let table = debug_offsets::read(binary)?;
        let [top_frame, thread_id, frame, code, bytes, string] = match release {
            (3, 13) => [23, 24, 28, 34, 64, 67],
            (3, 14) => [26, 27, 31, 39, 74, 77],
            _ => [26, 30, 39, 47, 86, 89],
        };
        let at = |position: usize| {
            let offset = Some(table[position]).filter(|&offset| offset < MAX_OFFSET);
            offset.map(|offset| offset as u32).context(IMPLAUSIBLE)
        };
        let has_copies = release >= (3, 14) && is_free_threaded(binary);
        let pointer = at(frame + 3)?;
        let strings = Strings {
            state: at(string + 1)?,
            length: at(string + 2)?,
            ascii_start: at(string + 3)?,
            // A free-threaded build gives the bits before the kind a byte of their own.
            kind_shift: if has_copies { 8 } else { 2 },
            wide_extra: WIDE_EXTRA,
        };
        let (bytes_length, bytes_start) = (at(bytes + 1)?, at(bytes + 2)?);
        ensure!(
            strings.state.max(strings.length) + 8 <= strings.ascii_start.min(128)
                && bytes_length + 8 <= bytes_start.min(128),
            IMPLAUSIBLE
        );
        Ok(Self {
            release,
            thread_state: match is_argument {
                true => ThreadState::At(argument(0)),
                false => ThreadState::InKey { thread_id: at(thread_id)? },
            },
            top_frame: vec![at(top_frame)?],
            frame: FrameFields {
                previous: at(frame + 1)?,
                code: at(frame + 2)?,
                position: match has_copies {
                    true => Position::InCopy { pointer, index: at(frame + 7)? },
                    false => Position::Pointer(pointer),
                },
                owner: Some(at(frame + 5)?),
            },
            code: CodeFields {
                file: at(code + 1)?,
                name: at(code + 2)?,
                lines: at(code + 4)?,
                first_line: at(code + 5)?,
                bytecode: at(code + 9)?,
                copies: has_copies.then(|| at(code + 10)).transpose()?,
            },
            strings,
            bytes_length,
            bytes_start,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_memory_is_named_without_a_panic() {
        for minor in 9..=12 {
            crate::testing::assert_survives_any_parts(&Layout::written_down((3, minor), None));
        }
    }
}
