//! Reads a program's files to learn how it must be held: whether it may load a runtime later, and
//! whether it needs ptrace for itself. Reading can block, so it is done on another thread.

use std::{
    fs::File,
    num::NonZeroUsize,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Arc, Mutex},
};

use lru::LruCache;

use crate::{
    binary::Binary,
    process::{Namespace, Process},
    runtime::{self, loading},
    sys::{diagnostics::os_error, threads::lock},
};

/// These mark AddressSanitizer, HWASan and LeakSanitizer. All three include a leak check that stops
/// the program's threads with ptrace, which fails if ugc is already their tracer.
const SANITIZER_SYMBOLS: &[&str] = &["__asan_init", "__hwasan_init", "__lsan_init"];
const MAX_KNOWN: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// It calls `dlopen` and names a runtime's library, or it is the dynamic loader run by name.
    pub is_launcher: bool,
    pub is_sanitized: bool,
    pub calls_dlopen: bool,
    pub calls_ptrace: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Inspection {
    pub traits: Traits,
    /// The addresses from which only the dynamic loader makes system calls. Only the inspection at
    /// an `exec` fills this in, and only if the program is started by a loader.
    pub loader: Option<Range<u64>>,
}

/// A file's device, inode and time of change.
type Version = (u64, u64, i64, i64);

#[derive(Clone)]
pub struct FileInspector {
    known: Arc<Mutex<LruCache<Version, FileTraits>>>,
}

#[derive(Clone, Copy, Default)]
struct FileTraits {
    traits: Traits,
    is_loader: bool,
    has_loader: bool,
    is_c_library: bool,
}

impl FileInspector {
    pub fn new() -> Self {
        Self { known: Arc::new(Mutex::new(LruCache::sparse(MAX_KNOWN))) }
    }

    /// Inspects a process that has just called `exec`, and will begin at `entry`.
    pub fn executable(&self, shown_pid: u32, entry: u64) -> Option<Inspection> {
        let FileTraits { mut traits, is_loader, has_loader, .. } =
            self.file(File::open(format!("/proc/{shown_pid}/exe")).ok()?)?;
        traits.is_launcher |= is_loader;
        let loader = if has_loader { Some(self.loader_at(shown_pid, entry)?) } else { None };
        Some(Inspection { traits, loader })
    }

    fn loader_at(&self, shown_pid: u32, entry: u64) -> Option<Range<u64>> {
        let process = Process::open(shown_pid).ok()?;
        let files = process.mapped_files().ok()?;
        let (mapped, code) =
            files.iter().find_map(|file| Some((file, file.code_around(entry)?)))?;
        // musl's loader is also its C library, so the program's own calls come from it too.
        let is_c_library = self.file(process.open_mapped(mapped).ok()?)?.is_c_library;
        Some(if is_c_library { 0..0 } else { code })
    }

    /// Inspects the libraries of a process. Many can call `dlopen` or `ptrace` and never do, so
    /// those traits count only in the executable.
    pub fn libraries(&self, shown_pid: u32) -> Option<Inspection> {
        let process = Process::open(shown_pid).ok()?;
        let mut traits = Traits::default();
        for mapped in process.mapped_files().ok()? {
            if let Some(file) = process.open_mapped(&mapped).ok().and_then(|file| self.file(file)) {
                traits.is_launcher |= file.traits.is_launcher;
                traits.is_sanitized |= file.traits.is_sanitized;
            }
        }
        Some(Inspection { traits, loader: None })
    }

    fn file(&self, file: File) -> Option<FileTraits> {
        let metadata = file.metadata().ok()?;
        let version = (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        if let Some(&traits) = lock(&self.known).get(&version) {
            return Some(traits);
        }
        // After a read error the traits are unknown, and the next run of the file tries again.
        let traits = match Binary::open(file, Path::new(""), None) {
            Ok(binary) => {
                let traits = read(&binary);
                binary.check_reads().ok()?;
                traits
            }
            Err(error) if os_error(&error).is_some() => return None,
            Err(_) => FileTraits::default(),
        };
        lock(&self.known).put(version, traits);
        Some(traits)
    }
}

fn read(binary: &Binary) -> FileTraits {
    let traits = Traits {
        is_launcher: loading::opened_by(binary, runtime::ALL).is_some(),
        is_sanitized: SANITIZER_SYMBOLS.iter().any(|symbol| binary.defines(symbol)),
        calls_dlopen: binary.calls_dlopen(),
        calls_ptrace: binary.imports("ptrace"),
    };
    let is_loader = !binary.is_program() && binary.defines("__tls_get_addr");
    let is_c_library = binary.defines("__libc_start_main");
    FileTraits { traits, is_loader, has_loader: binary.has_interpreter(), is_c_library }
}

/// Whether the process is past its libraries' constructors. If that cannot be told, the session's
/// look will say why.
pub fn has_started(shown_pid: u32, namespace: &Namespace) -> bool {
    let check = || {
        let process = Process::open(shown_pid)?;
        process.has_run_constructors(process.ids(namespace)?)
    };
    check().unwrap_or(true)
}
