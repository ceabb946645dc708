//! Describes global functions in BTF. The verifier then checks each on its own, and only once.

use aya_obj::btf::{BtfKind, FuncLinkage};
use ugc_common::Argument;

/// All types that need a name share this one.
const NAMES: &[u8] = b"\0f\0";
const NAME: u32 = 1;
/// Types are numbered from 1, as they come.
const INT: u32 = 1;
const BYTE: u32 = 2;

/// The kernel's `Documentation/bpf/btf.rst` has the format.
pub struct Signatures {
    words: Vec<u32>,
    count: u32,
}

impl Signatures {
    pub fn new() -> Self {
        let mut this = Self { words: Vec::new(), count: 0 };
        for bytes in [4, 1] {
            this.add(NAME, BtfKind::Int, 0, &[bytes, 8 * bytes]);
        }
        this
    }

    /// Adds a function that returns a number, and returns the number of its type.
    pub fn function(&mut self, linkage: FuncLinkage, arguments: &[Argument]) -> u32 {
        let mut prototype = vec![INT];
        for &argument in arguments {
            prototype.extend([NAME, self.type_of(argument)]);
        }
        let prototype = self.add(0, BtfKind::FuncProto, arguments.len() as u32, &prototype);
        self.add(NAME, BtfKind::Func, linkage as u32, &[prototype])
    }

    fn type_of(&mut self, argument: Argument) -> u32 {
        let Argument::Pointer(bytes) = argument else { return INT };
        let array = self.add(0, BtfKind::Array, 0, &[0, BYTE, INT, bytes as u32]);
        self.add(0, BtfKind::Ptr, 0, &[array])
    }

    fn add(&mut self, name: u32, kind: BtfKind, length: u32, rest: &[u32]) -> u32 {
        self.words.extend([name, (kind as u32) << 24 | length]);
        self.words.extend(rest);
        self.count += 1;
        self.count
    }

    pub fn to_btf(&self) -> Vec<u8> {
        const MAGIC_AND_VERSION: u32 = 0x01_eb9f;
        const HEADER_BYTES: u32 = 24;
        let types: &[u8] = bytemuck::cast_slice(&self.words);
        let (type_bytes, name_bytes) = (types.len() as u32, NAMES.len() as u32);
        let header = [MAGIC_AND_VERSION, HEADER_BYTES, 0, type_bytes, type_bytes, name_bytes];
        [bytemuck::cast_slice(&header), types, NAMES].concat()
    }
}
