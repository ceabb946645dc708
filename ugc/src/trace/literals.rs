//! Strings in a target's file. The kernel program takes no page faults, so it cannot read a literal
//! that the target passes around without ever touching it.

use std::{
    fs::File,
    num::NonZeroUsize,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use lru::LruCache;

use crate::{
    binary::Elf,
    threads::{self, lock},
};

/// The file may be on a mount that has stalled. Then the string is left out.
const PATIENCE: Duration = Duration::from_millis(250);
const MAX_KNOWN: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Literals {
    /// A second reference to it exists only while a read is blocked on another thread.
    file: Arc<Mutex<Elf>>,
    known: LruCache<u64, Option<String>>,
}

impl Literals {
    pub fn open(file: File) -> Option<Self> {
        let file = Arc::new(Mutex::new(Elf::open(file).ok()?));
        Some(Self { file, known: LruCache::sparse(MAX_KNOWN) })
    }

    /// Each string is read once, on another thread.
    pub fn at(&mut self, address: u64) -> Option<String> {
        if let Some(known) = self.known.get(&address) {
            return known.clone();
        }
        if Arc::strong_count(&self.file) > 1 || !lock(&self.file).contains(address) {
            return None;
        }
        let (file, (sender, answer)) = (self.file.clone(), mpsc::channel());
        let read = move || {
            let literal = lock(&file).literal_at(address);
            drop(file);
            sender.send(literal)
        };
        threads::spawn("ugc-literal", read).ok()?;
        let literal = answer.recv_timeout(PATIENCE).ok()?;
        self.known.put(address, literal.clone());
        literal
    }
}
