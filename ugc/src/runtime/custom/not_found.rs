//! Explains why a probe point was not found.

use super::syntax::{Kind, Point};
use crate::binary::Binary;

const MAX_SUGGESTIONS: usize = 5;

/// Says that `point` is in none of `binaries`, and what is there that comes close.
pub fn explain(point: &Point, binaries: &[&Binary]) -> String {
    let (searched, others): (Vec<&Binary>, Vec<&Binary>) =
        binaries.iter().partition(|binary| point.may_be_in(binary.path()));
    if let (Some(file), []) = (&point.file, &searched[..]) {
        let names = others.iter().filter_map(|binary| binary.path().file_name());
        let names = names.map(|name| name.to_string_lossy().into_owned());
        return with_near_matches("mapped file", file, names, "/proc/PID/maps lists them");
    }
    match &point.kind {
        Kind::Symbol => {
            let symbols = searched.iter().flat_map(|binary| binary.symbols());
            let functions = symbols.filter(|symbol| symbol.is_function && symbol.is_entry_point());
            let names = functions.map(|symbol| symbol.readable_name());
            let advice = "if it was stripped, name it by a message that it uses, as string:TEXT";
            with_near_matches("function", &point.name, names, advice)
        }
        Kind::UserOfString => format!(
            "no constant string contains {:?}: give a part of a message as it is in the file, with \
             any %d or %s left in",
            point.name
        ),
        Kind::Usdt { provider } => {
            let notes = searched.iter().flat_map(|binary| binary.usdt_notes());
            let names = notes.map(|note| format!("{}:{}", note.provider, note.name));
            let wanted = format!("{provider}:{}", point.name);
            with_near_matches("USDT probe", &wanted, names, "`readelf -n` lists a file's probes")
        }
    }
}

/// Lists the `candidates` that resemble `wanted`, or gives `advice` if none does.
fn with_near_matches(
    what: &str,
    wanted: &str,
    candidates: impl Iterator<Item = String>,
    advice: &str,
) -> String {
    let likeness = |name: &str| {
        strsim::jaro_winkler(wanted, name) + if name.contains(wanted) { 1.0 } else { 0.0 }
    };
    let mut near: Vec<(f64, String)> =
        candidates.map(|name| (likeness(&name), name)).filter(|(score, _)| *score > 0.8).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    near.dedup();
    let near: Vec<String> = near.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect();
    match &near[..] {
        [] => format!("no {what} {wanted}, and none like it: {advice}"),
        _ => format!("no {what} {wanted}: near matches are {}", near.join(", ")),
    }
}
