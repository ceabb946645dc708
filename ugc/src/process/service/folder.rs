//! Tells apart programs that share a common name, such as `server.js`, by the folder that each is
//! in.

use std::path::{Component, Path, PathBuf};

/// Names of files and modules, without their extension, that say nothing of the program.
const COMMON_NAMES: &[&str] = &[
    "__main__",
    "app",
    "application",
    "artisan",
    "asgi",
    "bundle",
    "celery",
    "cli",
    "config",
    "console",
    "flask",
    "index",
    "main",
    "manage",
    "next",
    "next-server",
    "npm",
    "puma",
    "rackup",
    "rails",
    "rake",
    "run",
    "server",
    "sidekiq",
    "start",
    "unicorn",
    "worker",
    "wsgi",
    "www",
];

/// Folders that say nothing of what is in them.
const COMMON_FOLDERS: &[&str] = &[
    ".bin",
    ".venv",
    "app",
    "apps",
    "bin",
    "build",
    "conf",
    "config",
    "current",
    "dist",
    "etc",
    "fpm",
    "home",
    "html",
    "lib",
    "libs",
    "local",
    "node_modules",
    "opt",
    "out",
    "php",
    "public",
    "releases",
    "root",
    "share",
    "src",
    "srv",
    "target",
    "tmp",
    "usr",
    "var",
    "venv",
    "www",
];

pub fn is_common(name: &str) -> bool {
    let stem = name.split(['.', ':']).next().unwrap_or_default();
    COMMON_NAMES.contains(&&*stem.to_ascii_lowercase())
}

/// Returns `FOLDER/name`, with the innermost folder of `path` that is neither a common name nor a
/// release number. Returns just `name` if there is none.
pub fn qualified(path: &Path, name: &str) -> String {
    let is_release = |name: &str| !name.contains(char::is_alphabetic);
    let mut folders = path.iter().rev().map(|folder| folder.to_string_lossy());
    match folders.find(|folder| !COMMON_FOLDERS.contains(&&**folder) && !is_release(folder)) {
        Some(folder) => format!("{folder}/{name}"),
        None => name.to_owned(),
    }
}

/// Where `path` leads from the folder `from`, going by the names alone.
pub fn resolve(from: &Path, path: &str) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in from.join(path).components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
    }
    resolved
}
