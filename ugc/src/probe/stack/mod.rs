//! Stacks: which line of the program was running when a probe fired.
//!
//! A runtime frees and moves the names of its code whenever it likes: a Python module's once it is
//! imported, a PHP script's at the end of the request, a JVM's compiled code in the very collection
//! that is being traced. The allocator then puts other names at the same addresses, so no check of
//! pointers can tell afterwards whether a name is still the right one. ugc therefore reads nothing
//! afterwards. At the probe, while the thread stands in its own frames, the kernel follows them and
//! copies each one's names and line table. Userspace only decodes those copies.
//!
//! ```text
//! runtime            bpf/walker       kernel                runtime
//! Walk  --compile--> BPF program --> Dump of Parts --Namer--> Backtrace
//! ```
//!
//! A runtime describes its [`Walk`] in a small language of reads, copies and forward jumps, with
//! its build's offsets as constants. So the kernel side still knows no language, and what the
//! verifier must check stays small.

pub mod dump;
mod expression;
pub mod glibc;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

use self::dump::{Dump, Entry};
pub use self::{
    dump::{Ending, Part, Parts},
    expression::{Area, Comparison, Expr, Operator, Test, Var, View},
    walk::{Label, Op, Program, Walk},
};
use crate::record::{Facts, Frame, Stack};

/// A stack with more frames loses its outermost ones, and says so.
pub const MAX_FRAMES: usize = 64;
/// A frame with a longer name of its function or file is unknown.
const MAX_NAME_BYTES: usize = 1024;

/// How to take the stacks of one build of a runtime.
pub struct Walker {
    pub program: Program,
    namer: Box<dyn Namer>,
}

/// Turns what a walk has copied into frames. The bytes come from the target, and may be anything.
pub trait Namer: Send + Sync {
    /// The frames that one frame of the walk stands for, innermost first: several where calls were
    /// inlined, and none where the runtime's own backtraces hide it. `None` if it cannot be named.
    fn frames(&self, parts: &Parts) -> Option<Vec<Frame>>;

    fn author(&self, frame: &Frame) -> Author;

    /// `Some` if the stack ends at this frame, though the walk has gone on beyond it.
    fn ending_at(&self, _frame: &Frame) -> Option<Ending> {
        None
    }
}

/// Whose code a frame runs. A row names the innermost frame of the program, or failing that of the
/// standard library, or else of the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    /// The program's, or that of a package which it has brought along.
    Program,
    StandardLibrary,
    /// The way into the collector, such as `System.gc`.
    Collector,
}

/// One thread's stack at one hit.
#[derive(Clone, Debug, PartialEq)]
pub struct Backtrace {
    frames: Stack,
    is_truncated: bool,
    /// The frame that a row names.
    at: String,
    thread: Option<String>,
    tid: u32,
}

impl Walker {
    pub fn new(program: Program, namer: impl Namer + 'static) -> Self {
        Self { program, namer: Box::new(namer) }
    }

    /// Decodes what the walk of thread `tid` has sent. `dump` is `None` if that was lost. Returns
    /// `None` if the thread had no frames of the runtime's language.
    pub fn backtrace(&self, dump: Option<&[u8]>, tid: u32) -> Option<Arc<Backtrace>> {
        let dump = dump.and_then(Dump::parse).unwrap_or(Dump::LOST);
        let thread = dump.thread();
        let (frames, is_truncated) = self.frames(dump);
        let author = |frame: &&Frame| match frame.is_unknown() {
            true => Author::Program,
            false => self.namer.author(frame),
        };
        let at = frames.iter().min_by_key(author)?.to_string();
        Some(Arc::new(Backtrace { frames: frames.into(), is_truncated, at, thread, tid }))
    }

    /// Also says whether outer frames are missing.
    fn frames(&self, mut dump: Dump) -> (Vec<Frame>, bool) {
        let fits = |frame: &Frame| {
            frame.function.len().max(frame.file.as_ref().map_or(0, String::len)) <= MAX_NAME_BYTES
        };
        let mut frames = Vec::new();
        while let Some(entry) = dump.next_frame() {
            let named = match entry {
                Entry::Frame(parts) => self.namer.frames(parts),
                Entry::Unknown => None,
            };
            for frame in named.unwrap_or_else(|| vec![Frame::unknown()]) {
                if frames.len() == MAX_FRAMES {
                    return (frames, true);
                }
                let ending = self.namer.ending_at(&frame);
                frames.push(if fits(&frame) { frame } else { Frame::unknown() });
                if let Some(ending) = ending {
                    return (frames, ending != Ending::Whole);
                }
            }
        }
        if dump.ending == Ending::Broken && frames.len() < MAX_FRAMES {
            frames.push(Frame::unknown());
        }
        (frames, dump.ending != Ending::Whole)
    }
}

impl Backtrace {
    /// Makes this the stack of the span that has `facts`.
    pub fn describe(&self, facts: &mut Facts) {
        facts.stack = Some(self.frames.clone());
        facts.stack_truncated = self.is_truncated.then_some(true);
        facts.at = Some(self.at.clone());
        facts.thread = self.thread.clone();
        facts.caller_tid = Some(self.tid);
    }
}

/// What made a collection begin, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cause {
    pub backtrace: Option<Arc<Backtrace>>,
    /// Whether the program asked for it.
    pub explicit: Option<bool>,
}

impl Cause {
    pub fn describe(&self, facts: &mut Facts) {
        self.backtrace.iter().for_each(|backtrace| backtrace.describe(facts));
        facts.explicit = self.explicit.or(facts.explicit);
    }
}
