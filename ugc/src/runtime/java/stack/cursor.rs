//! The variables that a walk of HotSpot's stack carries from one frame to the next.

use crate::probe::stack::Var;

/// The walk's place in the stack.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub sp: Var,
    pub fp: Var,
    pub pc: Var,
}

/// What a frame is running.
#[derive(Clone, Copy)]
pub struct MethodPosition {
    /// The `Method`, or 0 if the frame has none.
    pub method: Var,
    /// An index into the method's bytecode, or the address of a byte of it.
    pub position: Var,
}
