//! Finds the files that a command line names, as its process would.

use std::{
    fs::Metadata,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::folder::resolve;
use crate::{
    process::{Capabilities, Capability, Process, Root},
    sys::diagnostics,
};

pub struct Files {
    root: Option<Root>,
    /// The process's working folder.
    pub folder: PathBuf,
    /// The folder in which a shell started it, which a daemon may have left.
    first_folder: Option<PathBuf>,
}

impl Files {
    pub fn of(process: &Process) -> Self {
        Self {
            root: process.root().ok(),
            folder: process.working_folder().unwrap_or_default(),
            first_folder: process.variable("PWD").map(PathBuf::from),
        }
    }

    #[cfg(test)]
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder, first_folder: None, ..Self::of(&Process::open(std::process::id()).unwrap()) }
    }

    /// The whole path of `word`, if that is a regular file once `suffix` is appended.
    pub fn find(&self, word: &str, suffix: &str) -> Option<PathBuf> {
        self.paths_of(word).find(|path| {
            let mut file = path.clone().into_os_string();
            file.push(suffix);
            self.metadata(file.as_ref()).is_some_and(|file| file.is_file())
        })
    }

    pub fn find_folder(&self, word: &str) -> Option<PathBuf> {
        self.paths_of(word).find(|path| self.metadata(path).is_some_and(|folder| folder.is_dir()))
    }

    fn paths_of(&self, word: &str) -> impl Iterator<Item = PathBuf> {
        [&self.folder]
            .into_iter()
            .chain(&self.first_folder)
            .map(move |folder| resolve(folder, word))
    }

    fn metadata(&self, path: &Path) -> Option<Metadata> {
        let found = self.root.as_ref()?.metadata(path);
        if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            // The path stays out of the message, because it may be no path but a secret.
            diagnostics::warn_once(format!(
                "no permission to look for a process's script, so its service may be named after \
                 its interpreter: {}",
                Capabilities::own().remedy(&[Capability::DAC_READ_SEARCH])
            ));
        }
        found.ok()
    }
}
