//! The bytes of the file that is being decoded.

/// The code and the constant data of a file, by address.
pub trait Memory {
    /// As many of the `count` bytes from `address` on as the file has.
    fn bytes_at(&self, address: u64, count: u64) -> Vec<u8>;
    /// The word at `address`, as it will be once the file is relocated.
    fn pointer_at(&self, address: u64) -> Option<u64>;
    /// Whether `address` is in the GOT, the table of addresses that the loader fills in.
    fn is_in_got(&self, address: u64) -> bool;
    /// The address from which position-independent code of 32 bits reaches all its data.
    fn got_base(&self) -> Option<u64>;
}

impl dyn Memory + '_ {
    /// The unsigned number of `bytes` at `address`.
    pub(super) fn number_at(&self, address: u64, bytes: u8) -> Option<u64> {
        if bytes == 8 {
            return self.pointer_at(address);
        }
        let read = self.bytes_at(address, bytes.into());
        (read.len() == usize::from(bytes))
            .then(|| read.iter().rfold(0, |high, &low| high << 8 | u64::from(low)))
    }
}
