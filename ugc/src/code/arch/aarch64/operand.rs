//! An operand of a USDT probe: a register, a number, or `[BASE, OFFSET]`.

use super::register::named;
use crate::code::value::Value;

pub fn parse(operand: &str) -> Option<Value> {
    let Some(inside) = operand.strip_prefix('[') else {
        let whole = named(operand).or_else(|| named(&operand.replacen('w', "x", 1)));
        return whole.map(Value::from).or_else(|| number(operand).map(Value::constant));
    };
    let parts = Vec::from_iter(inside.strip_suffix(']')?.split(',').map(str::trim));
    let base = Value::from(named(parts.first()?)?);
    let address = match parts[1..] {
        [] => base,
        [offset] => match named(offset) {
            Some(index) => Value { index: Some((index, 1)), ..base },
            None => Value { displacement: number(offset)?, ..base },
        },
        [index, shift] => {
            let shift = number(shift.strip_prefix("lsl ")?).filter(|it| (0..=3).contains(it))?;
            Value { index: Some((named(index)?, 1 << shift)), ..base }
        }
        _ => return None,
    };
    Some(address.load(0))
}

fn number(text: &str) -> Option<i64> {
    match text.strip_prefix('#').unwrap_or(text) {
        "xzr" | "wzr" => Some(0),
        digits => digits.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        code::arch::{ARM64, Cpu},
        testing::seeded,
    };

    fn parsed(text: &str) -> Vec<String> {
        <dyn Cpu>::parse_operands(&ARM64, text, &|_| None).iter().map(Value::to_string).collect()
    }

    #[test]
    fn operands_keep_their_size_and_sign() {
        for (operand, meaning) in [
            ("-4@x2", "x2:i32"),
            ("4@w27", "x27:u32"),
            ("8@sp", "sp:u64"),
            ("-4@[sp, 120]", "[sp+0x78]:i32"),
            ("1@[x29, #-9]", "[x29-0x9]:u8"),
            ("8@[x1]", "[x1]:u64"),
            ("8@[x1, x2]", "[x1+x2*1]:u64"),
            ("8@[x0, x1, lsl 3]", "[x0+x1*8]:u64"),
            ("4@-1", "0-0x1:u32"),
            ("8@xzr", "0:u64"),
        ] {
            assert_eq!(parsed(operand), [meaning], "{operand}");
        }
    }

    #[test]
    fn an_unreadable_operand_keeps_its_place() {
        for operand in
            ["8f@x5", "8@d0", "8@pc", "8@x31", "8@[x0, w1, sxtw 3]", "4@[x0, #:lo12:n]", "8@[]"]
        {
            assert_eq!(parsed(&format!("{operand} 8@x1")), ["unreadable", "x1:u64"], "{operand}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_parses_without_panic(text in r"[-#@\[\], 0-9lpswx\PC]{0,40}") {
            prop_assert!(parsed(&text).len() <= text.len());
        }
    }
}
