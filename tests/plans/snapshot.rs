//! Compares the plans of a runtime's builds with a file in `snapshots`.
//!
//! Debian and conda-forge rebuild their packages. So a snapshot holds nothing that a compiler
//! decides: no address, no count of a function's exits, and not where a probe has been moved to.

use std::collections::{BTreeMap, BTreeSet};

use expect_test::expect_file;
use regex::Regex;
use ugc::{
    binary::Binary,
    probe::{Plan, Site, Wants},
    runtime,
};
use ugc_tests::planning;

pub fn check(language: &str, patterns: &[&str]) {
    check_in("", language, patterns);
}

/// Builds that have the same plan are listed together, in a file in `folder`.
pub fn check_in(folder: &str, language: &str, patterns: &[&str]) {
    let mut groups: Vec<(Vec<String>, String)> = Vec::new();
    for name in patterns.iter().flat_map(|pattern| expand_braces(pattern)) {
        let binary = planning::open(&planning::only_match(&name));
        assert_eq!(planning::runtime_in(&binary).language(), language, "{name}");
        let description = describe_file(&binary);
        match groups.iter_mut().find(|(_, other)| *other == description) {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], description)),
        }
    }
    let sections = groups.iter().map(|(names, plan)| format!("{}\n{plan}", names.join("\n")));
    let snapshot = format!("{}/plans/snapshots/{folder}{language}.txt", env!("CARGO_MANIFEST_DIR"));
    expect_file![snapshot].assert_eq(&Vec::from_iter(sections).join("\n"));
}

fn expand_braces(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (choices, after) = rest.split_once('}').unwrap();
    choices.split(',').flat_map(|it| expand_braces(&format!("{before}{it}{after}"))).collect()
}

/// A line is marked if it holds only for the plain plan, or only for the one with all facts.
fn describe_file(binary: &Binary) -> String {
    let plain = Wants { heap: true, ..Wants::default() };
    let mut marks = BTreeMap::new();
    for (mark, wants) in [("plain", plain), ("all", Wants::EVERYTHING)] {
        let lines = match planning::plan(binary, wants) {
            Ok(plan) => {
                // The exact plan, for comparing two versions of ugc on the same files.
                println!("{}, {mark}:", binary.path().display());
                plan.sites.iter().for_each(|site| println!("  {site}"));
                describe_plan(&plan)
            }
            Err(refusal) => BTreeSet::from([format!("refused: {refusal}")]),
        };
        for line in lines {
            marks.entry(line).and_modify(|mark| *mark = "").or_insert(mark);
        }
    }
    if runtime::tripwire_in(binary).unwrap().is_some() {
        marks.insert("has: a tripwire".to_owned(), "");
    }
    marks.iter().map(|(line, mark)| format!("  {mark:5}  {line}\n")).collect()
}

fn describe_plan(plan: &Plan) -> BTreeSet<String> {
    let notes = &plan.notes;
    let mut lines = BTreeSet::from([
        format!("by: {}", plan.route.name()),
        format!("facts: {}", [&["duration"], &notes.facts[..]].concat().join(", ")),
    ]);
    let parts = [
        ("a version", plan.version.is_some()),
        ("a count of its own", plan.own_count.is_some()),
        ("a walker", plan.walker.is_some()),
        ("a flag for a pause at the attach", plan.pause_flag.is_some()),
        ("its pairing in the main file", plan.serves_main_file),
    ];
    lines.extend(parts.iter().filter(|(_, has)| *has).map(|(part, _)| format!("has: {part}")));
    lines.extend(notes.limits.iter().map(|limit| format!("limit: {limit}")));
    lines.extend(notes.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.extend(plan.sites.iter().map(describe_site));

    let by_compiler = concat!(
        r"\b(an exit of|a call of|a return from) | (at )?0x[0-9a-f]+",
        r"| \[clone [^\]]+\]|\.(constprop|isra|lto_priv|llvm|part)\.\d+",
    );
    let by_compiler = Regex::new(by_compiler).unwrap();
    lines.iter().map(|line| by_compiler.replace_all(line, "").into_owned()).collect()
}

fn describe_site(site: &Site) -> String {
    let mut reads = Vec::from_iter(site.reads.names().into_iter().filter(|it| !it.is_empty()));
    reads.sort_unstable();
    reads.extend(site.reads.sample.then_some("a sample"));
    reads.extend(site.reads.stack.then_some("the stack"));
    let place = format!("probe: {} in {}", site.role_name(), site.name);
    if reads.is_empty() { place } else { format!("{place}, reads {}", reads.join(", ")) }
}
