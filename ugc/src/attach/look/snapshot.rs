//! A few words of a traced process's memory, which change if it loses a breakpoint or calls `exec`.
//! Reading them costs far less than a look, and the same whatever the process maps.

use crate::process::Ids;

pub struct Snapshot {
    ids: Ids,
    words: Vec<(u64, Option<[u8; 4]>)>,
}

impl Snapshot {
    pub fn take(ids: Ids, addresses: impl IntoIterator<Item = u64>) -> Self {
        let words = addresses.into_iter().map(|address| (address, word_at(ids, address)));
        Self { ids, words: words.collect() }
    }

    /// This may block, as any read of a process's memory may.
    pub fn is_intact(&self) -> bool {
        self.words.iter().all(|&(address, word)| word_at(self.ids, address) == word)
    }
}

fn word_at(ids: Ids, address: u64) -> Option<[u8; 4]> {
    let mut word = [0; 4];
    ids.read_memory(address, &mut word).ok().map(|()| word)
}
