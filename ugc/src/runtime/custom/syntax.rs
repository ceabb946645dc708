//! How a user names a probe, and the value that labels its hits.

use std::{fmt, path::Path, str::FromStr};

use crate::{code::locate::MAX_TEXT_BYTES, probe::Value};

/// The most operands that a USDT probe has.
const MAX_ARGUMENTS: usize = 12;

/// A probe point, and the label that names its spans. Without a label, they take the name of the
/// point.
#[derive(Clone)]
pub struct Labelled(pub Point, pub Option<Label>);

/// `[FILE:]SYMBOL`, `[FILE:]string:TEXT` or `usdt:[FILE:]PROVIDER:NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    pub file: Option<String>,
    pub kind: Kind,
    /// The symbol, the text, or the probe's name.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Symbol,
    /// The one function that uses a string which contains the text.
    UserOfString,
    Usdt {
        provider: String,
    },
}

impl FromStr for Point {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "use [FILE:]SYMBOL, [FILE:]string:TEXT or usdt:[FILE:]PROVIDER:NAME";
        let (file, kind, name) = if let Some(rest) = text.strip_prefix("usdt:") {
            let (before, name) = split_last(rest);
            let (file, provider) = split_last(before.ok_or(FORMS)?);
            (file, Kind::Usdt { provider: provider.to_owned() }, name)
        } else if let Some((file, text)) = split_at_string(text) {
            (file, Kind::UserOfString, text)
        } else {
            let (file, symbol) = split_last(text);
            (file, Kind::Symbol, symbol)
        };
        if file == Some("") || name.is_empty() || kind == (Kind::Usdt { provider: String::new() }) {
            return Err(FORMS);
        }
        if kind == Kind::UserOfString && name.len() > MAX_TEXT_BYTES {
            return Err("TEXT may have at most 1,024 bytes: any part of a string will do");
        }
        Ok(Self { file: file.map(str::to_owned), kind, name: name.to_owned() })
    }
}

/// The file and the text of `[FILE:]string:TEXT`. The text may hold colons, but a second one right
/// after `string` makes that a C++ class.
fn split_at_string(point: &str) -> Option<(Option<&str>, &str)> {
    let (file, text) = match point.strip_prefix("string:") {
        Some(text) => (None, text),
        None => point.split_once(":string:").map(|(file, text)| (Some(file), text))?,
    };
    (!text.starts_with(':')).then_some((file, text))
}

/// Splits at the last colon that is not part of C++'s `::`.
fn split_last(text: &str) -> (Option<&str>, &str) {
    let is_single = |&at: &usize| !text[..at].ends_with(':') && !text[at + 1..].starts_with(':');
    match text.rmatch_indices(':').map(|(at, _)| at).find(is_single) {
        Some(at) => (Some(&text[..at]), &text[at + 1..]),
        None => (None, text),
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (first, third) = match &self.kind {
            Kind::Symbol => (None, None),
            Kind::UserOfString => (None, Some("string")),
            Kind::Usdt { provider } => (Some("usdt"), Some(provider.as_str())),
        };
        let parts = [first, self.file.as_deref(), third, Some(&self.name)];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(":"))
    }
}

impl Point {
    /// A library's version may be left off: `libgc.so` stands for `libgc.so.1.5.1`.
    pub fn may_be_in(&self, path: &Path) -> bool {
        let Some(file) = &self.file else { return true };
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_version = |rest: &str| rest.is_empty() || rest.starts_with(['.', '-']);
        name(path).strip_prefix(&name(file.as_ref())).is_some_and(is_version)
            || Path::new(file).canonicalize().is_ok_and(|file| file == path)
    }
}

/// `argN` or `*argN`, alone or in `str(...)` or `int(...)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub argument: usize,
    is_indirect: bool,
    reading: Reading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reading {
    Word,
    Int,
    Text,
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text: String = text.split_whitespace().collect();
        let inside =
            |function: &str| text.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')');
        let (reading, operand) = (inside("str").map(|operand| (Reading::Text, operand)))
            .or(inside("int").map(|operand| (Reading::Int, operand)))
            .unwrap_or((Reading::Word, &text));
        let (is_indirect, operand) =
            operand.strip_prefix('*').map_or((false, operand), |rest| (true, rest));
        let digits =
            operand.strip_prefix("arg").filter(|digits| digits.bytes().all(|b| b.is_ascii_digit()));
        match digits.and_then(|digits| digits.parse().ok()) {
            Some(argument @ ..MAX_ARGUMENTS) => Ok(Self { argument, is_indirect, reading }),
            _ => Err(
                "use argN, *argN, str(argN), str(*argN), int(argN) or int(*argN), with N from 0 to 11",
            ),
        }
    }
}

