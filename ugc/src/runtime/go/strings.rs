//! Reads a Go program's version, and its other constant strings.

use crate::binary::Binary;

/// The header of `.go.buildinfo`, as `src/debug/buildinfo/buildinfo.go` describes it.
mod build_info {
    pub const FLAGS: usize = 15;
    pub const VERSION_POINTER: u64 = 16;
    pub const BYTES: usize = 32;
    /// From Go 1.18 this flag is set, and a byte of length and the version follow the header.
    pub const IS_INLINE: u8 = 2;
}

/// `stringStruct`, in `src/runtime/string.go`. It starts with the pointer to the bytes.
const STRING_LEN: u64 = 8;
pub const STRING_BYTES: u64 = 16;

pub fn version(binary: &Binary) -> Option<String> {
    const MAX_BYTES: u64 = 160;
    let address = binary.section(".go.buildinfo")?.address;
    let info = binary.read_up_to(address, MAX_BYTES)?;
    let text = if info.get(build_info::FLAGS)? & build_info::IS_INLINE == 0 {
        string_at(binary, binary.pointer_at(address.wrapping_add(build_info::VERSION_POINTER))?)?
    } else {
        let (&length, rest) = info.get(build_info::BYTES..)?.split_first()?;
        str::from_utf8(rest.get(..length.into())?).ok()?.to_owned()
    };
    // GOEXPERIMENT and vendors append their own suffixes to the version.
    let mut parts =
        text.strip_prefix("go")?.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    parts.next().map(str::to_owned)
}

pub fn string_at(binary: &Binary, address: u64) -> Option<String> {
    /// Twice the length of any string that ugc looks for.
    const MAX_BYTES: u64 = 64;
    let length = binary.value_at(address.checked_add(STRING_LEN)?);
    let length = length.filter(|length| (1..=MAX_BYTES).contains(length))?;
    String::from_utf8(binary.read(binary.pointer_at(address)?, length)?).ok()
}
