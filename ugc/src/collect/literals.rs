//! Strings in a target's file. The kernel program takes no page faults, so it cannot read a literal
//! that the target passes around without ever touching it.
//!
//! The file may be on a mount that has stalled, so each string is read on another thread. Until it
//! has come, the hit that needs it waits, and so do the later hits of the same process.

use std::{
    fs::File,
    num::NonZeroUsize,
    sync::{
        Arc, Mutex, OnceLock,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    task::Poll,
    time::{Duration, Instant},
};

use lru::LruCache;

use crate::{
    binary::Elf,
    sys::threads::{self, lock},
};

/// An ordinary disk answers within this time, and to wait for it keeps the rows of all processes in
/// order. A file that has taken longer is not waited for, until it has answered in time again.
const PROMPT_READ: Duration = Duration::from_millis(20);
const MAX_KNOWN: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Literals {
    /// It is locked while there is a read.
    file: Arc<Mutex<Elf>>,
    known: LruCache<u64, Option<String>>,
    read: Option<Read>,
    is_slow: bool,
}

/// The read of one string, on another thread.
struct Read {
    address: u64,
    /// When that thread got a CPU. The time until then is no fault of the file.
    began: Arc<OnceLock<Instant>>,
    /// The string, and how long the file took.
    answer: Receiver<(Option<String>, Duration)>,
    is_given_up: bool,
}

impl Literals {
    pub fn open(file: File) -> Option<Self> {
        let file = Arc::new(Mutex::new(Elf::open(file).ok()?));
        Some(Self { file, known: LruCache::sparse(MAX_KNOWN), read: None, is_slow: false })
    }

    /// The string at `address`, if the file has one. Each is read only once.
    pub fn at(&mut self, address: u64) -> Poll<Option<String>> {
        self.wait(Duration::ZERO);
        if self.read.is_none() && !self.known.contains(&address) {
            self.read = self.start_read(address);
            while let Some(age) =
                self.age_of_read().filter(|&age| age < PROMPT_READ && !self.is_slow)
            {
                self.wait(PROMPT_READ - age);
            }
        }
        match (self.known.get(&address), &self.read) {
            (None, Some(read)) if !read.is_given_up => Poll::Pending,
            (known, _) => Poll::Ready(known.cloned().flatten()),
        }
    }

    /// For how long the present read has been under way.
    pub fn age_of_read(&self) -> Option<Duration> {
        Some(self.read.as_ref()?.began.get().map_or(Duration::ZERO, Instant::elapsed))
    }

    /// Waits for the present read, and returns whether it is over.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let Some(read) = &self.read else { return true };
        match read.answer.recv_timeout(timeout) {
            Err(RecvTimeoutError::Timeout) => return false,
            Err(RecvTimeoutError::Disconnected) => _ = self.known.put(read.address, None),
            Ok((literal, took)) => {
                self.known.put(read.address, literal);
                self.is_slow = took >= PROMPT_READ;
            }
        }
        self.read = None;
        true
    }

    /// Has the strings that are not yet known left out, until the present read is over.
    pub fn give_up(&mut self) {
        if let Some(read) = &mut self.read {
            read.is_given_up = true;
        }
    }

    fn start_read(&self, address: u64) -> Option<Read> {
        if !lock(&self.file).contains(address) {
            return None;
        }
        let (file, began) = (self.file.clone(), Arc::<OnceLock<_>>::default());
        let (clock, (sender, answer)) = (began.clone(), mpsc::channel());
        let read = move || {
            let began = clock.get_or_init(Instant::now);
            let literal = lock(&file).literal_at(address);
            sender.send((literal, began.elapsed()))
        };
        threads::spawn("ugc-literal", read).ok()?;
        Some(Read { address, began, answer, is_given_up: false })
    }
}
