//! Reads the pauses in a JVM's GC log.

use regex::{Captures, Regex};

#[derive(Debug)]
pub struct Logged {
    pub title: String,
    pub nanoseconds: f64,
    /// Before and after, cut to a multiple of `unit`.
    pub heap: Option<[u64; 2]>,
    pub unit: u64,
    /// The young generation before and after, which only Java 8 has on a pause's line.
    pub young: Option<[u64; 2]>,
}

const SIZES: &str = r"(?<before>\d+)(?<unit>[KM])->(?<after>\d+)[KM]\(\d+[KM]\)";

pub fn is_unified(log: &str) -> bool {
    log.contains("][info")
}

pub fn pauses(log: &str) -> Vec<Logged> {
    if is_unified(log) { unified_pauses(log) } else { java_8_pauses(log) }
}

fn unified_pauses(log: &str) -> Vec<Logged> {
    let line = regex(&format!(
        r"(?m)\] GC\((?<id>\d+)\) (?:[YyO]: )?(?<title>Pause .*?) (?:{SIZES} )?(?<time>[\d.]+)ms$"
    ));
    let (mut pauses, mut last_id) = (Vec::<Logged>::new(), 0);
    for found in line.captures_iter(log) {
        let (next, id) = (pause(&found["title"], &found, 1e6), found["id"].parse().unwrap());
        // In Java 11, a young collection that fails ends only after the full one that follows.
        match pauses.pop_if(|_| id < last_id && next.title.contains("Young")) {
            Some(full) => {
                let nanoseconds = next.nanoseconds - full.nanoseconds;
                pauses.extend([Logged { nanoseconds, heap: None, ..next }, full]);
            }
            None => pauses.push(next),
        }
        last_id = id;
    }
    pauses
}

/// An operation is a bracket, with one inside it for each generation or phase.
fn java_8_pauses(log: &str) -> Vec<Logged> {
    // A concurrent phase's line may be written into the middle of a pause's.
    let log = regex(r"\[(?:GC concurrent|CMS-concurrent|Times)[^\]]*\]|\n").replace_all(log, "");
    let operation = regex(r"\[((?:Full )?GC(?:[^\[\]]|\[[^\]]*\])*)\]");
    let inner = regex(r"\[[^\]]*\]");
    let outline =
        regex(&format!(r"^(?<title>.*?)(?: +{SIZES}| +\d+K\(\d+K\))?[, ]+(?<time>[\d.]+) secs$"));
    let generation = |names: &str| {
        regex(&format!(r"\[(?:{names})[^:\]]*: {SIZES}(?:, (?<time>[\d.]+) secs)?\]"))
    };
    let (young, old) = (generation("DefNew|ParNew|PSYoungGen"), generation("Tenured|CMS"));

    let pauses = operation.captures_iter(&log).flat_map(|found| {
        let text = &found[1];
        let bare = inner.replace_all(text, "");
        let whole = outline.captures(&bare).unwrap_or_else(|| panic!("not understood: {text}"));
        let title = &whole["title"];
        match (young.captures(text), old.captures(text)) {
            // A young collection that failed, then a full one. Neither has the whole heap's sizes.
            (Some(young), Some(old)) => [(title, young), (&*format!("Full {title}"), old)]
                .map(|(title, part)| Logged { heap: None, ..pause(title, &part, 1e9) })
                .into(),
            (young, _) => {
                vec![Logged { young: young.as_ref().and_then(sizes), ..pause(title, &whole, 1e9) }]
            }
        }
    });
    pauses.collect()
}

fn pause(title: &str, found: &Captures, nanoseconds_per_unit: f64) -> Logged {
    Logged {
        title: title.into(),
        nanoseconds: found["time"].parse::<f64>().unwrap() * nanoseconds_per_unit,
        heap: sizes(found),
        unit: unit(found),
        young: None,
    }
}

fn sizes(found: &Captures) -> Option<[u64; 2]> {
    let size = |name| Some(found.name(name)?.as_str().parse::<u64>().unwrap() * unit(found));
    Some([size("before")?, size("after")?])
}

fn unit(found: &Captures) -> u64 {
    if found.name("unit").is_some_and(|unit| unit.as_str() == "K") { 1 << 10 } else { 1 << 20 }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}
