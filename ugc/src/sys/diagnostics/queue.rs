//! Writes to stderr on a thread of its own. stderr may be a pipe that nobody reads, and no thread
//! that logs may wait for that: it could be one that a target is waiting for.

use std::{
    collections::VecDeque,
    io::{self, Write},
    mem,
    sync::{Condvar, Mutex, PoisonError},
    time::Duration,
};

use crate::sys::threads::lock;

/// With this much waiting for the reader, further messages are dropped and counted.
const CAPACITY_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Queue {
    state: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<String>,
    /// The size of the waiting messages, plus that of the one being written.
    bytes: usize,
    dropped: u64,
}

impl Queue {
    pub fn push(&self, message: String) {
        let mut state = lock(&self.state);
        if state.bytes >= CAPACITY_BYTES {
            state.dropped += 1;
        } else {
            state.append(message);
            self.changed.notify_all();
        }
    }

    /// Waits for the next message, and writes it. If that fails, nobody is listening.
    pub fn write_next(&self, stderr: &mut impl Write) -> io::Result<()> {
        let state = self.changed.wait_while(lock(&self.state), |state| state.waiting.is_empty());
        let message = state.unwrap_or_else(PoisonError::into_inner).waiting.pop_front();
        let message = message.unwrap_or_default();
        let written = stderr.write_all(message.as_bytes());

        let mut state = lock(&self.state);
        state.bytes -= message.len();
        if state.dropped > 0 && state.bytes < CAPACITY_BYTES {
            let dropped = mem::take(&mut state.dropped);
            state.append(format!(
                "ugc: warning: {dropped} messages are missing here, because stderr was not read\n"
            ));
        }
        self.changed.notify_all();
        written
    }

    /// Waits until all is written. Returns false if the reader takes nothing for `timeout`.
    pub fn flush(&self, timeout: Duration) -> bool {
        let mut state = lock(&self.state);
        while state.bytes > 0 {
            let before = state.bytes;
            let waited =
                self.changed.wait_timeout_while(state, timeout, |state| state.bytes >= before);
            let (changed, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                return false;
            }
            state = changed;
        }
        true
    }
}

impl Backlog {
    fn append(&mut self, message: String) {
        self.bytes += message.len();
        self.waiting.push_back(message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_counted_where_it_is_missing() {
        let (queue, mut stderr) = (Queue::default(), Vec::new());
        let long = format!("{}\n", "x".repeat(CAPACITY_BYTES));
        [&*long, "a\n", "b\n", "c\n"].into_iter().for_each(|message| queue.push(message.into()));
        assert!(!queue.flush(Duration::ZERO));

        queue.write_next(&mut stderr).unwrap();
        queue.push("d\n".into());
        while !queue.flush(Duration::ZERO) {
            queue.write_next(&mut stderr).unwrap();
        }
        assert_eq!(
            String::from_utf8(stderr).unwrap().strip_prefix(&long),
            Some("ugc: warning: 3 messages are missing here, because stderr was not read\nd\n")
        );
    }
}
