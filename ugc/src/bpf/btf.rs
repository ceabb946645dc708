//! Finds fields in BTF, whose format is in the kernel's `Documentation/bpf/btf.rst`.
//!
//! The crates that read BTF decode each of a kernel's 150,000 types, which takes longer than all the
//! rest of ugc's start. This only steps over them.

use aya_obj::btf::BtfKind;

/// A type has three words (its name, its kind and count, its size) before those of its kind.
const COMMON_WORDS: usize = 3;

pub struct Btf<'a> {
    words: &'a [u32],
    names: &'a [u8],
    /// Where each type starts in `words`. Types are numbered from 1.
    starts: Vec<u32>,
    /// The wanted structures, with their numbers.
    structs: Vec<(&'a str, u32)>,
}

struct Type<'a> {
    name: u32,
    kind: BtfKind,
    /// Whether the members' offsets have the widths of bit fields in their top bytes.
    has_bit_fields: bool,
    size: u32,
    rest: &'a [u32],
}

impl<'a> Btf<'a> {
    /// Returns `None` if `bytes` are not BTF. Of the `wanted` structures, some may be missing.
    pub fn parse(bytes: &'a [u8], wanted: &[&'a str]) -> Option<Self> {
        const MAGIC: u16 = 0xeb9f;
        let [magic, header, types, type_bytes, names, name_bytes]: [u32; 6] =
            bytemuck::pod_read_unaligned(bytes.get(..24)?);
        let body = bytes.get(header as usize..).filter(|_| magic as u16 == MAGIC)?;
        let section = |start: u32, length: u32| body.get(start as usize..)?.get(..length as usize);
        let words = bytemuck::try_cast_slice(section(types, type_bytes)?).ok()?;
        let names = section(names, name_bytes)?;

        let mut btf = Self { words, names, starts: Vec::new(), structs: Vec::new() };
        let mut start = 0;
        // A kind that is newer than this code ends the walk: its length is not known.
        while let Some(next) = words.get(start..).and_then(Type::parse) {
            btf.starts.push(start as u32);
            start += COMMON_WORDS + next.rest.len();
            if next.kind == BtfKind::Struct
                && let Some(name) = wanted.iter().find(|name| btf.is_name(next.name, name))
            {
                btf.structs.push((name, btf.starts.len() as u32));
            }
        }
        Some(btf)
    }

    pub fn size_of(&self, name: &str) -> Option<u32> {
        Some(self.structure(name)?.size)
    }

    /// The offset in bytes of a field such as `task_struct.se.exec_start`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let (outermost, fields) = path.split_once('.')?;
        self.offset_in(&self.structure(outermost)?, fields)
    }

    fn offset_in(&self, outer: &Type, path: &str) -> Option<u32> {
        if !matches!(outer.kind, BtfKind::Struct | BtfKind::Union) {
            return None;
        }
        let (first, rest) =
            path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
        outer.rest.as_chunks().0.iter().find_map(|&[name, number, bits]| {
            let inside = |path| self.offset_in(&self.numbered(number)?, path);
            let inner_offset = match name {
                0 => inside(path)?,
                _ if self.is_name(name, first) => rest.map_or(Some(0), inside)?,
                _ => return None,
            };
            Some(if outer.has_bit_fields { bits & 0xff_ffff } else { bits } / 8 + inner_offset)
        })
    }

    fn structure(&self, name: &str) -> Option<Type<'a>> {
        self.numbered(self.structs.iter().find(|(known, _)| *known == name)?.1)
    }

    fn numbered(&self, number: u32) -> Option<Type<'a>> {
        Type::parse(&self.words[*self.starts.get(number.checked_sub(1)? as usize)? as usize..])
    }

    fn is_name(&self, offset: u32, name: &str) -> bool {
        let text = self.names.get(offset as usize..).unwrap_or_default();
        text.get(name.len()) == Some(&0) && text.starts_with(name.as_bytes())
    }
}

impl<'a> Type<'a> {
    fn parse(words: &'a [u32]) -> Option<Self> {
        use BtfKind::*;

        let (&[name, info, size], rest) = words.split_first_chunk::<COMMON_WORDS>()?;
        let (kind, count) = (BtfKind::try_from(info >> 24 & 0x7f).ok()?, info as usize & 0xff_ffff);
        let length = match kind {
            Int | Var | DeclTag => 1,
            Array => 3,
            Enum | FuncProto => 2 * count,
            Struct | Union | DataSec | Enum64 => 3 * count,
            Ptr | Fwd | Typedef | Volatile | Const | Restrict | Func | Float | TypeTag => 0,
            Unknown => return None,
        };
        Some(Self { name, kind, has_bit_fields: info >> 31 != 0, size, rest: rest.get(..length)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_through_named_and_anonymous_members() {
        const NAMES: &[u8; 20] = b"\0task\0se\0time\0flag\0\0";
        let [task, se, time, flag] = [1, 6, 9, 14];
        let info = |kind: BtfKind, count: u32| (kind as u32) << 24 | count;
        let types = [
            &[0, info(BtfKind::Int, 0), 8, 64][..],
            &[0, info(BtfKind::FuncProto, 2), 1, 0, 1, 0, 1],
            &[0, info(BtfKind::Struct, 1), 16, time, 1, 64],
            &[0, info(BtfKind::Union, 1), 16, se, 3, 0],
            &[task, 1 << 31 | info(BtfKind::Struct, 2), 48, flag, 1, 1 << 24 | 16, 0, 4, 256],
        ]
        .concat();
        let length = 4 * types.len() as u32;
        let names: [u32; 5] = bytemuck::cast(*NAMES);
        let words = [&[0x01_eb9f, 24, 0, length, length, 20][..], &types, &names].concat();
        let bytes: &[u8] = bytemuck::cast_slice(&words);

        let btf = Btf::parse(bytes, &["tas", "task"]).unwrap();
        assert_eq!((btf.size_of("task"), btf.size_of("tas")), (Some(48), None));
        let paths = ["task.flag", "task.se", "task.se.time", "task.time", "task.flag.time"];
        assert_eq!(paths.map(|path| btf.offset(path)), [Some(2), Some(32), Some(40), None, None]);
        assert!(Btf::parse(&bytes[..bytes.len() - 1], &[]).is_none());
    }
}
