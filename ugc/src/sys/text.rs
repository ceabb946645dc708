//! Escapes text that comes from a target, so that it cannot control a terminal, or add a row or a
//! column to the output.

use std::borrow::Cow;

/// Whether `c` is a control character, or one that reorders or breaks the line that it is in.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each character that [`is_unsafe`] with an escape such as `\n`.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_unsafe) {
        return text.into();
    }
    let escape =
        |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Makes `text` one field of a table whose columns are separated by white space.
pub fn word(text: &str) -> Cow<'_, str> {
    match printable(text) {
        empty if empty.is_empty() => "-".into(),
        spaced if spaced.contains(char::is_whitespace) => {
            spaced.replace(char::is_whitespace, "_").into()
        }
        word => word,
    }
}

/// A thread's name, up to the scheme of any URL in it. A program that takes a URL as its title gives
/// the kernel the first 15 bytes, which may reach into a password.
pub fn without_url(name: &str) -> &str {
    name.split("://").next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_but_text_gets_through() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
        assert_eq!([word("my app\u{a0}2"), word("")], ["my_app_2", "-"]);
    }
}