impl Label {
    pub fn is_text(self) -> bool {
        self.reading == Reading::Text
    }

    /// The number, or the address of the text, given where a function has its argument.
    pub(super) fn of_argument(self, argument: Value, word_bytes: u8) -> Value {
        self.of_operand(self.as_word(argument, word_bytes), word_bytes)
    }

    /// The same for the operand of a USDT probe, which has a size and a sign of its own.
    pub(super) fn of_operand(self, operand: Value, word_bytes: u8) -> Value {
        let is_word = self.is_indirect || (self.is_text() && operand.size == word_bytes);
        let value = if self.is_indirect { operand.load(0) } else { operand };
        let value = if is_word { self.as_word(value, word_bytes) } else { value };
        if self.reading == Reading::Int && value.size > 4 { value.int() } else { value }
    }

    /// A number of 32 bits keeps its sign when it is widened, and an address has none.
    fn as_word(self, value: Value, word_bytes: u8) -> Value {
        value.sized(word_bytes, word_bytes < 8 && !self.is_text())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        code::arch::{Cpu, X86_64},
        probe::argument,
        testing::seeded,
    };

    #[test]
    fn a_point_is_split_into_file_kind_and_name() {
        let usdt = || Kind::Usdt { provider: "vm".into() };
        for (text, file, kind, name) in [
            ("mark", None, Kind::Symbol, "mark"),
            ("libgc.so:GC_gcollect", Some("libgc.so"), Kind::Symbol, "GC_gcollect"),
            ("/a:b/vm:gc::Heap::sweep", Some("/a:b/vm"), Kind::Symbol, "gc::Heap::sweep"),
            ("usdt:vm:gc__start", None, usdt(), "gc__start"),
            ("usdt:./vm:vm:gc__start", Some("./vm"), usdt(), "gc__start"),
            ("string:GC: pause %d", None, Kind::UserOfString, "GC: pause %d"),
            ("libR.so:string:a:string:b", Some("libR.so"), Kind::UserOfString, "a:string:b"),
            ("string::append", None, Kind::Symbol, "string::append"),
            ("vm:std::string::append", Some("vm"), Kind::Symbol, "std::string::append"),
            ("./string:mark", Some("./string"), Kind::Symbol, "mark"),
        ] {
            let point: Point = text.parse().unwrap();
            assert_eq!((point.file.as_deref(), point.kind, &*point.name), (file, kind, name));
        }
        for text in
            ["", "file:", ":mark", "usdt:name", "usdt:p:", "usdt::n", "string:", ":string:a"]
        {
            assert!(text.parse::<Point>().is_err(), "{text}");
        }
    }

    #[test]
    fn labels_read_what_they_say() {
        for (text, value, is_text) in [
            ("arg0", "rdi:u64", false),
            ("*arg1", "[rsi]:u64", false),
            ("int(*arg1)", "[rsi]:i32", false),
            ("str(arg2)", "rdx:u64", true),
            ("str( *arg6 )", "[[rsp+0x8]]:u64", true),
        ] {
            let label: Label = text.parse().unwrap();
            let read = X86_64.abi().resolve(label.of_argument(argument(label.argument), 8));
            assert_eq!((&*read.to_string(), label.is_text()), (value, is_text));
        }
        assert!(
            ["arg", "arg12", "arg+1", "**arg0", "str(arg0", "rdi"]
                .iter()
                .all(|text| text.parse::<Label>().is_err())
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_as_a_point_prints_as_it_was_typed(text in r"(usdt:)?([a:/é]|string:){0,10}") {
            prop_assert!(text.parse::<Point>().map_or(true, |point| point.to_string() == text));
        }

        #[test]
        fn no_label_names_an_argument_out_of_range(text in r"(str\(|int\()?\*{0,2}(arg)?[-+0-9é]{0,22}\)?") {
            prop_assert!(text.parse::<Label>().map_or(true, |label| label.argument < MAX_ARGUMENTS));
        }
    }
}
