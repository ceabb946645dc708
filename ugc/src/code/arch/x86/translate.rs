//! Translates x86 instructions into the effects that all CPUs share.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    Mnemonic, OpAccess, OpKind, Register,
};

use super::register;
use crate::code::arch::{
    Abi, Memory,
    instruction::{Effect, Flow, Listing, Operand, Operator, Part, Place, Relation, Slot},
};

/// Decodes up to the first invalid instruction, because every boundary after it would be a guess.
pub fn decode(abi: &Abi, bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    let bits = 8 * u32::from(abi.word_bytes);
    let decoder = Decoder::with_ip(bits, bytes, address, DecoderOptions::NONE);
    decoder.into_iter().take_while(|instruction| !instruction.is_invalid())
}

pub fn all(
    abi: &Abi,
    instructions: impl Iterator<Item = Instruction>,
    memory: &dyn Memory,
) -> Listing {
    let (mut listing, mut info) = (Listing::default(), InstructionInfoFactory::new());
    for instruction in instructions {
        let (start, effects) = (listing.effects.len(), &mut listing.effects);
        let mut translator = Translator { abi, instruction: &instruction, effects };
        let flow =
            translator.own_address(memory).or_else(|| translator.flow()).unwrap_or_else(|| {
                if translator.model().is_none() {
                    translator.effects.truncate(start);
                    translator.approximate(&mut info);
                }
                Flow::Next
            });
        listing.finish(instruction.ip()..instruction.next_ip(), flow);
    }
    listing
}

struct Translator<'a> {
    abi: &'a Abi,
    instruction: &'a Instruction,
    effects: &'a mut Vec<Effect>,
}

