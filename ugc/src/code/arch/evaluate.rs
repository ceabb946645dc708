//! Works out what a small pure function returns, such as a `switch` that names an enum's values.
//! That gives the runtime's own words for this very build. The code is interpreted, never run.

use super::{
    Cpu, MAX_INSTRUCTION_BYTES, Memory,
    instruction::{Effect, Flow, Operand, Place, Relation, Slot},
};

const MAX_STEPS: usize = 64;

/// The result of the function at `address`, or `None` if it does anything but choose a constant.
pub fn evaluate(cpu: &dyn Cpu, memory: &dyn Memory, address: u64, argument: u64) -> Option<u64> {
    let abi = cpu.abi();
    let mut interpreter = Interpreter { memory, slots: [None; Slot::COUNT], compared: None };
    interpreter.slots[usize::from(abi.arguments.first()?.position())] = Some(argument);
    let stack = Operand::Register(Slot::from(abi.stack_pointer).part(abi.word_bytes));
    let mut next = address;
    for _ in 0..MAX_STEPS {
        let listing = cpu.decode(&memory.bytes_at(next, MAX_INSTRUCTION_BYTES), next, memory);
        let instruction = listing.instructions.first()?;
        for effect in &listing.effects[instruction.effects.clone()] {
            if !matches!(effect, Effect::Store(place, _) if place.base == stack) {
                interpreter.execute(*effect)?;
            }
        }
        next = match instruction.flow {
            Flow::Return => return interpreter.slots[usize::from(abi.result.position())],
            Flow::Jump(target) => target,
            Flow::JumpIf(relation, target) if interpreter.holds(relation?)? => target,
            Flow::Next | Flow::JumpIf(..) => instruction.end,
            Flow::IndirectJump => interpreter.operand(Slot::SCRATCH.part(8).into())?,
            Flow::Call(_) | Flow::IndirectCall | Flow::Stop => return None,
        };
    }
    None
}

struct Interpreter<'a> {
    memory: &'a dyn Memory,
    /// The registers, where their values are known.
    slots: [Option<u64>; Slot::COUNT],
    compared: Option<(u64, u64)>,
}

impl Interpreter<'_> {
    fn execute(&mut self, effect: Effect) -> Option<()> {
        let [first, second] = effect.inputs().map(|input| self.operand(input));
        let (to, result) = match effect {
            Effect::Store(..) | Effect::AtomicAdd(_) => return None,
            Effect::Compare(_) => {
                self.compared = first.zip(second);
                return Some(());
            }
            Effect::Set(to, _) => (to, first),
            Effect::Compute(to, how, _) => (to, first.zip(second).map(|(a, b)| how.apply(a, b))),
            Effect::Choose(to, relation, _) => {
                (to, if self.holds(relation)? { first } else { second })
            }
            Effect::Point(to, place) => (to, self.address(place)),
            Effect::Load(to, place) => {
                let read =
                    self.address(place).and_then(|at| self.memory.number_at(at, place.bytes));
                (to, read.map(|number| to.widen_from(place.bytes, number)))
            }
        };
        // Writing less than 4 bytes would keep the rest of the register.
        self.slots[usize::from(to.slot.0)] =
            result.filter(|_| to.bytes >= 4).map(|result| to.slot.part(to.bytes).cut(result));
        Some(())
    }

    fn holds(&self, relation: Relation) -> Option<bool> {
        let (left, right) = self.compared?;
        Some(match relation {
            Relation::Equal => left == right,
            Relation::NotEqual => left != right,
            Relation::Above => left > right,
            Relation::AtLeast => left >= right,
            Relation::Below => left < right,
            Relation::AtMost => left <= right,
        })
    }

    fn address(&self, place: Place) -> Option<u64> {
        let index = match place.index {
            Some((index, shift)) => self.operand(index.into())? << shift,
            None => 0,
        };
        Some(self.operand(place.base)?.wrapping_add(index).wrapping_add_signed(place.offset))
    }

    fn operand(&self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::Unknown => None,
            Operand::Number(number) => Some(number as u64),
            Operand::Address(address) | Operand::Page(address) => Some(address),
            Operand::Register(part) => Some(part.cut(self.slots[usize::from(part.slot.0)]?)),
        }
    }
}
