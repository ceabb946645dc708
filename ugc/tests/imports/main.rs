//! Holds the source to the design in docs/architecture.md, by reading what each file names.

mod source;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use source::{File, ItemPath, Source};

/// Each top-level module, and the others that it may use. `cli` may use all.
const LAYERS: &[(&str, &str)] = &[
    ("session", "attach bpf collect history launch output probe process record runtime sys"),
    ("history", "analysis output record replay sys tuning"),
    ("attach", "binary bpf code collect launch probe process record runtime sys"),
    ("launch", "binary code process runtime sys"),
    ("collect", "binary bpf code probe process record runtime sys"),
    ("bpf", "probe process sys"),
    ("runtime", "binary code probe record tuning"),
    ("probe", "binary code record sys"),
    ("code", "binary"),
    ("binary", "sys"),
    ("process", "binary record sys"),
    ("replay", "analysis output record runtime sys"),
    ("output", "analysis record sys tuning"),
    ("analysis", "record sys tuning"),
    ("tuning", "record sys"),
    ("record", "sys"),
    ("sys", ""),
];

static SOURCE: LazyLock<Source> = LazyLock::new(Source::read);

type Graph = BTreeMap<ItemPath, BTreeSet<ItemPath>>;

fn graph() -> Graph {
    SOURCE.0.keys().map(|module| (module.clone(), SOURCE.files_used_by(module))).collect()
}

fn reachable<'a>(graph: &'a Graph, start: &ItemPath) -> BTreeSet<&'a ItemPath> {
    let (mut reached, mut queue) = (BTreeSet::new(), Vec::from_iter(&graph[start]));
    while let Some(next) = queue.pop() {
        if reached.insert(next) {
            queue.extend(&graph[next]);
        }
    }
    reached
}

fn files_in(layer: &str) -> Vec<(&'static ItemPath, &'static File)> {
    let files = SOURCE.0.iter().filter(|(module, _)| module.get(1).is_some_and(|it| it == layer));
    let files = Vec::from_iter(files);
    assert!(!files.is_empty(), "there is no {layer}");
    files
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(BTreeSet::from_iter(faults));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let graph = graph();
    let reach = BTreeMap::from_iter(graph.keys().map(|file| (file, reachable(&graph, file))));
    let circle_of = |file: &ItemPath| {
        let members = reach[file].iter().filter(|other| reach[**other].contains(file));
        Vec::from_iter(members.map(|member| member[1..].join("::"))).join(", ")
    };
    assert_none(graph.keys().map(circle_of).filter(|circle| !circle.is_empty()));
}

#[test]
fn each_layer_keeps_to_what_it_may_know() {
    let mut faults = Vec::new();
    for (file, used) in graph() {
        let Some(layer) = file.get(1).filter(|layer| *layer != "cli") else { continue };
        let (_, allowed) = LAYERS.iter().find(|(name, _)| name == layer).expect(layer);
        let is_allowed =
            |other: &String| other == layer || allowed.split(' ').any(|it| it == other);
        for other in used.iter().filter(|other| !other.get(1).is_some_and(is_allowed)) {
            faults.push(format!("{} uses {}", file.join("::"), other.join("::")));
        }
    }
    assert_none(faults);
}

#[test]
fn analysis_does_no_io() {
    const IO: &str = "std::env std::fs std::io std::net std::os std::process std::thread \
                      std::time::Instant std::time::SystemTime jiff::Timestamp::now \
                      Timestamp::now libc log nix procfs tokio";
    let mut faults = Vec::new();
    for (module, file) in files_in("analysis") {
        let is_io = |path: &&ItemPath| {
            let path = path.join("::") + "::";
            IO.split(' ').any(|prefix| path.starts_with(&format!("{prefix}::")))
        };
        let is_plumbing = |file: &&ItemPath| file[1] == "sys" && file[2..] != ["text"];
        let used = SOURCE.files_used_by(module);
        for path in file.paths.iter().filter(is_io).chain(used.iter().filter(is_plumbing)) {
            faults.push(format!("{} uses {}", module.join("::"), path.join("::")));
        }
    }
    assert_none(faults);
}

#[test]
fn output_and_analysis_name_no_runtime() {
    let mut faults = Vec::new();
    for (module, file) in [files_in("output"), files_in("analysis")].concat() {
        let is_runtime = |word: &&str| ugc::runtime::by_language(word).is_some();
        for literal in &file.literals {
            // `go` is also a word, so alone in its literal it counts, and in a sentence only as `Go`.
            let words = literal.split(|c: char| !c.is_alphanumeric());
            let names =
                words.filter(|word| *word != "go" || literal == "\"go\"").filter(is_runtime);
            faults.extend(names.map(|name| format!("{} names {name}", module.join("::"))));
        }
    }
    assert_none(faults);
}

/// Statistics are made of these, so a format that used one would be computing.
#[test]
fn output_keeps_no_statistics() {
    let is_statistics = |path: &&ItemPath| path[0] == "hdrhistogram";
    let users = |layer| {
        let files = files_in(layer).into_iter();
        let users = files.filter(|(_, file)| file.paths.iter().any(|path| is_statistics(&path)));
        Vec::from_iter(users.map(|(module, _)| module.join("::")))
    };
    assert!(!users("analysis").is_empty());
    assert_none(users("output"));
}

#[test]
fn the_scan_finds_every_way_to_name_a_file() {
    let text = r#"
        use crate::{a::{self, X}, b::Y as Z};
        use super::sibling;
        /// crate::documented::f
        fn f() { log::warn!("crate::quoted {}", crate::c::g(super::super::d::Y)) }
        #[cfg(test)]
        mod tests { use crate::tested; }
    "#;
    let mut file = File::default();
    file.scan(text);
    let paths = Vec::from_iter(file.paths.iter().map(|path| path.join("::")));
    let expected = "crate::a crate::a::X crate::b::Y crate::c::g log::warn super::sibling \
                    super::super::d::Y";
    assert_eq!(paths.join(" "), expected);
    assert_eq!(file.literals, [r#""crate::quoted {}""#]);
}
