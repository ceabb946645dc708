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
//! Walk  --compile--> BPF program --> Dump of Parts --Symbolizer--> Backtrace
//! ```
//!
//! A runtime describes its [`Walk`] in a small language of reads, copies and forward jumps, with
//! its build's offsets as constants. So the kernel side still knows no language, and what the
//! verifier must check stays small.

pub mod dump;
mod expression;
pub mod thread;
mod walk;
mod walker;

pub use self::{
    dump::{Ending, MAX_FRAMES, Part, Parts},
    expression::{Area, Comparison, Expr, Operator, Test, Var, View},
    walk::{FrameRecord, Label, Op, Program, Walk},
    walker::{Author, Backtrace, Cause, Symbolizer, Walker, is_launcher},
};