impl Translator<'_> {
    /// `None` if control only goes on to the next instruction.
    fn flow(&mut self) -> Option<Flow> {
        let target = self.instruction.near_branch_target();
        let flow = match self.instruction.flow_control() {
            FlowControl::Next | FlowControl::XbeginXabortXend => return None,
            // A system call.
            FlowControl::Call if !self.instruction.is_call_near() => return None,
            FlowControl::Call => Flow::Call(target),
            FlowControl::UnconditionalBranch => Flow::Jump(target),
            FlowControl::ConditionalBranch => Flow::JumpIf(self.relation(), target),
            FlowControl::IndirectCall => Flow::IndirectCall,
            FlowControl::IndirectBranch => Flow::IndirectJump,
            FlowControl::Return => Flow::Return,
            FlowControl::Interrupt | FlowControl::Exception => Flow::Stop,
        };
        if matches!(flow, Flow::IndirectCall | Flow::IndirectJump) {
            let target = self.source(0).unwrap_or(Operand::Unknown);
            self.effects.push(Effect::read(target));
        }
        Some(flow)
    }

    fn relation(&self) -> Option<Relation> {
        Some(match self.instruction.condition_code() {
            ConditionCode::e => Relation::Equal,
            ConditionCode::ne => Relation::NotEqual,
            ConditionCode::a => Relation::Above,
            ConditionCode::ae => Relation::AtLeast,
            ConditionCode::b => Relation::Below,
            ConditionCode::be => Relation::AtMost,
            _ => return None,
        })
    }

    /// Code of 32 bits learns its own address by a call: of the next instruction, or of a function
    /// that only loads its return address.
    fn own_address(&mut self, memory: &dyn Memory) -> Option<Flow> {
        if self.abi.word_bytes != 4 || !self.instruction.is_call_near() {
            return None;
        }
        let (target, own) = (self.instruction.near_branch_target(), self.instruction.next_ip());
        if target == own {
            self.push(Operand::Address(own));
            return Some(Flow::Next);
        }
        // `mov (%esp), REGISTER` and `ret`.
        let [0x8b, mode, 0x24, 0xc3] = memory.bytes_at(target, 4)[..] else { return None };
        let to = part(Register::EAX + u32::from(mode >> 3)).filter(|_| mode & 0xc7 == 4)?;
        self.effects.push(Effect::Set(to, Operand::Address(own)));
        Some(Flow::Next)
    }

    /// `None` if it is not one of the instructions that ugc follows.
    fn model(&mut self) -> Option<()> {
        use Mnemonic::*;
        let it = self.instruction;
        let is_on_itself =
            it.op0_kind() == OpKind::Register && it.op0_register() == it.op1_register();
        match it.mnemonic() {
            Nop | Endbr64 | Endbr32 => Some(()),
            Add | Xadd if it.has_lock_prefix() => {
                self.effects.extend([Effect::AtomicAdd(self.place()), Effect::UNKNOWN_FLAGS]);
                if let Some(added) = part(it.op1_register()) {
                    self.effects.push(Effect::read(added));
                    if it.mnemonic() == Xadd {
                        self.effects.push(Effect::overwrite(added.slot));
                    }
                }
                Some(())
            }
            Mov | Movzx => self.copy(false),
            Movsx | Movsxd => self.copy(true),
            Lea => {
                // Only as many bytes of its registers matter as the result has.
                let (to, mut place) = (part(it.op0_register())?, self.place());
                if let Operand::Register(base) = &mut place.base {
                    base.bytes = to.bytes;
                }
                if let Some((index, _)) = &mut place.index {
                    index.bytes = to.bytes;
                }
                self.effects.push(Effect::Point(to, place));
                Some(())
            }
            Xor if is_on_itself => {
                let zero = Effect::Set(part(it.op0_register())?, Operand::Number(0));
                self.effects.extend([zero, Effect::UNKNOWN_FLAGS]);
                Some(())
            }
            Add => self.compute(Operator::Add),
            Sub if !is_on_itself => self.compute(Operator::Subtract),
            Inc => self.compute_with(Operator::Add, Operand::Number(1)),
            And => self.compute(Operator::And),
            Or => self.compute(Operator::Or),
            Shl => self.compute(Operator::ShiftLeft),
            Shr => self.compute(Operator::ShiftRight),
            Cmp => {
                let both = [self.source(0)?, self.source(1)?];
                self.effects.push(Effect::Compare(both));
                Some(())
            }
            Push => self.source(0).map(|value| self.push(value)),
            Pop => {
                let top = Place::at(self.stack_pointer(), 0, self.abi.word_bytes);
                self.effects.push(Effect::Load(part(it.op0_register())?, top));
                self.move_stack_pointer(Operator::Add);
                Some(())
            }
            Movq | Movsd | Movlpd | Vmovsd | Vmovlpd if it.op_count() == 2 => {
                self.vector_words(&[0])
            }
            Movhpd | Movhps | Vmovhpd if it.op_count() == 2 => self.vector_words(&[1]),
            Movups | Movaps => self.vector_words(&[0, 1]),
            Punpcklqdq => {
                let ([_, to], [from, _]) = (vector(it.op0_register())?, vector(it.op1_register())?);
                self.effects.push(Effect::Set(to.part(8), from.part(8).into()));
                Some(())
            }
            _ => None,
        }
    }

    fn approximate(&mut self, info: &mut InstructionInfoFactory) {
        let (it, info) = (self.instruction, info.info(self.instruction));
        let is_read = |access| matches!(access, OpAccess::Read | OpAccess::ReadWrite);
        let is_written = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead);
        for n in 0..it.op_count() {
            let Ok(constant) = it.try_immediate(n) else { continue };
            self.effects
                .push(Effect::Compare([Operand::Unknown, Operand::Number(constant as i64)]));
        }
        if let Some(n) = it.op_kinds().position(|kind| kind == OpKind::Memory) {
            self.effects.push(match info.op_access(n as u32) {
                OpAccess::Write | OpAccess::ReadWrite | OpAccess::ReadCondWrite => {
                    Effect::Store(self.place(), Operand::Unknown)
                }
                _ => Effect::Load(Slot::SCRATCH.part(8), self.place()),
            });
        }
        if it.is_string_instruction() || it.flow_control() == FlowControl::Call {
            self.effects.push(Effect::Store(Place::at(Operand::Unknown, 0, 0), Operand::Unknown));
        }
        let used = info.used_registers();
        let read = used.iter().filter(|it| is_read(it.access()));
        self.effects.extend(read.filter_map(|it| part(it.register())).map(Effect::read));
        for written in used.iter().filter(|it| is_written(it.access())).map(|it| it.register()) {
            let general = register::position(written).map(Slot);
            let slots = general.into_iter().chain(vector(written).into_iter().flatten());
            self.effects.extend(slots.map(Effect::overwrite));
        }
        self.effects.extend((it.rflags_modified() != 0).then_some(Effect::UNKNOWN_FLAGS));
    }

    fn copy(&mut self, signed: bool) -> Option<()> {
        let it = self.instruction;
        let effect = match (it.op0_kind(), it.op1_kind()) {
            (OpKind::Memory, _) => Effect::Store(self.place(), self.source(1)?),
            (_, OpKind::Memory) => {
                Effect::Load(Part { signed, ..part(it.op0_register())? }, self.place())
            }
            (_, OpKind::Register) => {
                let from = Part { signed, ..part(it.op1_register())? };
                Effect::Set(part(it.op0_register())?, from.into())
            }
            _ => Effect::Set(part(it.op0_register())?, self.source(1)?),
        };
        self.effects.push(effect);
        Some(())
    }

    fn compute(&mut self, operator: Operator) -> Option<()> {
        self.source(1).and_then(|right| self.compute_with(operator, right))
    }

    fn compute_with(&mut self, operator: Operator, right: Operand) -> Option<()> {
        let left @ Operand::Register(to) = self.source(0)? else { return None };
        self.effects.push(Effect::Compute(to, operator, [left, right]));
        if self.instruction.op0_kind() == OpKind::Memory {
            self.effects.push(Effect::Store(self.place(), left));
        }
        self.effects.push(Effect::UNKNOWN_FLAGS);
        Some(())
    }

    /// Copies these words of a vector register: to it, from it, or to another.
    fn vector_words(&mut self, words: &[usize]) -> Option<()> {
        let it = self.instruction;
        let mut place = Place { bytes: 8, ..self.place() };
        for &word in words {
            let word_of = |register: Register| match vector(register) {
                Some(slots) => register.is_xmm().then(|| slots[word].part(8)),
                None => part(register),
            };
            self.effects.push(match (word_of(it.op0_register()), word_of(it.op1_register())) {
                (Some(to), Some(from)) => Effect::Set(to, from.into()),
                (None, Some(from)) if it.op0_kind() == OpKind::Memory => {
                    Effect::Store(place, from.into())
                }
                (Some(to), None) if it.op1_kind() == OpKind::Memory => Effect::Load(to, place),
                _ => return None,
            });
            place = place.next();
        }
        // A copy of only the first word may clear the second.
        let second = vector(it.op0_register()).filter(|_| words == [0]);
        self.effects.extend(second.map(|[_, second]| Effect::overwrite(second)));
        Some(())
    }

    fn push(&mut self, value: Operand) {
        let bytes = self.abi.word_bytes;
        let below = Place::at(self.stack_pointer(), -i64::from(bytes), bytes);
        self.effects.push(Effect::Store(below, value));
        self.move_stack_pointer(Operator::Subtract);
    }

    fn move_stack_pointer(&mut self, operator: Operator) {
        let (pointer, word) = (self.stack_pointer(), Operand::Number(self.abi.word_bytes.into()));
        self.effects.push(Effect::Compute(pointer, operator, [pointer.into(), word]));
    }

    fn stack_pointer(&self) -> Part {
        Slot::from(self.abi.stack_pointer).part(self.abi.word_bytes)
    }

    /// Operand `n`. One in memory is loaded first.
    fn source(&mut self, n: u32) -> Option<Operand> {
        match self.instruction.op_kind(n) {
            OpKind::Register => part(self.instruction.op_register(n)).map(Operand::from),
            OpKind::Memory => {
                let (place, scratch) = (self.place(), Slot::SCRATCH.part(self.place().bytes));
                self.effects.push(Effect::Load(scratch, place));
                Some(scratch.into())
            }
            OpKind::Immediate8to32 | OpKind::Immediate32 if self.is_arithmetic() => {
                Some(Operand::Number((self.instruction.immediate(n) as i32).into()))
            }
            _ => Some(Operand::Number(self.instruction.try_immediate(n).ok()? as i64)),
        }
    }

    fn is_arithmetic(&self) -> bool {
        matches!(self.instruction.mnemonic(), Mnemonic::Add | Mnemonic::Sub)
    }

    fn place(&self) -> Place {
        let it = self.instruction;
        let bytes = it.memory_size().size().min(u8::MAX.into()) as u8;
        if it.is_ip_rel_memory_operand() {
            return Place::at(Operand::Address(it.ip_rel_memory_address()), 0, bytes);
        }
        let base = match it.memory_base() {
            // A thread's own data.
            _ if matches!(it.segment_prefix(), Register::FS | Register::GS) => Operand::Unknown,
            Register::None => Operand::Number(0),
            base => part(base).map_or(Operand::Unknown, Operand::from),
        };
        let shift = it.memory_index_scale().trailing_zeros() as u8;
        let index = part(it.memory_index()).map(|index| (index, shift));
        Place { base, index, offset: (it.memory_displacement32() as i32).into(), bytes }
    }
}

/// `None` for all but a general register, and for the second byte of one, such as `%ah`.
fn part(register: Register) -> Option<Part> {
    let position = register::position(register)?;
    let is_low = !(Register::AH..=Register::BH).contains(&register);
    is_low.then(|| Slot(position).part(register.size() as u8))
}

fn vector(register: Register) -> Option<[Slot; 2]> {
    register.is_vector_register().then(|| Slot::vector(register.number()))
}
