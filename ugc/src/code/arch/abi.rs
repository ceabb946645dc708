//! What compilers and the kernel agree on for one CPU.

use crate::code::value::{Base, Register, Value};

#[derive(Debug)]
pub struct Abi {
    /// The size of a pointer.
    pub word_bytes: u8,
    pub instruction_pointer: Register,
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// Where a function leaves its result.
    pub result: Register,
    /// Where a call puts its return address, if not on the stack.
    pub link: Option<Register>,
    /// The first arguments of a C function. The others are on the stack.
    pub arguments: &'static [Register],
    /// Where a compiler may pass those instead, if it sees every caller.
    pub private_arguments: &'static [Register],
    /// The first argument of a Go function, from Go 1.18.
    pub go_argument: Register,
    pub kept_by_calls: &'static [Register],
    /// The registers by the numbers that an unwind table has for them.
    pub by_dwarf_number: &'static [Register],
    /// Whether code that is not position-independent has addresses as plain constants.
    pub has_constant_addresses: bool,
    /// Whether a file reaches even its own globals through the GOT. x86's linkers rewrite that.
    pub keeps_got_loads: bool,

    /// What a uprobe writes over its instruction.
    pub breakpoint: &'static [u8],
}

impl Abi {
    /// Replaces an argument or the return address in `value` by the register or the stack slot that
    /// holds it at a function's entry.
    pub fn resolve(&self, value: Value) -> Value {
        let (register, on_stack) = match value.base {
            Base::Argument(n) => match self.arguments.get(n) {
                Some(&register) => (register, None),
                None => {
                    let word = n - self.arguments.len() + usize::from(self.link.is_none());
                    (self.stack_pointer, Some(word as i32 * i32::from(self.word_bytes)))
                }
            },
            Base::ReturnAddress => self.link.map_or((self.stack_pointer, Some(0)), |it| (it, None)),
            _ => return value,
        };
        let loads = on_stack.into_iter().chain(value.loads).collect();
        Value { base: Base::Register(register), loads, ..value }
    }

    /// A return address, in code that keeps frame pointers. At a call, frame 0 is that of the
    /// function which makes it.
    pub fn return_address(&self, frame: usize) -> Value {
        let frame = (0..frame).fold(Value::from(self.frame_pointer), |inner, _| inner.load(0));
        frame.load(self.word_bytes.into())
    }

    /// The register that an unwind table calls `number`.
    pub fn dwarf_register(&self, number: u16) -> Option<Register> {
        self.by_dwarf_number.get(usize::from(number)).copied()
    }

    /// How far the stack pointer at a function's entry lies below that before the call.
    pub fn bytes_pushed_by_call(&self) -> i64 {
        if self.link.is_some() { 0 } else { self.word_bytes.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::{
        arch::{ARM64, Cpu, I386, X86_64},
        value::argument,
    };

    #[test]
    fn each_cpu_has_its_own_places_for_what_a_function_is_called_with() {
        let places = |cpu: &dyn Cpu| {
            let return_address = Value::of(Base::ReturnAddress);
            [argument(1).load(16), argument(6), argument(9), return_address]
                .map(|value| cpu.abi().resolve(value).to_string().replace(":u64", ""))
                .join(" ")
        };
        assert_eq!(places(&X86_64), "[rsi+0x10] [rsp+0x8] [rsp+0x20] [rsp]");
        assert_eq!(places(&ARM64), "[x1+0x10] x6 [sp+0x8] x30");
        assert_eq!(places(&I386), "[[esp+0x8]+0x10] [esp+0x1c] [esp+0x28] [esp]");
    }
}
