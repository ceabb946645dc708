//! Runs looks on other threads, a few at a time. A look that is stuck does not hold up the queue.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::task::{self, JoinSet};

use super::{Look, Request, inspector::Inspector};
use crate::{process::Process, sys::threads::SLOW};

/// How many looks may run at once. More would take CPUs from the targets.
const MAX_BUSY: usize = 2;
/// A look that has taken this long is probably blocked on a file, and no longer counts as busy.
const BUSY_FOR: Duration = Duration::from_millis(50);
pub const MAX_THREADS: usize = 256;

pub struct LookQueue {
    inspector: Arc<Inspector>,
    waiting: VecDeque<Request>,
    looks: JoinSet<Look>,
    running: HashMap<task::Id, Running>,
}

struct Running {
    process: Arc<Process>,
    since: Instant,
    is_slow: bool,
}

impl LookQueue {
    pub fn new(inspector: Arc<Inspector>) -> Self {
        Self { inspector, waiting: VecDeque::new(), looks: JoinSet::new(), running: HashMap::new() }
    }

    /// Queues a look. One at a process that is held stopped skips the queue.
    pub fn submit(&mut self, request: Request) {
        if request.held.is_some() {
            self.start(request);
        } else {
            self.waiting.push_back(request);
            self.start_waiting();
        }
    }

    /// Makes the waiting look at `pid`, if there is one, start now.
    pub fn hurry(&mut self, pid: u32) {
        let position = self.waiting.iter().position(|request| request.process.pid() == pid);
        if let Some(request) = position.and_then(|position| self.waiting.remove(position)) {
            self.start(request);
        }
    }

    fn start(&mut self, request: Request) {
        let running =
            Running { process: request.process.clone(), since: Instant::now(), is_slow: false };
        let inspector = self.inspector.clone();
        let id = self.looks.spawn_blocking(move || inspector.look(request)).id();
        self.running.insert(id, running);
    }

    fn start_waiting(&mut self) {
        let busy = self.running.values().filter(|look| look.since.elapsed() < BUSY_FOR).count();
        let room =
            MAX_BUSY.saturating_sub(busy).min(MAX_THREADS.saturating_sub(self.running.len()));
        for _ in 0..room {
            let Some(request) = self.waiting.pop_front() else { break };
            self.start(request);
        }
    }

    /// Starts looks in the place of those that are stuck, and reports the ones that stay so.
    pub fn maintain(&mut self) {
        self.start_waiting();
        for look in self.running.values_mut().filter(|look| !look.is_slow) {
            look.is_slow = look.since.elapsed() >= SLOW;
            if look.is_slow {
                log::warn!(
                    "the files of process {} are slow to read: a runtime in them is not traced \
                     until ugc has read them",
                    look.process.pid()
                );
            }
        }
    }

    /// Whether no look is left but those that were reported as slow.
    pub fn have_settled(&self) -> bool {
        let can_start_more = !self.waiting.is_empty() && self.running.len() < MAX_THREADS;
        !can_start_more && self.running.values().all(|look| look.is_slow)
    }

    /// The next look to finish, or `None` if there is none.
    pub async fn next(&mut self) -> Option<Look> {
        let finished = self.looks.join_next_with_id().await?;
        let id = finished.as_ref().map_or_else(task::JoinError::id, |(id, _)| *id);
        let Running { process, .. } = self.running.remove(&id).expect("each look is listed");
        self.start_waiting();
        Some(finished.map_or_else(|_| Look::failed(process), |(_, look)| look))
    }

    pub fn cancel_waiting(&mut self) {
        self.waiting.clear();
    }
}
