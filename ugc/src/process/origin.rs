//! How a process was started, and by whom. What cannot be read is empty.

use std::{
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use procfs::process::StatFlags;

use super::{Namespace, Process};

/// No more is read of a command line, an environment or a table of mounts. By default `exec` takes
/// 2 MiB in all.
const MAX_BYTES: u64 = 4 << 20;

impl Process {
    pub fn arguments(&self) -> Vec<String> {
        strings(&self.read_start_of("cmdline").unwrap_or_default())
    }

    /// The environment that the process started with, unless it has overwritten that memory.
    pub fn environment(&self) -> Vec<String> {
        let bytes = self.read_start_of("environ").or_else(|| self.environment_from_memory());
        strings(&bytes.unwrap_or_default())
    }

    /// One value of [`Self::environment`].
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        self.environment().iter().find_map(value)
    }

    /// Only its owner may open `environ`, but CAP_SYS_PTRACE may read the memory behind it.
    fn environment_from_memory(&self) -> Option<Vec<u8>> {
        let (stat, ids) = (self.stat().ok()?, self.ids(&Namespace::of_proc().ok()?).ok()?);
        let length = stat.env_end?.checked_sub(stat.env_start?)?.min(MAX_BYTES);
        let mut bytes = vec![0; length as usize];
        ids.read_memory(stat.env_start?, &mut bytes).ok()?;
        self.holds_its_pid().then_some(bytes)
    }

    fn read_start_of(&self, name: &str) -> Option<Vec<u8>> {
        let (file, mut bytes) = (self.handle().ok()?.dir.open_relative(name).ok()?, Vec::new());
        file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Its working folder, as the process itself would name it.
    pub fn working_folder(&self) -> Option<PathBuf> {
        let dir = &self.handle().ok()?.dir;
        let (folder, root) = (dir.cwd().ok()?, dir.root().ok()?);
        Some(Path::new("/").join(folder.strip_prefix(root).unwrap_or(&folder)))
    }

    /// The name of the file that it runs.
    pub fn executable_name(&self) -> Option<String> {
        let path = self.handle().ok()?.dir.exe().ok()?;
        Some(path.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
    }

    pub fn cgroups(&self) -> Option<String> {
        self.read_text("cgroup").ok()
    }

    /// The text of its `mountinfo`.
    pub fn mounts(&self) -> String {
        String::from_utf8_lossy(&self.read_start_of("mountinfo").unwrap_or_default()).into_owned()
    }

    /// `None` if the parent is outside ugc's PID namespace.
    pub fn ppid(&self) -> Option<u32> {
        Some(self.stat().ok()?.ppid as u32).filter(|&ppid| ppid != 0)
    }

    /// Whether it has not called `exec` since it was forked.
    pub fn is_fork(&self) -> bool {
        self.stat().is_ok_and(|stat| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
    }

    pub fn parent_with_same_program(&self) -> Option<Self> {
        let program = |process: &Self| {
            let file = process.open_path("exe").ok()?.metadata().ok()?;
            Some((file.dev(), file.ino()))
        };
        let (parent, own) = (Self::open(self.ppid()?).ok()?, program(self)?);
        (program(&parent) == Some(own)).then_some(parent)
    }
}

fn strings(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes).split_terminator('\0').map(str::to_owned).collect()
}
