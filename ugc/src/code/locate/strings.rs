//! Reads a runtime's own strings, such as its version and the names of its GC reasons, from the
//! build at hand.

use anyhow::{Context, Result, ensure};

use super::{Found, evaluate, referenced_addresses, scan};
use crate::{
    binary::{Binary, Symbol},
    code::arch::Statement,
};

/// More values than any enum of reasons has.
const MAX_NAMES: u64 = 128;

/// The constant string that the function called `getter` returns.
pub fn returned_by(binary: &Binary, getter: &str) -> Option<String> {
    binary.literal_at(evaluate(binary, binary.symbol(getter).ok()?.address, 0)?)
}

/// What precedes `text` in the first constant string that contains it.
pub fn text_before(binary: &Binary, text: &str) -> Option<String> {
    let start = scan::strings_containing(binary, text).ok()?.into_iter().next()?;
    String::from_utf8(binary.read(start.start, start.end - start.start - 1)?).ok()
}

/// The digits and dots that follow `text` in the file's data. A version is often not constant, so
/// that a tool can change it in a finished file.
pub fn version_after(binary: &Binary, text: &str) -> Option<String> {
    const MAX_BYTES: u64 = 32;
    let sections = binary.constants().chain(binary.section(".data"));
    let places = scan::places_in(binary, sections, text.as_bytes()).ok()?;
    places.into_iter().find_map(|place| {
        let after = binary.read_up_to(place.wrapping_add(text.len() as u64), MAX_BYTES)?;
        let version =
            after.into_iter().map(char::from).take_while(|c| matches!(c, '0'..='9' | '.'));
        Some(String::from_iter(version)).filter(|version| !version.is_empty())
    })
}

/// The names of an enum's values.
#[derive(Clone, Default)]
pub struct EnumNames(pub Vec<Option<String>>);

impl EnumNames {
    /// Gets the names by evaluating `function`, which maps a value to its name. As a check that
    /// this worked, one of the names must be `well_known`.
    pub fn read(binary: &Binary, function: &Symbol, well_known: &str) -> Result<Self> {
        let name = |value| binary.literal_at(evaluate(binary, function.address, value)?);
        let names = Self((0..MAX_NAMES).map(name).collect());
        ensure!(
            names.has(well_known),
            "cannot read the names that {} returns",
            function.readable_name()
        );
        Ok(names)
    }

    /// As [`Self::read`], where the compiler has put that function's switch into `caller`, or a
    /// table of the names in its place.
    pub fn inlined_in(binary: &Binary, caller: &Found, well_known: &str) -> Result<Self> {
        let code = caller.decode()?;
        let name_in = |&case: &u64| match code.statements_from(case).next()? {
            Statement::Address { of } => binary.literal_at(of),
            _ => None,
        };
        let switches = code.switches().into_iter();
        let by_cases = switches.map(|switch| Self(switch.cases.iter().map(name_in).collect()));
        let by_table = referenced_addresses(binary, &caller.code)?.into_iter().map(|table| {
            let name = |n: u64| binary.literal_at(binary.pointer_at(table.wrapping_add(8 * n))?);
            Self((0..MAX_NAMES).map_while(name).map(Some).collect())
        });
        let names = by_cases.chain(by_table).find(|names| names.has(well_known));
        names.with_context(|| format!("{caller} does not have the name {well_known:?}"))
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().flatten().any(|it| it == name)
    }

    pub fn of(&self, value: Option<u64>) -> Option<String> {
        self.0.get(value? as usize)?.clone()
    }
}

/// The first two numbers of a version such as `3.11.2`.
pub fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or(0)))
}
