//! Counts the descendants that run a runtime and were not traced, or not from their start, and
//! words the warnings: one as soon as there is cause, and one at the end if the count has grown.
//! No I/O. PIDs are those that ugc's system calls take.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    time::Duration,
};

use super::tree::{Child, Notice};

/// The watcher may report a process before the session has attached to it. So each notice is judged
/// only after this delay.
const DELAY_NS: u64 = 250_000_000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counts {
    untraced: u64,
    late: u64,
    longest_delay_ns: u64,
}

#[derive(Default)]
pub struct MissedChildren {
    /// Whether descendants are meant to be traced.
    follow: bool,
    /// The notices that are yet to be judged, each with the time at which it came.
    notices: VecDeque<(u64, Notice)>,
    /// The processes that need no warning that they are untraced. Those that may have been attached
    /// to late have the time of the attach.
    taken: HashMap<u32, Option<u64>>,
    /// Under `-f`, the descendants with a runtime that may yet be traced.
    awaited: HashMap<u32, Child>,
    first_untraced: Option<Child>,
    counts: Counts,
    reported: Option<Counts>,
}

impl MissedChildren {
    pub fn new(follow: bool) -> Self {
        Self { follow, ..Self::default() }
    }

    /// Notes a process that is traced since `attached_at`, or needs no warning from here.
    pub fn take(&mut self, pid: u32, attached_at: Option<u64>) {
        self.taken.insert(pid, attached_at);
    }

    pub fn add(&mut self, notice: Notice, now: u64) {
        self.notices.push_back((now, notice));
    }

    /// The first warning, once there is cause for it. `describe` names a process.
    pub fn review(&mut self, now: u64, describe: impl Fn(&Child) -> String) -> Option<String> {
        self.judge(now);
        if self.reported.is_some() || self.counts == Counts::default() {
            return None;
        }
        self.reported = Some(self.counts);
        Some(self.account(describe))
    }

    /// The last warning, if there is more to tell.
    pub fn finish(&mut self, describe: impl Fn(&Child) -> String) -> Option<String> {
        self.judge(u64::MAX);
        for child in mem::take(&mut self.awaited).into_values() {
            self.count(child);
        }
        match self.reported {
            None => self.review(u64::MAX, describe),
            Some(reported) if reported == self.counts => None,
            Some(_) if self.follow => Some(format!("in all, {}", self.escapes())),
            Some(_) => Some(format!(
                "in all, {} children ran a runtime and were not traced: add -f to trace them",
                self.counts.untraced
            )),
        }
    }

    fn judge(&mut self, now: u64) {
        while let Some((_, notice)) = self.notices.pop_front_if(|(at, _)| *at + DELAY_NS <= now) {
            match notice {
                Notice::Runs(child) if self.follow => drop(self.awaited.insert(child.pid, child)),
                Notice::Runs(child) => self.count(child),
                Notice::Ended(pid) => {
                    if let Some(child) = self.awaited.remove(&pid) {
                        self.count(child);
                    }
                    self.taken.remove(&pid);
                }
                Notice::Settled | Notice::Likely(_) | Notice::Blind { .. } => {}
            }
        }
        let traced = self.awaited.extract_if(|pid, _| self.taken.contains_key(pid));
        for (_, child) in Vec::from_iter(traced) {
            self.count(child);
        }
    }

    fn count(&mut self, child: Child) {
        match (self.taken.get(&child.pid), child.since) {
            (None, _) => {
                self.counts.untraced += 1;
                self.first_untraced.get_or_insert(child);
            }
            (Some(&Some(attached_at)), Some(since)) if attached_at > since => {
                self.counts.late += 1;
                self.counts.longest_delay_ns =
                    self.counts.longest_delay_ns.max(attached_at - since);
            }
            _ => {}
        }
    }

    /// What has been missed so far, and how to see it.
    pub fn account(&self, describe: impl Fn(&Child) -> String) -> String {
        if self.follow {
            return format!(
                "short-lived processes can escape ugc, which attaches to a child only after it has \
                 started: {}. To miss nothing, start the program with `ugc -f -- COMMAND`",
                self.escapes()
            );
        }
        let example = self.first_untraced.as_ref().map(describe).unwrap_or_default();
        match self.counts.untraced {
            1 => {
                format!("1 child runs a runtime and is not traced ({example}): add -f to trace it")
            }
            count => format!(
                "{count} children run a runtime and are not traced (such as {example}): \
                 add -f to trace them"
            ),
        }
    }

    fn escapes(&self) -> String {
        let Counts { untraced, late, longest_delay_ns } = self.counts;
        let were = |count| match count {
            1 => "1 child with a runtime was".to_owned(),
            _ => format!("{count} children with a runtime were"),
        };
        let milliseconds = Duration::from_nanos(longest_delay_ns).as_millis() + 1;
        let missed = (untraced > 0).then(|| format!("{} missed", were(untraced)));
        let late =
            (late > 0).then(|| format!("{} traced up to {milliseconds} ms late", were(late)));
        Vec::from_iter(missed.into_iter().chain(late)).join(", and ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(pid: u32, since: Option<u64>) -> Notice {
        Notice::Runs(Child { pid, comm: "app".into(), language: "php", since })
    }

    fn pid(child: &Child) -> String {
        format!("PID {}", child.pid)
    }

    #[test]
    fn children_are_reported_once_and_again_at_the_end_only_if_there_are_more() {
        for more in [0, 2] {
            let mut missed = MissedChildren::new(false);
            (1..=3).for_each(|pid| missed.add(runs(pid, None), 0));
            assert_eq!(missed.review(DELAY_NS - 1, pid), None);
            missed.take(1, None);
            let first = missed.review(DELAY_NS, pid).unwrap();
            assert!(first.starts_with("2 children run") && first.contains("PID 2"), "{first}");

            (0..more).for_each(|pid| missed.add(runs(10 + pid, None), 0));
            assert_eq!(missed.review(DELAY_NS, pid), None);
            let last = missed.finish(pid);
            assert_eq!(last.map(|last| last.contains("4 children")), (more > 0).then_some(true));
        }
    }

    #[test]
    fn a_reused_pid_is_not_taken_for_the_traced_process() {
        let mut missed = MissedChildren::new(false);
        missed.take(1, None);
        for notice in [runs(1, None), Notice::Ended(1), runs(1, Some(0))] {
            missed.add(notice, 0);
        }
        assert!(missed.finish(pid).unwrap().starts_with("1 child runs"));
    }

    #[test]
    fn under_follow_a_child_is_missed_late_or_older_than_the_trace() {
        let mut missed = MissedChildren::new(true);
        for notice in [runs(1, None), runs(2, Some(0)), runs(3, Some(0)), runs(4, Some(0))] {
            missed.add(notice, 0);
        }
        missed.take(1, Some(9_000_000));
        assert_eq!(missed.review(DELAY_NS, pid), None);
        missed.take(2, Some(6_500_000));
        missed.add(Notice::Ended(3), 0);
        let late = "and 1 child with a runtime was traced up to 7 ms late";
        let first = missed.review(DELAY_NS, pid).unwrap();
        assert!(first.contains(&format!("1 child with a runtime was missed, {late}")), "{first}");
        let last = format!("in all, 2 children with a runtime were missed, {late}");
        assert_eq!(missed.finish(pid), Some(last));
    }
}
