//! A code object's table of lines, in its three formats. CPython describes them in
//! `Objects/lnotab_notes.txt` and `InternalDocs/code_objects.md`.

pub struct Table<'a> {
    pub bytes: &'a [u8],
    /// False if only its start was copied.
    pub is_whole: bool,
}

impl Table<'_> {
    /// How far the line of the instruction at byte `position` lies from the code's first line.
    /// `None` if the instruction belongs to no line.
    pub fn lines_from_first(&self, release: (u32, u32), position: i64) -> Option<i64> {
        match release {
            // The frame has not begun.
            _ if position < 0 => (position >= -2).then_some(0),
            (3, ..=9) => self.by_starts(position),
            (3, 10) => self.by_ranges(position),
            _ => self.by_locations(position),
        }
    }

    fn pairs(&self) -> impl Iterator<Item = (i64, i8)> {
        self.bytes.as_chunks().0.iter().map(|&[bytes, lines]| (bytes.into(), lines as i8))
    }

    /// Each pair says how many bytes later a line starts, and how many lines later that is.
    fn by_starts(&self, position: i64) -> Option<i64> {
        let (mut start, mut line) = (0, 0);
        for (bytes, lines) in self.pairs() {
            start += bytes;
            if start > position {
                return Some(line);
            }
            line += i64::from(lines);
        }
        self.is_whole.then_some(line)
    }

    /// Each pair gives the length of a range of bytes, and how far its line is from the last.
    fn by_ranges(&self, position: i64) -> Option<i64> {
        const NO_LINE: i8 = -128;
        let (mut end, mut line) = (0, 0);
        self.pairs().find_map(|(bytes, lines)| {
            end += bytes;
            line += if lines == NO_LINE { 0 } else { lines.into() };
            (end > position).then_some((lines != NO_LINE).then_some(line))
        })?
    }

    /// Only the first byte of an entry has its highest bit set. It also has the entry's form, and
    /// how many units of two bytes it covers.
    fn by_locations(&self, position: i64) -> Option<i64> {
        const NO_LINE: u8 = 15;
        let (mut end, mut line) = (0, 0);
        for entry in self.bytes.chunk_by(|_, next| next & 0x80 == 0) {
            let form = entry[0] >> 3 & 15;
            line += match form {
                10..=12 => i64::from(form - 10),
                13 | 14 => signed_varint(&entry[1..])?,
                _ => 0,
            };
            end += 2 * i64::from((entry[0] & 7) + 1);
            if end > position {
                return (form != NO_LINE).then_some(line);
            }
        }
        None
    }
}

/// Six bits in each byte, lowest first, and the lowest of all is the sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let length = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)? + 1;
    let number = bytes[..length].iter().rfold(0, |high, low| high << 6 | i64::from(low & 0x3f));
    Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) })
}
