//! Follows values through registers, to learn where a runtime keeps its data from the code that
//! reads and writes it. That spares ugc a table of offsets for each version.

use std::collections::BTreeSet;

use super::{
    Code, blocks,
    step::{Held, Origin, Step, Values},
};
use crate::code::{
    arch::instruction::{Effect, Instruction, Operand, Operator, Part, Place, Slot},
    value::{Value, argument},
};

/// No probe could follow more pointers than this.
const MAX_LOADS: usize = 8;
/// These bound the work that a hostile file can cause.
const MAX_BLOCKS: usize = 1 << 15;
const MAX_SPILLS: usize = 16;

impl Code<'_> {
    /// What the registers hold if the instructions run one after the other, and take no branch.
    pub(super) fn straight(&self) -> Trace<'_> {
        Trace { code: self, values: self.straight.get_or_init(|| along_straight_path(self)) }
    }

    /// What the registers hold whichever path is taken.
    pub(super) fn certain(&self) -> Trace<'_> {
        Trace { code: self, values: self.certain.get_or_init(|| along_every_path(self)) }
    }
}

fn along_straight_path(code: &Code) -> Vec<Values> {
    let mut values = vec![Values::default(); code.effects.len()];
    run(code, &code.instructions, &Known::at_entry(), &mut values);
    values
}

/// A data-flow analysis, which runs a block again whenever less is known at its start. It ends
/// because every loop has a join, at which what is known can only shrink.
fn along_every_path(code: &Code) -> Vec<Values> {
    let blocks = blocks::of(code);
    if blocks.len() > MAX_BLOCKS {
        return along_straight_path(code);
    }
    let mut values = vec![Values::default(); code.effects.len()];
    let mut before: Vec<Option<Known>> = vec![None; blocks.len()];
    let mut is_settled = vec![false; blocks.len()];
    // No jump leads to an exception handler, so it starts with nothing known. Blocks that are
    // settled by then are left alone, or it would erase what is known in the code that it rejoins.
    for first in 0..blocks.len() {
        if before[first].is_some() {
            continue;
        }
        before[first] = Some(if first == 0 { Known::at_entry() } else { Known::default() });
        let (mut pending, mut visited) = (BTreeSet::from([first]), Vec::new());
        while let Some(n) = pending.pop_first() {
            let known = before[n].as_ref().expect("a pending block was reached");
            let after = run(code, &code.instructions[blocks[n].range.clone()], known, &mut values);
            visited.push(n);
            for &next in blocks[n].successors.iter().filter(|&&next| !is_settled[next]) {
                let earlier = before[next].as_ref();
                let earlier = earlier.filter(|_| blocks[next].is_join || next == first);
                let met = earlier.unwrap_or(&after).meet(&after);
                if before[next].as_ref() != Some(&met) {
                    before[next] = Some(met);
                    pending.insert(next);
                }
            }
        }
        for n in visited {
            is_settled[n] = true;
        }
    }
    values
}

/// Fills in the `values` of `instructions`, and returns what is known after them.
fn run(code: &Code, instructions: &[Instruction], known: &Known, values: &mut [Values]) -> Known {
    let mut slots = [Held::default(); Slot::COUNT];
    slots[..Slot::GENERAL].copy_from_slice(&known.registers);
    let mut interpreter = Interpreter { code, slots, spills: known.spills.clone() };
    for instruction in instructions {
        for position in instruction.effects.clone() {
            values[position] = interpreter.execute(position);
        }
        if instruction.flow.is_call() {
            interpreter.return_from_call();
        }
    }
    let registers = *interpreter.slots.first_chunk().expect("the general ones come first");
    Known { registers, spills: interpreter.spills }
}

/// Some code, with the values that each of its effects meets.
#[derive(Clone, Copy)]
pub struct Trace<'a> {
    code: &'a Code<'a>,
    values: &'a [Values],
}

impl Trace<'_> {
    pub fn steps(self) -> impl Iterator<Item = Step> {
        self.code.instructions.iter().flat_map(move |instruction| self.steps_of(instruction))
    }

    pub fn steps_of(self, instruction: &Instruction) -> impl Iterator<Item = Step> {
        instruction.effects.clone().map(move |position| self.step(instruction.address, position))
    }

    fn step(self, address: u64, position: usize) -> Step {
        let Values { inputs, result } = self.values[position];
        Step { address, effect: self.code.effects[position], inputs, result }
    }

    /// The step that `held` derives from.
    pub fn definition(self, held: Held) -> Option<Step> {
        let Origin::Made(position) = held.origin else { return None };
        let (position, instructions) = (position as usize, &self.code.instructions);
        let owner = instructions.partition_point(|it| it.effects.end <= position);
        Some(self.step(instructions[owner].address, position))
    }

    /// The load whose result is exactly `held`, with nothing added.
    pub fn load_of(self, held: Held) -> Option<Step> {
        self.definition(held)
            .filter(|it| matches!(it.effect, Effect::Load(..)) && it.result == held)
    }

    /// How a probe at the function's entry would read `held`.
    pub fn value(self, mut held: Held) -> Option<Value> {
        let mut loads = Vec::new();
        let mut value = loop {
            match held.origin {
                Origin::Zero => break Value::constant(held.offset),
                Origin::File => break Value::address(held.offset as u64),
                Origin::Entry(slot) if held.offset == 0 => {
                    let n = self.code.abi.arguments.iter().position(|&it| slot == it.into())?;
                    break argument(n);
                }
                _ if loads.len() == MAX_LOADS => return None,
                _ => {
                    let load = self.load_of(held)?;
                    load.effect.place().filter(|place| place.index.is_none())?;
                    let (structure, offset) = load.location()?.split();
                    loads.push(offset);
                    held = structure;
                }
            }
        };
        value.loads.extend(loads.into_iter().rev());
        Some(value)
    }
}

