//! The two passes over a whole file: for a string, and for instructions of some kind.
//!
//! Both read the file piece by piece, so their memory does not grow with it.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::{Function, bounds, cpu, decode};
use crate::{
    binary::{Binary, Section},
    code::arch::{Code, FlagBit, FlagChange, MAX_INSTRUCTION_BYTES, Memory, Pattern, Use},
};

/// These bound the work that a hostile or unusual file can cause.
const MAX_STRINGS: usize = 16;
const MAX_CANDIDATES: usize = 4096;
const MAX_PROOFS: usize = 16;
/// The longest text that can be searched for, and how far into a string it may begin.
pub const MAX_TEXT_BYTES: usize = 1024;

/// Where a pointer to each constant string that contains `text` may point. A linker stores a string
/// as the tail of a longer one if it can, so that is anywhere from the string's start to `text`.
pub fn strings_containing(binary: &Binary, text: &str) -> Result<Vec<Range<u64>>> {
    let is_text = |byte: &&u8| !byte.is_ascii_control() || b"\t\n\r\x1b".contains(byte);
    let up_to = |place: u64| {
        let section = binary.constants().find(|section| section.range().contains(&place))?;
        let from = place.saturating_sub(MAX_TEXT_BYTES as u64).max(section.address);
        let before = binary.read(from, place - from)?;
        Some(place - before.iter().rev().take_while(is_text).count() as u64..place + 1)
    };
    Ok(places_of(binary, text.as_bytes())?.into_iter().filter_map(up_to).collect())
}

/// Where a pointer to the very string `text` may point.
pub fn strings_equal_to(binary: &Binary, text: &str) -> Result<Vec<Range<u64>>> {
    let places = places_of(binary, &[text.as_bytes(), b"\0"].concat())?;
    Ok(places.into_iter().map(|place| place..place + 1).collect())
}

/// Whether a constant string contains `text`. An error counts as yes, because the search fails when
/// too many do.
pub fn has_string(binary: &Binary, text: &str) -> bool {
    !places_of(binary, text.as_bytes()).is_ok_and(|places| places.is_empty())
}

fn places_of(binary: &Binary, needle: &[u8]) -> Result<Vec<u64>> {
    places_in(binary, binary.constants(), needle)
}

pub fn places_in<'a>(
    binary: &Binary,
    sections: impl IntoIterator<Item = &'a Section>,
    needle: &[u8],
) -> Result<Vec<u64>> {
    ensure!(
        (1..=MAX_TEXT_BYTES).contains(&needle.len()),
        "it must have 1 to {MAX_TEXT_BYTES} bytes"
    );
    let (finder, mut places) = (memmem::Finder::new(needle), Vec::new());
    for section in sections {
        binary.read_in_pieces(section, needle.len() - 1, |address, bytes| {
            places.extend(finder.find_iter(bytes).map(|at| address + at as u64));
            ensure!(places.len() <= MAX_STRINGS, "more than {MAX_STRINGS} strings contain it");
            Ok(())
        })?;
    }
    Ok(places)
}

/// The code that is confirmed to do what was searched for.
#[derive(Default)]
pub struct Matches {
    /// Functions, and cold parts of functions, each with the addresses that were found in it.
    pub confirmed: Vec<(Function, Vec<u64>)>,
    /// The first place that may match, and could not be checked.
    unchecked: Option<anyhow::Error>,
}

impl Matches {
    /// The confirmed matches, if they are known to be all.
    pub fn complete(self) -> Result<Vec<(Function, Vec<u64>)>> {
        self.unchecked.map_or(Ok(self.confirmed), Err)
    }
}

/// The code that uses one of `targets` in one of the ways `kinds`, with the addresses that it uses.
pub fn users(binary: &Binary, kinds: &[Use], targets: &[Range<u64>]) -> Result<Matches> {
    if targets.is_empty() {
        return Ok(Matches::default());
    }
    let slots = if kinds.contains(&Use::Load) { got_slots(binary, targets) } else { Vec::new() };
    let direct =
        kinds.iter().flat_map(|&kind| targets.iter().map(move |to| Pattern::Use(kind, to)));
    let patterns = Vec::from_iter(direct.chain(slots.iter().map(|it| Pattern::Use(Use::Load, it))));
    search_code(binary, &patterns, |code| {
        let used = kinds.iter().flat_map(|&kind| code.uses(kind)).map(|(_, to)| to);
        used.filter(|to| targets.iter().any(|target| target.contains(to))).collect()
    })
}

