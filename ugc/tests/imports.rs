//! Keeps the top-level modules in layers, by reading which of them each one names in its source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, ItemMod};

/// Each top-level module, and the others that it uses outside its tests.
type Graph = BTreeMap<String, BTreeSet<String>>;

fn graph() -> Graph {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut graph = Graph::new();
    for item in items_in(&src.join("lib.rs")) {
        if let Item::Mod(module) = item {
            let (name, mut used) = (module.ident.to_string(), BTreeSet::new());
            scan_module(module, &src, 1, &mut used);
            used.remove(&name);
            graph.insert(name, used);
        }
    }
    graph
}

fn items_in(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items
}

/// Scans `module`, which is declared in the folder `parent`, `depth` levels below the crate's root.
fn scan_module(module: ItemMod, parent: &Path, depth: usize, used: &mut BTreeSet<String>) {
    if module.attrs.iter().any(|attr| attr.meta.to_token_stream().to_string() == "cfg (test)") {
        return;
    }
    let folder = parent.join(module.ident.to_string());
    let items = match module.content {
        Some((_, items)) => items,
        None if folder.with_extension("rs").exists() => items_in(&folder.with_extension("rs")),
        None => items_in(&folder.join("mod.rs")),
    };
    for item in items {
        match item {
            Item::Mod(inner) => scan_module(inner, &folder, depth + 1, used),
            other => scan_tokens(other.into_token_stream(), depth, used),
        }
    }
}

/// Finds what follows `crate::`, or enough `super::` to reach the root. Scanning tokens, and not
/// the syntax tree, also finds the paths in the arguments of macros.
fn scan_tokens(tokens: TokenStream, depth: usize, used: &mut BTreeSet<String>) {
    let is_word = |token: &TokenTree, word| matches!(token, TokenTree::Ident(name) if name == word);
    let is_mark = |token: &TokenTree, c| matches!(token, TokenTree::Punct(p) if p.as_char() == c);
    // How far below the root the path that is being read has got, if it started with a keyword.
    let mut level = None;
    for token in tokens {
        level = match (&token, level) {
            _ if is_mark(&token, ':') => level,
            _ if is_word(&token, "crate") => Some(0),
            _ if is_word(&token, "super") => Some(level.unwrap_or(depth) - 1),
            (TokenTree::Ident(name), Some(0)) => {
                used.insert(name.to_string());
                None
            }
            (TokenTree::Group(list), Some(0)) => {
                let list: Vec<_> = list.stream().into_iter().collect();
                let paths = list.split(|token| is_mark(token, ','));
                used.extend(paths.filter_map(|path| Some(path.first()?.to_string())));
                None
            }
            (TokenTree::Group(group), _) => {
                scan_tokens(group.stream(), level.unwrap_or(depth), used);
                None
            }
            _ => None,
        };
    }
}

/// Follows imports from the last module of `path`, until one leads back to its first.
fn find_cycle<'a>(graph: &'a Graph, path: &[&'a str]) -> Option<String> {
    graph.get(*path.last()?)?.iter().find_map(|next| {
        let longer = [path, &[next.as_str()]].concat();
        match path.iter().position(|earlier| earlier == next) {
            Some(0) => Some(longer.join(" -> ")),
            Some(_) => None,
            None => find_cycle(graph, &longer),
        }
    })
}

#[test]
fn no_modules_import_each_other() {
    let graph = graph();
    assert_eq!(graph.keys().find_map(|module| find_cycle(&graph, &[module])), None);
}

#[test]
fn each_layer_keeps_to_what_it_may_know() {
    let is_forbidden = |module: &str, used: &str| match (module, used) {
        (_, "cli") | ("arch", "binary") | ("binary", "arch" | "process") => true,
        // Beyond records, only plumbing that knows nothing of targets.
        ("output", _) => {
            !matches!(used, "record" | "text" | "diagnostics" | "invoker" | "patient" | "threads")
        }
        _ => false,
    };
    let graph = graph();
    assert!(graph["output"].contains("record"), "the scan misses imports");
    for (module, all_used) in &graph {
        for used in all_used {
            assert!(!is_forbidden(module, used), "{module} must not import {used}");
        }
    }
}

#[test]
fn the_scan_finds_every_way_to_name_a_module() {
    let source = "
        use crate::{a::{not_a_module, X}, b};
        use super::sibling;
        pub(crate) fn f() { log::warn!(\"crate::quoted {}\", crate::c::g(super::super::d::Y)) }
    ";
    let mut used = BTreeSet::new();
    scan_tokens(source.parse().unwrap(), 2, &mut used);
    assert_eq!(Vec::from_iter(used), ["a", "b", "c", "d"]);
}