/// What is carried from one block to the next.
#[derive(Clone, Default, PartialEq)]
struct Known {
    registers: [Held; Slot::GENERAL],
    /// The addresses in the file that the code has spilled to the stack: the place of each, and its
    /// value.
    spills: Vec<(Held, Held)>,
}

impl Known {
    fn at_entry() -> Self {
        let registers = std::array::from_fn(|n| Held::of(Origin::Entry(Slot(n as u8)), 0));
        Self { registers, spills: Vec::new() }
    }

    fn meet(&self, other: &Self) -> Self {
        Self {
            registers: std::array::from_fn(|n| self.registers[n].meet(other.registers[n])),
            spills: self.spills.iter().copied().filter(|it| other.spills.contains(it)).collect(),
        }
    }
}

struct Interpreter<'a> {
    code: &'a Code<'a>,
    slots: [Held; Slot::COUNT],
    spills: Vec<(Held, Held)>,
}

impl Interpreter<'_> {
    fn execute(&mut self, position: usize) -> Values {
        let effect = self.code.effects[position];
        let [first, second] = effect.inputs().map(|input| self.operand(input));
        let new = Held::of(Origin::Made(position as u32), 0);
        let sum = |held: Held, n| if held.origin == Origin::Unknown { new } else { held }.plus(n);
        let result = match (effect, first.number(), second.number()) {
            (Effect::Set(..), ..) => first,
            (Effect::Compute(_, how, _), Some(left), Some(right)) => {
                Held::of(Origin::Zero, how.apply(left as u64, right as u64) as i64)
            }
            (Effect::Compute(_, Operator::Add, _), _, Some(n)) => sum(first, n),
            (Effect::Compute(_, Operator::Subtract, _), _, Some(n)) => sum(first, n.wrapping_neg()),
            (Effect::Point(_, Place { index: None, offset, .. }), ..) => sum(first, offset),
            (Effect::Load(_, place @ Place { index: None, .. }), ..) => {
                self.known_contents(first.plus(place.offset), place.bytes).unwrap_or(new)
            }
            (Effect::Store(place @ Place { index: None, .. }, _), ..) => {
                self.note_store(first.plus(place.offset), second);
                new
            }
            _ => new,
        };
        let result = effect.destination().map_or(Held::default(), |to| {
            self.slots[usize::from(to.slot.0)] = cut(result, to.slot.part(to.bytes));
            self.slots[usize::from(to.slot.0)]
        });
        Values { inputs: [first, second], result }
    }

    fn operand(&self, operand: Operand) -> Held {
        match operand {
            Operand::Unknown => Held::default(),
            Operand::Number(number) => Held::of(Origin::Zero, number),
            Operand::Address(address) => Held::of(Origin::File, address as i64),
            Operand::Page(address) => Held::of(Origin::Page, address as i64),
            Operand::Register(part) => cut(self.slots[usize::from(part.slot.0)], part),
        }
    }

    fn known_contents(&self, location: Held, bytes: u8) -> Option<Held> {
        let Code { abi, memory, .. } = self.code;
        if bytes != abi.word_bytes {
            return None;
        }
        let Some(address) = location.address() else {
            return self.spills.iter().find(|(at, _)| *at == location).map(|&(_, held)| held);
        };
        let own = (abi.keeps_got_loads && memory.is_in_got(address)).then_some(address);
        Some(Held::of(Origin::File, memory.pointer_at(own?).filter(|&it| it != 0)? as i64))
    }

    fn note_store(&mut self, location: Held, value: Held) {
        self.spills.retain(|(at, _)| *at != location);
        let is_spill = location.origin == Origin::Entry(self.code.abi.stack_pointer.into())
            && matches!(value.origin, Origin::File | Origin::Page);
        if is_spill && self.spills.len() < MAX_SPILLS {
            self.spills.push((location, value));
        }
    }

    fn return_from_call(&mut self) {
        let before = std::mem::replace(&mut self.slots, [Held::default(); Slot::COUNT]);
        for kept in self.code.abi.kept_by_calls.iter().map(|it| usize::from(it.position())) {
            self.slots[kept] = before[kept];
        }
    }
}

/// `held` as seen through a part of its register. Only a known number is truncated. Any other value
/// keeps its origin, so that an `int` argument is still recognised in the low half.
fn cut(held: Held, part: Part) -> Held {
    held.number().map_or(held, |number| Held::of(Origin::Zero, part.cut(number as u64) as i64))
}
