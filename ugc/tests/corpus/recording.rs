//! The files in `recordings` and `memory`, which have a folder for each case.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::truth::Truth;

pub struct Recording<T = Truth> {
    pub case: String,
    /// As in `caddy/sick-busy`.
    pub name: String,
    pub truth: T,
    /// Its JSON Lines, decompressed.
    pub file: NamedTempFile,
}

impl<T: DeserializeOwned> Recording<T> {
    /// In the order of their names.
    pub fn all(part: &str) -> Vec<Self> {
        let cases = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus").join(part));
        let files = cases.iter().flat_map(|case| entries(case));
        let truths = files.filter(|file| file.extension().is_some_and(|it| it == "json"));
        let all = Vec::from_iter(truths.map(|truth| Self::load(&truth)));
        assert!(!all.is_empty(), "the corpus is empty: run `cargo xtask update corpus`");
        all
    }

    fn load(truth: &Path) -> Self {
        let [case, run] =
            [truth.parent().unwrap(), truth].map(|path| path.file_stem().unwrap().display());
        let compressed = File::open(truth.with_extension("jsonl.gz")).unwrap();
        let mut file = NamedTempFile::new().unwrap();
        io::copy(&mut GzDecoder::new(compressed), &mut file).unwrap();
        let truth = serde_json::from_slice(&fs::read(truth).unwrap()).unwrap();
        Self { case: case.to_string(), name: format!("{case}/{run}"), truth, file }
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}
