//! An operand of a USDT probe, in the assembler's AT&T syntax.

use super::register;
use crate::code::{
    arch::Resolve,
    value::{Base, Value},
};

/// `word_bytes` is the size of the program's registers.
pub fn parse(operand: &str, word_bytes: u8, resolve: Resolve) -> Option<Value> {
    if let Some(name) = operand.strip_prefix('%') {
        let (register, shift) = register::named(name, word_bytes)?;
        Some(Value { shift, ..register.into() })
    } else if let Some(immediate) = operand.strip_prefix('$') {
        expression(immediate, resolve)
    } else {
        Some(memory_address(operand, word_bytes, resolve)?.load(0))
    }
}

/// `DISPLACEMENT(BASE,INDEX,SCALE)`, in which any part may be missing.
fn memory_address(text: &str, word_bytes: u8, resolve: Resolve) -> Option<Value> {
    let Some((displacement, registers)) = text.split_once('(') else {
        return expression(text, resolve);
    };
    let mut address = match displacement {
        "" => Value::constant(0),
        _ => expression(displacement, resolve)?,
    };
    let whole_register = |text: &str| {
        let name = text.strip_prefix('%')?;
        register::named(name, word_bytes).map(|(register, _)| register).filter(|r| r.name() == name)
    };

    let parts: Vec<&str> = registers.strip_suffix(')')?.split(',').map(str::trim).collect();
    let (base, index) = match parts[..] {
        [base] => (base, None),
        [base, index] => (base, Some((whole_register(index)?, 1))),
        [base, index, scale @ ("1" | "2" | "4" | "8")] => {
            (base, Some((whole_register(index)?, scale.parse().ok()?)))
        }
        _ => return None,
    };
    address.index = index;
    if base.is_empty() {
        return index.map(|_| address);
    }
    let is_relative = base == "%rip";
    match (whole_register(base)?, address.base, index) {
        // `symbol(%rip)` means the symbol itself. `number(%rip)` is relative to an instruction that
        // the note does not identify, so it cannot be read.
        (_, Base::File, None) if is_relative => {}
        _ if is_relative => return None,
        (register, Base::File, None) => address.index = Some((register, 1)),
        (register, Base::Zero, _) => address.base = Base::Register(register),
        _ => return None,
    }
    Some(address)
}

/// A sum of numbers and at most one symbol, such as `-8` or `16+table`.
fn expression(text: &str, resolve: Resolve) -> Option<Value> {
    let mut sum = Value::constant(0);
    let mut rest = text;
    loop {
        let negative = rest.starts_with('-');
        rest = rest.strip_prefix(['+', '-']).unwrap_or(rest);
        let (term, tail) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
        let amount = if term.starts_with(|c: char| c.is_ascii_digit()) {
            match term.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).ok()?,
                None => term.parse().ok()?,
            }
        } else if negative || term.is_empty() || sum.base == Base::File {
            return None;
        } else {
            sum.base = Base::File;
            resolve(term)?
        };
        let amount = if negative { amount.wrapping_neg() } else { amount };
        sum.displacement = sum.displacement.wrapping_add_unsigned(amount);
        if tail.is_empty() {
            return Some(sum);
        }
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        code::arch::{Cpu, I386, X86_64},
        testing::seeded,
    };

    fn parsed(text: &str) -> Vec<String> {
        parsed_by(&X86_64, text)
    }

    fn parsed_by(cpu: &'static dyn Cpu, text: &str) -> Vec<String> {
        let resolve = |name: &str| (name == "sym").then_some(0x4000);
        cpu.parse_operands(text, &resolve).iter().map(Value::to_string).collect()
    }

    #[test]
    fn operands_keep_their_size_and_sign() {
        for (operand, meaning) in [
            ("8@(%rsp)", "[rsp]:u64"),
            ("-4@112(%rsp)", "[rsp+0x70]:i32"),
            ("8@-88(%rbp)", "[rbp-0x58]:u64"),
            ("8@$0", "0:u64"),
            ("-4@$-1", "0-0x1:i32"),
            ("2@$0x10", "0+0x10:u16"),
            ("1@%dil", "rdi:u8"),
            ("-1@%ah", "rax>>8:i8"),
            ("-4@%r12d", "r12:i32"),
            ("%rdx", "rdx:u64"),
            ("8@(%rax,%rdx,8)", "[rax+rdx*8]:u64"),
            ("8@16(%rax, %rdx)", "[rax+rdx*1+0x10]:u64"),
            ("8@sym(%rip)", "[file+0x4000]:u64"),
            ("-4@8+sym(%rip)", "[file+0x4008]:i32"),
            ("8@sym-8(%rip)", "[file+0x3ff8]:u64"),
            ("4@sym(,%rcx,4)", "[file+rcx*4+0x4000]:u32"),
            ("1@sym(%rdi)", "[file+rdi*1+0x4000]:u8"),
            ("8@$sym", "file+0x4000:u64"),
        ] {
            assert_eq!(parsed(operand), [meaning], "{operand}");
        }
    }

    #[test]
    fn a_program_of_32_bits_has_addresses_in_registers_of_that_size() {
        let parsed = parsed_by(&I386, "-4@8(%esp) %eax 1@%ch 8@(%ebx,%esi,8) 4@(%rax)");
        assert_eq!(
            parsed,
            ["[esp+0x8]:i32", "eax:u32", "ecx>>8:u8", "[ebx+esi*8]:u64", "unreadable"]
        );
    }

    #[test]
    fn an_unreadable_operand_keeps_its_place() {
        for operand in [
            "8@%xmm0",
            "8f@%rax",
            "16@%rax",
            "8@other(%rip)",
            "8@16(%rip)",
            "8@%fs:40",
            "8@(%eax)",
            "8@(%rax,%rdx,3)",
            "8@sym+sym(%rip)",
            "8@()",
            "8@",
        ] {
            assert_eq!(
                parsed(&format!("{operand} 8@%rsi")),
                ["unreadable", "rsi:u64"],
                "{operand}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_parses_without_panic(text in r"[-+@%$(), 0-9a-fimprsxy\PC]{0,40}") {
            prop_assert!(parsed(&text).len() <= text.len());
        }

        #[test]
        fn a_memory_operand_round_trips(
            size in prop::sample::select(vec![-8i8, -4, -2, -1, 1, 2, 4, 8]),
            displacement in any::<i32>(),
            base in "rax|rbx|rsp|rbp|r8|r15",
            index in "rcx|rdx|rsi|r9",
            scale in prop::sample::select(vec![1u8, 2, 4, 8]),
        ) {
            let text = format!("{size}@{displacement}(%{base},%{index},{scale})");
            let expected = Value {
                index: Some((register::named(&index, 8).unwrap().0, scale)),
                displacement: displacement.into(),
                ..Value::of(Base::Register(register::named(&base, 8).unwrap().0))
            };
            let expected = expected.load(0).sized(size.unsigned_abs(), size < 0);
            prop_assert_eq!(<dyn Cpu>::parse_operands(&X86_64, &text, &|_| None), [expected]);
        }
    }
}
