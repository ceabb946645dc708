//! Follows values through registers, to learn where a runtime keeps its data from the code that
//! reads and writes it. That spares ugc a table of offsets for each version.

use std::collections::BTreeSet;

use super::{Code, blocks};
use crate::code::{
    arch::instruction::{Effect, Flow, Instruction, Operand, Operator, Part, Place, Slot},
    value::{Value, argument},
};

/// No probe could follow more pointers than this.
const MAX_LOADS: usize = 8;
/// These bound the work that a hostile file can cause.
const MAX_BLOCKS: usize = 1 << 15;
const MAX_SPILLS: usize = 16;

/// What a register holds: `origin + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    pub origin: Origin,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Unknown,
    Zero,
    /// The address at which the file is loaded.
    File,
    /// The result of an `adrp`: a page of the file, without the low bits of the address.
    Page,
    /// Different pages on different paths.
    Pages,
    /// What this register held at the function's entry.
    Entry(Slot),
    /// The result of the effect at this position.
    Made(u32),
}

impl Held {
    const fn of(origin: Origin, offset: i64) -> Self {
        Self { origin, offset }
    }

    pub fn number(self) -> Option<i64> {
        (self.origin == Origin::Zero).then_some(self.offset)
    }

    pub fn address(self) -> Option<u64> {
        (self.origin == Origin::File).then_some(self.offset as u64)
    }

    fn plus(self, offset: i64) -> Self {
        let origin = if self.origin == Origin::Page { Origin::File } else { self.origin };
        Self::of(origin, self.offset.wrapping_add(offset))
    }

    /// The value of a register where two paths meet. An `adrp` page wins over any other value: the
    /// instruction that adds the low bits always needs the page, so a path that brings something
    /// else is never taken, such as one from a call that does not return.
    fn meet(self, other: Self) -> Self {
        match (self.origin, other.origin) {
            _ if self == other => self,
            (Origin::Pages, _) | (_, Origin::Pages) | (Origin::Page, Origin::Page) => {
                Self::of(Origin::Pages, 0)
            }
            (Origin::Page, _) => self,
            (_, Origin::Page) => other,
            _ => Self::default(),
        }
    }
}

/// One effect, with the values that it meets.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The address of its instruction.
    pub address: u64,
    pub effect: Effect,
    /// See [`Effect::inputs`].
    pub inputs: [Held; 2],
    pub result: Held,
}

impl Step {
    /// The address that it accesses in memory, leaving out any index register.
    pub fn location(&self) -> Option<Held> {
        Some(self.inputs[0].plus(self.effect.place()?.offset))
    }

    /// The variable that it accesses.
    pub fn global(&self) -> Option<u64> {
        self.effect.place().filter(|place| place.index.is_none())?;
        self.location()?.address()
    }
}

/// For each effect of some code, its inputs and its result.
pub struct Trace(Vec<[Held; 3]>);

impl Trace {
    pub fn straight(code: &Code) -> Self {
        let mut trace = Self(vec![Default::default(); code.effects.len()]);
        trace.run(code, &code.instructions, &Known::at_entry());
        trace
    }

    /// A data-flow analysis, which runs a block again whenever less is known at its start. It ends
    /// because every loop has a join, at which what is known can only shrink.
    pub fn of_every_path(code: &Code) -> Self {
        let blocks = blocks::of(code);
        if blocks.len() > MAX_BLOCKS {
            return Self::straight(code);
        }
        let mut trace = Self(vec![Default::default(); code.effects.len()]);
        let mut before: Vec<Option<Known>> = vec![None; blocks.len()];
        let mut is_settled = vec![false; blocks.len()];
        // No jump leads to an exception handler, so it starts with nothing known. Blocks that are
        // settled by then are left alone, or it would erase what is known in the code that it
        // rejoins.
        for first in 0..blocks.len() {
            if before[first].is_some() {
                continue;
            }
            before[first] = Some(if first == 0 { Known::at_entry() } else { Known::default() });
            let (mut pending, mut visited) = (BTreeSet::from([first]), Vec::new());
            while let Some(n) = pending.pop_first() {
                let known = before[n].as_ref().expect("a pending block was reached");
                let after = trace.run(code, &code.instructions[blocks[n].range.clone()], known);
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
            visited.into_iter().for_each(|n| is_settled[n] = true);
        }
        trace
    }

    fn run(&mut self, code: &Code, instructions: &[Instruction], known: &Known) -> Known {
        let mut slots = [Held::default(); Slot::COUNT];
        slots[..Slot::GENERAL].copy_from_slice(&known.registers);
        let mut interpreter = Interpreter { code, slots, spills: known.spills.clone() };
        for instruction in instructions {
            for position in instruction.effects.clone() {
                self.0[position] = interpreter.execute(position);
            }
            if matches!(instruction.flow, Flow::Call(_) | Flow::IndirectCall) {
                interpreter.return_from_call();
            }
        }
        let registers = *interpreter.slots.first_chunk().expect("the general ones come first");
        Known { registers, spills: interpreter.spills }
    }

    pub fn steps<'a>(&'a self, code: &'a Code) -> impl Iterator<Item = Step> {
        code.instructions.iter().flat_map(|instruction| self.steps_of(code, instruction))
    }

    pub fn steps_of<'a>(&'a self, code: &'a Code, of: &Instruction) -> impl Iterator<Item = Step> {
        of.effects.clone().map(move |position| self.step(code, of.address, position))
    }

    fn step(&self, code: &Code, address: u64, position: usize) -> Step {
        let [first, second, result] = self.0[position];
        Step { address, effect: code.effects[position], inputs: [first, second], result }
    }

    /// The step that `held` derives from.
    pub fn maker(&self, code: &Code, held: Held) -> Option<Step> {
        let Origin::Made(position) = held.origin else { return None };
        let position = position as usize;
        let owner = code.instructions.partition_point(|it| it.effects.end <= position);
        Some(self.step(code, code.instructions[owner].address, position))
    }

    /// The load whose result is exactly `held`, with nothing added.
    pub fn load_of(&self, code: &Code, held: Held) -> Option<Step> {
        self.maker(code, held)
            .filter(|it| matches!(it.effect, Effect::Load(..)) && it.result == held)
    }

    /// How a probe at the function's entry would read `held`.
    pub fn value(&self, code: &Code, mut held: Held) -> Option<Value> {
        let mut loads = Vec::new();
        let mut value = loop {
            match held.origin {
                Origin::Zero => break Value::constant(held.offset),
                Origin::File => break Value::address(held.offset as u64),
                Origin::Entry(slot) if held.offset == 0 => {
                    let n = code.abi.arguments.iter().position(|&it| slot == it.into())?;
                    break argument(n);
                }
                _ if loads.len() == MAX_LOADS => return None,
                _ => {
                    let load = self.load_of(code, held)?;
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

impl Held {
    /// This address as a structure and an offset in it. A global is a structure of its own.
    pub fn split(self) -> (Self, i32) {
        match self.origin {
            Origin::File => (self, 0),
            origin => (Self::of(origin, 0), self.offset as i32),
        }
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
    fn execute(&mut self, position: usize) -> [Held; 3] {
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
        [first, second, result]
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
        (bytes == abi.word_bytes).then_some(())?;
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
