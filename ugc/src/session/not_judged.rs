//! The runtimes that ugc has met and does not trace, so that a verdict on a host names them.

use std::collections::BTreeSet;

use crate::record::{Gap, GapCause};

/// Bounds the sentence, and the number of records.
const MAX_NAMES: usize = 8;

#[derive(Default)]
pub struct NotJudged {
    /// Each such as `graalvm in shop`. They have no PID, so that workers which come and go are one.
    names: BTreeSet<String>,
    has_more: bool,
}

impl NotJudged {
    /// Returns a gap that names them all, if `name` is news.
    pub fn add(&mut self, name: String) -> Option<Gap> {
        if self.has_more || self.names.contains(&name) {
            return None;
        }
        self.has_more = self.names.len() == MAX_NAMES;
        self.names.extend((!self.has_more).then_some(name));
        let names = self.names.iter().map(String::as_str).chain(self.has_more.then_some("others"));
        let names = Vec::from_iter(names).join(", ");
        let text = format!("{names}, which ugc cannot trace. `ugc --list` says why");
        Some(Gap::new(GapCause::NotJudged, None, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_news_once_and_there_is_a_last() {
        let mut all = NotJudged::default();
        let texts = Vec::from_iter("aabcdefghijk".chars().filter_map(|it| all.add(it.into())));
        assert_eq!(texts.len(), MAX_NAMES + 1);
        assert!(texts[MAX_NAMES].text.starts_with("a, b, c, d, e, f, g, h, others, which"));
    }
}
