//! A map with an item for each runtime in each process, in the order of PID and language.

use std::{collections::BTreeMap, sync::Arc};

use crate::record::Record;

/// It has two levels, so that a look-up borrows the language. Few processes have two runtimes.
pub struct ByRuntime<T>(BTreeMap<u32, Vec<(Arc<str>, T)>>);

impl<T> Default for ByRuntime<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> ByRuntime<T> {
    pub fn get_or_insert_with(
        &mut self,
        pid: u32,
        language: &Arc<str>,
        new: impl FnOnce() -> T,
    ) -> &mut T {
        let runtimes = self.0.entry(pid).or_insert_with(|| Vec::with_capacity(1));
        let found = runtimes.binary_search_by(|(other, _)| other.cmp(language));
        let position = found.unwrap_or_else(|position| {
            runtimes.insert(position, (language.clone(), new()));
            position
        });
        &mut runtimes[position].1
    }

    /// Returns the item that it replaces.
    pub fn insert(&mut self, pid: u32, language: &Arc<str>, item: T) -> Option<T> {
        let earlier = self.remove(pid, language);
        self.get_or_insert_with(pid, language, || item);
        earlier
    }

    pub fn remove(&mut self, pid: u32, language: &str) -> Option<T> {
        let runtimes = self.0.get_mut(&pid)?;
        let position = runtimes.iter().position(|(other, _)| **other == *language)?;
        Some(runtimes.remove(position).1)
    }

    pub fn remove_process(&mut self, pid: u32) -> impl Iterator<Item = T> + use<T> {
        self.0.remove(&pid).into_iter().flatten().map(|(_, item)| item)
    }

    /// The item of the runtime that `record` is about. A record that names only a process, such as
    /// `memory`, is about each runtime in it.
    pub fn concerned_by(&mut self, record: &Record) -> impl Iterator<Item = &mut T> {
        let language = record.language();
        let runtimes = record.pid().and_then(|pid| self.0.get_mut(&pid)).into_iter().flatten();
        runtimes
            .filter(move |(other, _)| language.is_none_or(|language| language == other))
            .map(|(_, item)| item)
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&mut T) -> bool) {
        self.0.retain(|_, runtimes| {
            runtimes.retain_mut(|(_, item)| keeps(item));
            !runtimes.is_empty()
        });
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.values().flatten().map(|(_, item)| item)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().flatten().map(|(_, item)| item)
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_values().flatten().map(|(_, item)| item)
    }
}