/// The entries of the GOT by which code may reach `variables`.
fn got_slots(binary: &Binary, variables: &[Range<u64>]) -> Vec<Range<u64>> {
    if !cpu(binary).abi().keeps_got_loads {
        return Vec::new();
    }
    let slots = binary.pointers_in(&[".got"], &Vec::from_iter(variables.iter().map(|it| it.start)));
    slots
        .into_iter()
        .filter(|&at| binary.is_in_got(at))
        .map(|at| at..at.saturating_add(1))
        .collect()
}

/// Fails unless `function` really starts where it seems to. Without a symbol or an unwind entry,
/// that takes a search of all the file's code for a call of it. So only the first [`MAX_PROOFS`]
/// results of a search are checked, and `rank` says which this is, counting from 1.
fn prove_start(binary: &Binary, function: &Function, rank: usize) -> Result<()> {
    let start = function.start;
    if binary.function_around(start).is_some() {
        return Ok(());
    }
    ensure!(rank <= MAX_PROOFS, "no unwind table covers it, and ugc checks only {MAX_PROOFS} such");
    ensure!(
        is_called(binary, start)?,
        "no unwind table covers it, and nothing calls the prologue at {start:#x}"
    );
    Ok(())
}

/// Whether any code seems to call `function`. The caller is not decoded, since it may have no known
/// start itself. Bytes look like such a call by chance in one of 10,000 files of 100 MB.
fn is_called(binary: &Binary, function: u64) -> Result<bool> {
    let mut is_called = false;
    for_each_piece(binary, |address, bytes| {
        let calls = || cpu(binary).prefilter(Pattern::Call(function), bytes, address, binary);
        is_called = is_called || !calls().is_empty();
        Ok(())
    })?;
    Ok(is_called)
}

/// The code that raises `flag`.
pub fn raisers(binary: &Binary, flag: FlagBit) -> Result<Matches> {
    search_code(binary, &[Pattern::Raise(flag)], |code| {
        let changes = code.flag_changes(flag).into_iter();
        changes.filter(|(_, change)| *change == FlagChange::Raise).map(|(at, _)| at).collect()
    })
}

fn for_each_piece(binary: &Binary, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    let overlap = MAX_INSTRUCTION_BYTES as usize;
    binary.code().try_for_each(|section| binary.read_in_pieces(section, overlap, &mut visit))
}

/// The search looks at bare bytes, which is fast and may match by chance. So the function around
/// each match is decoded, and `confirm` says what its instructions really do.
fn search_code(
    binary: &Binary,
    patterns: &[Pattern],
    confirm: impl Fn(&Code) -> Vec<u64>,
) -> Result<Matches> {
    let mut places = Vec::new();
    for_each_piece(binary, |address, bytes| {
        places.extend(
            patterns.iter().flat_map(|&it| cpu(binary).prefilter(it, bytes, address, binary)),
        );
        ensure!(places.len() <= MAX_CANDIDATES, "more than {MAX_CANDIDATES} places may match");
        Ok(())
    })?;
    places.sort_unstable();

    let (mut matches, mut checked, mut users) = (Matches::default(), 0..0, 0);
    for place in places {
        if checked.contains(&place) {
            continue;
        }
        let outcome = bounds::around(binary, place).and_then(|function| {
            checked = function.clone();
            let found = confirm(&decode(binary, &function)?);
            if !found.is_empty() {
                users += 1;
                prove_start(binary, &function, users)?;
                matches.confirmed.push((function, found));
            }
            Ok(())
        });
        if let Err(error) = outcome
            .with_context(|| format!("the code at {place:#x} may match, but cannot be checked"))
        {
            matches.unchecked.get_or_insert(error);
        }
    }
    Ok(matches)
}
