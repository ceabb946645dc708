//! UNSIGNED5, the variable-length encoding of the numbers in HotSpot's scopes and tables of lines.
//!
//! A number has up to five bytes, each worth 64 times the one before. A byte below 192 is the last.
//! The walk decodes scopes in the kernel, and the symbolizer decodes tables of lines in userspace.

use crate::probe::stack::{Var, View, Walk};

const MAX_BYTES: u32 = 5;
const BITS_PER_BYTE: u32 = 6;
const FIRST_CONTINUED: u32 = 192;

#[derive(Clone, Copy)]
pub struct Unsigned5 {
    /// From Java 20 each byte is stored one higher, so that none is 0.
    bias: u32,
}

impl Unsigned5 {
    pub fn of(release: u32) -> Self {
        Self { bias: (release >= 20).into() }
    }

    /// Makes `walk` decode the number at offset `at` of `bytes` into `number`, and advance `at`.
    pub fn read_in_walk(self, walk: &mut Walk, bytes: View, at: Var, number: Var) {
        walk.set(number, 0);
        walk.repeat(MAX_BYTES, |walk, n, done| {
            let byte = walk.var(bytes.element(bytes.byte(0), at));
            walk.set(at, at + 1);
            walk.set(number, ((byte - self.bias) << (BITS_PER_BYTE * n)) + number);
            walk.leave_if(byte.below(FIRST_CONTINUED), done);
        });
    }

    /// Decodes the next number of `bytes`, whose lowest bit is its sign.
    pub fn read_signed(self, bytes: &mut impl Iterator<Item = u8>) -> Option<i64> {
        let mut number = 0;
        for n in 0..MAX_BYTES {
            let byte = u32::from(bytes.next()?);
            number += i64::from(byte.checked_sub(self.bias)?) << (BITS_PER_BYTE * n);
            if byte < FIRST_CONTINUED {
                break;
            }
        }
        Some((number >> 1) ^ -(number & 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_java_20_each_byte_is_one_higher() {
        let read =
            |release, bytes: &[u8]| Unsigned5::of(release).read_signed(&mut bytes.iter().copied());
        assert_eq!([read(17, &[3]), read(21, &[4])], [Some(-2); 2]);
        assert_eq!([read(17, &[200, 1]), read(21, &[201, 2])], [Some(132); 2]);
        assert_eq!([read(17, &[200]), read(21, &[0])], [None; 2]);
    }
}
