//! A symbol, and what its name tells about it.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    pub is_function: bool,
    /// Whether other source files can name it, so that its compiler did not see all its uses.
    pub is_global: bool,
}

impl<'a> Symbol<'a> {
    /// A function that has no symbol. `name` stands for it in messages.
    pub fn unnamed(name: &'a str, code: &Range<u64>) -> Self {
        Self {
            name,
            address: code.start,
            size: code.end - code.start,
            is_function: true,
            is_global: false,
        }
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// The name without what the compiler appended: `collect` for `collect.constprop.0`.
    pub fn source_name(&self) -> &'a str {
        self.name.split_once('.').map_or(self.name, |(name, _)| name)
    }

    fn suffixes(&self) -> impl Iterator<Item = &'a str> {
        self.name.split('.').skip(1).filter(|part| !part.bytes().all(|b| b.is_ascii_digit()))
    }

    /// Whether it takes the arguments that the source declares, in their order.
    pub fn keeps_arguments(&self) -> bool {
        self.suffixes().all(|suffix| matches!(suffix, "lto_priv" | "llvm" | "__uniq"))
    }

    /// False for a part of a function that is only ever jumped to.
    pub fn is_entry_point(&self) -> bool {
        !self.suffixes().any(|suffix| matches!(suffix, "cold" | "warm"))
    }

    pub fn readable_name(&self) -> String {
        demangle(self.name)
    }
}

/// A C++ name, or the start of one, as its source spells it, without the arguments.
pub fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params();
    let readable = || cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok();
    if name.starts_with("_Z")
        && let Some(readable) = readable()
    {
        return readable;
    }
    name.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_are_told_apart_by_their_suffixes() {
        for (name, keeps_arguments, is_entry_point) in [
            ("collect", true, true),
            ("collect.lto_priv.0", true, true),
            ("collect.llvm.12345", true, true),
            ("collect.constprop.0", false, true),
            ("collect.isra.0", false, true),
            ("collect.part.0", false, true),
            ("collect.cold", false, false),
            ("collect.lto_priv.0.cold", false, false),
        ] {
            let symbol = Symbol { name, address: 0, size: 1, is_function: true, is_global: true };
            assert_eq!(symbol.source_name(), "collect");
            assert_eq!(symbol.keeps_arguments(), keeps_arguments, "{name}");
            assert_eq!(symbol.is_entry_point(), is_entry_point, "{name}");
        }
    }
}
