//! The `switch` statements that jump through a table.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{Code, Memory};

/// These bound the work that a hostile file can cause.
const MAX_CASES: u64 = 1024;
pub(super) const MAX_SWITCHES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    /// Where each case begins, from that of the value 0. The code does not always say how long a
    /// table is, so the cases of the function's next switch may follow.
    pub cases: Vec<u64>,
    /// The offset of the field that it switches on, if that is loaded just for it.
    pub field: Option<i32>,
}

impl Code {
    pub fn switches(&self, memory: &dyn Memory) -> Vec<Switch> {
        let is_jump =
            |at: &usize| self.instructions[*at].flow_control() == FlowControl::IndirectBranch;
        let jumps = (0..self.instructions.len()).filter(is_jump).take(MAX_SWITCHES);
        jumps.filter_map(|at| self.switch_at(at, memory)).collect()
    }

    /// The switch whose jump is the indirect one at `position`.
    pub(super) fn switch_at(&self, position: usize, memory: &dyn Memory) -> Option<Switch> {
        let (jump, before) = (&self.instructions[position], &self.instructions[..position]);
        let (lookup, before, table) = match jump.op0_kind() {
            OpKind::Memory => (jump, before, Table::Addresses(jump.memory_displacement64())),
            _ => {
                let (lookup, before) = last(before, |it| it.mnemonic() == Mnemonic::Movsxd)?;
                let (base, _) = last_setting(before, lookup.memory_base())?;
                let is_table = base.mnemonic() == Mnemonic::Lea && base.is_ip_rel_memory_operand();
                (lookup, before, is_table.then(|| Table::Distances(base.ip_rel_memory_address()))?)
            }
        };
        let is_instruction = |case: &u64| self.position_of(*case).is_some();
        let cases = (0..MAX_CASES).map_while(|n| table.entry(n, memory).filter(is_instruction));
        let switch = Switch { cases: cases.collect(), field: field(before, lookup.memory_index()) };
        (lookup.memory_index() != Register::None && !switch.cases.is_empty()).then_some(switch)
    }
}

/// Position-independent code has the distances of its cases from their table.
enum Table {
    Addresses(u64),
    Distances(u64),
}

impl Table {
    fn entry(&self, n: u64, memory: &dyn Memory) -> Option<u64> {
        match *self {
            Self::Addresses(table) => memory.pointer_at(table.wrapping_add(8 * n)),
            Self::Distances(table) => {
                let distance = memory.u32_at(table.wrapping_add(4 * n))?.cast_signed();
                Some(table.wrapping_add_signed(distance.into()))
            }
        }
    }
}

/// The last instruction of `code` that passes `test`, and those before it.
fn last(
    code: &[Instruction],
    test: impl Fn(&Instruction) -> bool,
) -> Option<(&Instruction, &[Instruction])> {
    code.iter().rposition(test).map(|at| (&code[at], &code[..at]))
}

fn last_setting(
    code: &[Instruction],
    register: Register,
) -> Option<(&Instruction, &[Instruction])> {
    last(code, |it| {
        it.op0_register().full_register() == register.full_register()
            && !matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push)
    })
}

/// The offset of the field that `code` leaves in `register`.
fn field(mut code: &[Instruction], mut register: Register) -> Option<i32> {
    loop {
        let (copy, before) = last_setting(code, register)?;
        match (copy.mnemonic(), copy.op1_kind()) {
            (Mnemonic::Mov | Mnemonic::Movzx, OpKind::Register) => {
                (code, register) = (before, copy.op1_register())
            }
            (Mnemonic::Mov | Mnemonic::Movzx, OpKind::Memory) if copy.memory_base().is_gpr64() => {
                return Some(copy.memory_displacement64() as i32);
            }
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Image;

    /// `movzbl 0x41(%rbx), %eax`, `cmp $1, %al` and `movzbl %al, %eax`: 9 bytes.
    const LOAD: &[u8] = &[0x0f, 0xb6, 0x43, 0x41, 0x3c, 1, 0x0f, 0xb6, 0xc0];

    /// Those of `LOAD`, `jump` and two `ret`s, with `table` at 0x40.
    fn switches(jump: &[u8], table: &[u8]) -> Vec<Switch> {
        let code = [LOAD, jump, &[0xc3, 0xc3]].concat();
        let image = [&code, &vec![0; 0x40 - code.len()], table].concat();
        Code::decode(&code, 0).unwrap().switches(&Image(image))
    }

    #[test]
    fn a_table_of_addresses_ends_at_the_first_entry_that_is_no_instruction() {
        let jump = [0xff, 0x24, 0xc5, 0x40, 0, 0, 0];
        let found = switches(&jump, bytemuck::cast_slice(&[17u64, 16, 10, 16]));
        assert_eq!(found, [Switch { cases: vec![17, 16], field: Some(0x41) }]);
    }

    #[test]
    fn position_independent_code_has_a_table_of_distances() {
        // `lea 0x40(%rip), %rcx`, `movslq (%rcx,%rax,4), %rax`, `add %rcx, %rax` and `jmp *%rax`.
        let jump =
            [0x48, 0x8d, 0x0d, 0x30, 0, 0, 0, 0x48, 0x63, 4, 0x81, 0x48, 1, 0xc8, 0xff, 0xe0];
        let found = switches(&jump, bytemuck::cast_slice(&[26 - 0x40, 25 - 0x40]));
        assert_eq!(found, [Switch { cases: vec![26, 25], field: Some(0x41) }]);
    }

    #[test]
    fn a_jump_through_a_pointer_is_no_switch() {
        let through_a_field = [0xff, 0x60, 0x40];
        assert_eq!(switches(&through_a_field, &12u64.to_le_bytes()), []);
        assert_eq!(switches(&[0xff, 0xe0], &[]), []);
    }
}
