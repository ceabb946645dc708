//! The notes that describe a file's USDT probes, one for each site.

use gimli::Reader;
use object::{LittleEndian as LE, read::elf::NoteIterator};

use super::elf::{Elf, Header};

const NT_STAPSDT: u32 = 3;
/// Bounds the memory that a hostile file can cost. A JVM has about 600 notes.
const MAX_NOTES: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub provider: String,
    pub name: String,
    pub address: u64,
    /// A counter that must be raised before the program will reach the site.
    pub semaphore: Option<u64>,
    pub operands: String,
}

pub(super) fn read(elf: &Elf) -> Vec<Note> {
    let base = elf.section(".stapsdt.base").map(|section| section.address);
    let section = elf.section_contents(".note.stapsdt").unwrap_or_default();
    parse(&section, base, elf.machine().word_bytes().into())
}

/// Parses `.note.stapsdt` up to its first malformed note. `base` is the address of `.stapsdt.base`.
pub fn parse(section: &[u8], base: Option<u64>, word_bytes: usize) -> Vec<Note> {
    let Ok(mut notes) = NoteIterator::<Header>::new(LE, 4, section) else { return Vec::new() };
    std::iter::from_fn(|| notes.next().ok()?)
        .filter(|note| note.name() == b"stapsdt" && note.n_type(LE) == NT_STAPSDT)
        .map_while(|note| parse_note(note.desc(), base, word_bytes))
        .take(MAX_NOTES)
        .collect()
}

fn parse_note(bytes: &[u8], base: Option<u64>, word_bytes: usize) -> Option<Note> {
    let (addresses, strings) = bytes.split_at_checked(3 * word_bytes)?;
    let mut addresses = gimli::EndianSlice::new(addresses, gimli::LittleEndian);
    let mut next = || addresses.read_address(word_bytes as u8).ok();
    let (address, base_when_linked, semaphore) = (next()?, next()?, next()?);
    let mut strings = strings.split(|&byte| byte == 0).map(String::from_utf8_lossy);
    // Prelinking moves the sections, and leaves the notes as they were.
    let shift = match base {
        Some(base) if base != 0 && base_when_linked != 0 => base.wrapping_sub(base_when_linked),
        _ => 0,
    };
    Some(Note {
        provider: strings.next()?.into_owned(),
        name: strings.next()?.into_owned(),
        operands: strings.next()?.into_owned(),
        address: address.wrapping_add(shift),
        semaphore: (semaphore != 0).then(|| semaphore.wrapping_add(shift)),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn note(addresses: [u64; 3], strings: &str) -> Vec<u8> {
        let mut body = [bytemuck::bytes_of(&addresses), strings.as_bytes()].concat();
        let header = [8, body.len() as u32, NT_STAPSDT];
        body.resize(body.len().next_multiple_of(4), 0);
        [bytemuck::bytes_of(&header), b"stapsdt\0", &body].concat()
    }

    #[test]
    fn addresses_follow_a_shifted_base_and_ignore_a_missing_or_zero_one() {
        for (base_when_linked, base, shift) in [
            (0x500, Some(0x500), 0),
            (0x500, Some(0x1500), 0x1000),
            (0x500, None, 0),
            (0, Some(0x500), 0),
        ] {
            let notes = parse(&note([0x100, base_when_linked, 0x900], "p\0n\0-4@%eax\0"), base, 8);
            assert_eq!(
                (notes[0].address, notes[0].semaphore),
                (0x100 + shift, Some(0x900 + shift))
            );
        }
    }

    #[test]
    fn a_missing_semaphore_is_not_shifted() {
        assert_eq!(parse(&note([0x100, 0x500, 0], "p\0n\0\0"), Some(0x1500), 8)[0].semaphore, None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_cut_section_yields_a_prefix_of_its_notes(
            names in prop::collection::vec("[a-z_]{1,12}", 1..6),
            cut in any::<prop::sample::Index>(),
        ) {
            let section: Vec<u8> =
                names.iter().flat_map(|name| note([1, 0, 0], &format!("p\0{name}\08@%rax\0"))).collect();
            let all = parse(&section, None, 8);
            prop_assert!(all.iter().map(|note| &note.name).eq(&names));
            prop_assert!(all.starts_with(&parse(&section[..cut.index(section.len())], None, 8)));
        }

        #[test]
        fn a_damaged_section_parses_without_panic(at in 0..48usize, byte in any::<u8>()) {
            let mut section = note([1, 2, 3], "p\0n\0-4@%eax\0");
            section[at] = byte;
            prop_assert!(parse(&section, Some(7), 8).len() <= 1);
        }
    }
}
