//! Where control may go from a function's instructions.

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use super::Code;

/// An instruction that may leave a function for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    Return,
    IndirectTailCall,
    /// A direct jump, whose target may be in the same function or in another.
    Jump {
        target: u64,
        is_conditional: bool,
    },
}

impl Code {
    /// The branches in this code, by their addresses.
    pub fn branches(&self) -> Vec<(u64, Branch)> {
        let branch = |(position, instruction): (usize, &Instruction)| {
            let jump = |is_conditional| Branch::Jump {
                target: instruction.near_branch_target(),
                is_conditional,
            };
            let branch = match instruction.flow_control() {
                FlowControl::Return => Branch::Return,
                FlowControl::IndirectBranch if is_tail_call(&self.instructions[..=position]) => {
                    Branch::IndirectTailCall
                }
                FlowControl::UnconditionalBranch => jump(false),
                FlowControl::ConditionalBranch => jump(true),
                _ => return None,
            };
            Some((instruction.ip(), branch))
        };
        self.instructions.iter().enumerate().filter_map(branch).collect()
    }

    /// Where the instruction at `call` returns to. `None` for a tail call.
    pub fn return_address_of(&self, call: u64) -> Option<u64> {
        let instruction = &self.instructions[self.position_of(call)?];
        self.position_of(instruction.next_ip()).filter(|_| instruction.is_call_near())?;
        Some(instruction.next_ip())
    }

    /// Each direct jump: its address, and its target.
    pub fn jumps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.branches().into_iter().filter_map(|(address, branch)| match branch {
            Branch::Jump { target, .. } => Some((address, target)),
            _ => None,
        })
    }

    /// Each instruction's address, and those of the instructions that may run next in the same
    /// call. The cases of a `switch` that jumps through a table are not among them.
    pub fn successors(&self) -> impl Iterator<Item = (u64, [Option<u64>; 2])> {
        self.instructions.iter().map(|instruction| {
            let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
            let successors = match instruction.flow_control() {
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {
                    [Some(next), None]
                }
                FlowControl::ConditionalBranch => [Some(next), Some(target)],
                FlowControl::UnconditionalBranch => [None, Some(target)],
                _ => [None, None],
            };
            (instruction.ip(), successors)
        })
    }
}

/// Whether the indirect jump that ends `code` is a tail call, and not the jump of a `switch`.
fn is_tail_call(code: &[Instruction]) -> bool {
    let Some((jump, before)) = code.split_last() else { return false };
    if jump.is_ip_rel_memory_operand() {
        return true;
    }
    // A switch indexes a table, and keeps its stack frame.
    let is_straight = |earlier: &&Instruction| earlier.flow_control() == FlowControl::Next;
    let block: Vec<&Instruction> = before.iter().rev().take_while(is_straight).take(12).collect();
    let indexes = |instruction: &Instruction| instruction.memory_index() != Register::None;
    let releases_frame = |instruction: &&Instruction| match instruction.mnemonic() {
        Mnemonic::Pop | Mnemonic::Leave => true,
        Mnemonic::Add => instruction.op0_register() == Register::RSP,
        _ => false,
    };
    block.iter().any(releases_frame) || !(indexes(jump) || block.into_iter().take(4).any(indexes))
}
