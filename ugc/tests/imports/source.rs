//! Reads the crate's source, without its tests, and finds what each file names.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree};

/// Such as `["std", "fs", "File"]`. That of a module starts with `crate`.
pub type ItemPath = Vec<String>;

#[derive(Default)]
pub struct File {
    /// What each name that it imports stands for.
    imports: BTreeMap<String, ItemPath>,
    /// All paths in it, as they are written.
    pub paths: BTreeSet<ItemPath>,
    /// Its literals, with their quotes.
    pub literals: Vec<String>,
}

/// Each file, by its module's path.
pub struct Source(pub BTreeMap<ItemPath, File>);

impl Source {
    pub fn read() -> Self {
        let mut source = Self(BTreeMap::new());
        source.add(vec!["crate".into()], Path::new("src/lib.rs"), Path::new("src"));
        source
    }

    fn add(&mut self, module: ItemPath, path: &Path, folder: &Path) {
        let mut file = File::default();
        for child in file.scan(&fs::read_to_string(path).unwrap()) {
            let folder = folder.join(&child);
            let single = folder.with_extension("rs");
            let path = if single.exists() { single } else { folder.join("mod.rs") };
            self.add([&module[..], &[child]].concat(), &path, &folder);
        }
        self.0.insert(module, file);
    }

    /// The other files that `module` names something in. A re-export counts as the file behind it.
    pub fn files_used_by(&self, module: &ItemPath) -> BTreeSet<ItemPath> {
        let files = self.0[module].paths.iter().filter_map(|path| self.resolve(module, path));
        files.filter(|file| file != module).collect()
    }

    /// The file that defines `path`, as `module` writes it. `None` if that is in another crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<ItemPath> {
        let Some((first, rest)) = path.split_first() else { return Some(module.to_vec()) };
        let child = [module, &path[..1]].concat();
        match first.as_str() {
            "crate" => self.resolve(&module[..1], rest),
            "self" => self.resolve(module, rest),
            "super" => self.resolve(&module[..module.len() - 1], rest),
            _ if self.0.contains_key(&child)
                && (!rest.is_empty() || !self.imports(module, first)) =>
            {
                self.resolve(&child, rest)
            }
            _ => match self.0[module].imports.get(first) {
                Some(import) if self.is_own(module, import) => {
                    self.resolve(module, &[import, rest].concat())
                }
                Some(_) => None,
                None => Some(module.to_vec()),
            },
        }
    }

    /// Whether `module` imports `name` from another place than its own child of that name.
    fn imports(&self, module: &[String], name: &str) -> bool {
        self.0[module].imports.get(name).is_some_and(|path| path.len() > 2)
    }

    fn is_own(&self, module: &[String], path: &[String]) -> bool {
        matches!(path[0].as_str(), "crate" | "self" | "super")
            || self.0.contains_key(&[module, &path[..1]].concat())
    }
}

impl File {
    /// Returns the modules that `text` declares.
    pub fn scan(&mut self, text: &str) -> Vec<String> {
        let mut children = Vec::new();
        for item in syn::parse_file(text).unwrap().items {
            let tokens = item.to_token_stream();
            match item {
                _ if tokens.to_string().starts_with("# [cfg (test)]") => {}
                Item::Mod(child) if child.content.is_none() => {
                    children.push(child.ident.to_string());
                }
                Item::Use(import) => self.scan_import(&import.tree, &[]),
                _ => self.scan_tokens(tokens),
            }
        }
        children
    }

    fn scan_import(&mut self, tree: &UseTree, prefix: &[String]) {
        let with = |name: &syn::Ident| match name.to_string() {
            name if name == "self" && !prefix.is_empty() => prefix.to_vec(),
            name => [prefix, &[name]].concat(),
        };
        let (name, path) = match tree {
            UseTree::Path(path) => return self.scan_import(&path.tree, &with(&path.ident)),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.scan_import(tree, prefix));
            }
            UseTree::Name(name) => (with(&name.ident).pop(), with(&name.ident)),
            UseTree::Rename(name) => (Some(name.rename.to_string()), with(&name.ident)),
            UseTree::Glob(_) => (None, prefix.to_vec()),
        };
        self.imports.extend(name.map(|name| (name, path.clone())));
        self.paths.insert(path);
    }

    /// Scanning tokens, and not the syntax tree, also finds the paths in the arguments of macros.
    fn scan_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (ItemPath::new(), 0);
        let mut is_attribute = false;
        for token in tokens {
            let is_mark = |mark| matches!(&token, TokenTree::Punct(it) if it.as_char() == mark);
            if is_mark(':') {
                colons += 1;
                continue;
            }
            if colons != 2 {
                path.clear();
            }
            match &token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) if !is_attribute => self.scan_tokens(group.stream()),
                TokenTree::Literal(literal) => self.literals.push(literal.to_string()),
                _ => {}
            }
            if path.len() > 1 {
                self.paths.remove(&path[..path.len() - 1]);
                self.paths.insert(path.clone());
            }
            (colons, is_attribute) = (0, is_mark('#'));
        }
    }
}
