//! Which descendants of the targets run a runtime, by what each has done so far. No I/O.
//!
//! A forked process is a *copy* of its parent, runtime included, until it calls `exec`. Most copies
//! do that at once, and never collect. So a copy counts only once it has exited or has lived for a
//! while. A process that has called `exec` counts as soon as it maps a runtime.

use std::{collections::HashMap, mem, sync::Arc};

/// A copy that has not called `exec` after this long is worth attaching to...
pub const LIKELY_AFTER_NS: u64 = 5_000_000;
/// ...and after this long is a worker, however busy the machine is.
pub const CERTAIN_AFTER_NS: u64 = 500_000_000;

/// What the watcher tells the session. PIDs are those that ugc's system calls take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The processes that were there at the outset are all known.
    Settled,
    /// The process seems to run a runtime, though it may yet call `exec`.
    Likely(u32),
    /// The process is certain to run a runtime. This comes at most once for each process.
    Runs(Child),
    Ended(u32),
    /// Processes may have come and gone unseen.
    Blind {
        cause: String,
        is_under_runtime: bool,
    },
}

/// A process that runs a runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child {
    pub pid: u32,
    pub comm: Arc<str>,
    pub language: &'static str,
    /// From when it could collect. `None` if that was before the trace.
    pub since: Option<u64>,
}

/// What a process runs.
#[derive(Clone, Default)]
pub struct Program {
    pub comm: Arc<str>,
    pub language: Option<&'static str>,
    /// Why one of its files could not be examined.
    pub doubt: Option<Arc<str>>,
    /// When the process was forked, unless it has called `exec` since.
    pub copied_at: Option<u64>,
    pub since: Option<u64>,
}

#[derive(Default)]
struct Member {
    program: Program,
    /// How many threads it has, if the kernel reports all that they do.
    threads: Option<usize>,
    has_ancestor_with_runtime: bool,
    is_announced: bool,
    is_counted: bool,
}

#[derive(Default)]
pub struct Tree {
    members: HashMap<u32, Member>,
    pub notices: Vec<Notice>,
}

impl Member {
    fn is_under_runtime(&self) -> bool {
        self.has_ancestor_with_runtime || self.program.language.is_some()
    }

    fn count(&mut self, pid: u32) -> Option<Notice> {
        let Program { ref comm, language, since, .. } = self.program;
        let child = Child { pid, comm: comm.clone(), language: language?, since };
        (!mem::replace(&mut self.is_counted, true)).then_some(Notice::Runs(child))
    }
}

impl Tree {
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.members.keys().copied()
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.members.contains_key(&pid)
    }

    /// Whether the kernel reports all that the process does.
    pub fn is_reported(&self, pid: u32) -> bool {
        self.members.get(&pid).is_some_and(|member| member.threads.is_some())
    }

    pub fn program(&self, pid: u32) -> Option<&Program> {
        self.members.get(&pid).map(|member| &member.program)
    }

    /// Adds a process whose birth was not reported.
    pub fn add(&mut self, pid: u32, parent: Option<u32>, threads: Option<usize>) {
        let parent = parent.and_then(|parent| self.members.get(&parent));
        let has_ancestor_with_runtime = parent.is_some_and(Member::is_under_runtime);
        self.members
            .insert(pid, Member { threads, has_ancestor_with_runtime, ..Member::default() });
    }

    pub fn on_fork(&mut self, parent: u32, child: u32, time: u64) {
        let inherited = self.program(parent).cloned().unwrap_or_default();
        self.add(child, Some(parent), Some(1));
        self.set_program(child, Program { copied_at: Some(time), since: Some(time), ..inherited });
    }

    pub fn on_thread_start(&mut self, pid: u32) {
        if let Some(Member { threads: Some(threads), .. }) = self.members.get_mut(&pid) {
            *threads += 1;
        }
    }

    pub fn on_thread_exit(&mut self, pid: u32) {
        let Some(member) = self.members.get_mut(&pid) else { return };
        member.threads = member.threads.map(|threads| threads.saturating_sub(1));
        if member.threads == Some(0) {
            self.notices.extend(member.count(pid));
            self.remove(pid);
        }
    }

    /// Stops relying on the kernel's records for the present members, which only `/proc` will
    /// update.
    pub fn distrust_reports(&mut self) {
        self.members.values_mut().for_each(|member| member.threads = None);
    }

    pub fn on_loss(&mut self) {
        self.distrust_reports();
        self.notices.push(Notice::Blind {
            cause: "they started faster than ugc could read the kernel's records".into(),
            is_under_runtime: self.members.values().any(Member::is_under_runtime),
        });
    }

    pub fn set_program(&mut self, pid: u32, program: Program) {
        let Some(member) = self.members.get_mut(&pid) else { return };
        member.program = program;
        if member.program.language.is_some() && member.program.copied_at.is_none() {
            self.notices.push(Notice::Likely(pid));
            self.notices.extend(member.count(pid));
        }
    }

    pub fn remove(&mut self, pid: u32) {
        if let Some(Program { language: None, doubt: Some(doubt), .. }) = self.program(pid) {
            self.note_blindness(pid, doubt.to_string());
        }
        self.notices.extend(self.members.remove(&pid).map(|_| Notice::Ended(pid)));
    }

    pub fn note_blindness(&mut self, pid: u32, cause: String) {
        let is_under_runtime = self.members.get(&pid).is_some_and(Member::is_under_runtime);
        self.notices.push(Notice::Blind { cause, is_under_runtime });
    }

    /// Sends [`Notice::Likely`] for each copy that is [`LIKELY_AFTER_NS`] old, and [`Notice::Runs`]
    /// for each that is `certain_after_ns` old. A copy that the kernel does not report on may have
    /// called `exec` unseen, so it counts only if `/proc` was just read, which `is_fresh` says.
    pub fn count_copies(&mut self, now: u64, certain_after_ns: u64, is_fresh: bool) {
        for (&pid, member) in &mut self.members {
            let Program { copied_at: Some(copied_at), language: Some(_), .. } = member.program
            else {
                continue;
            };
            let age = now.saturating_sub(copied_at);
            if age >= LIKELY_AFTER_NS && !mem::replace(&mut member.is_announced, true) {
                self.notices.push(Notice::Likely(pid));
            }
            if age >= certain_after_ns && (is_fresh || member.threads.is_some()) {
                self.notices.extend(member.count(pid));
            }
        }
    }

    /// When the next copy is to be announced.
    pub fn next_announcement(&self) -> Option<u64> {
        let waiting = self.members.values().filter(|member| !member.is_announced);
        let copied_at = |member: &Member| member.program.language.and(member.program.copied_at);
        waiting.filter_map(copied_at).min().map(|time| time + LIKELY_AFTER_NS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MASTER: u32 = 1;
    const CHILD: u32 = 2;

    fn program(language: Option<&'static str>) -> Program {
        Program { language, ..Program::default() }
    }

    /// A Python that has forked at time 0.
    fn forked() -> Tree {
        let mut tree = Tree::default();
        tree.add(MASTER, None, Some(1));
        tree.set_program(MASTER, program(Some("python")));
        tree.notices.clear();
        tree.on_fork(MASTER, CHILD, 0);
        tree
    }

    fn counted(tree: &Tree) -> Vec<&'static str> {
        let language = |notice: &Notice| match notice {
            Notice::Runs(child) => Some(child.language),
            _ => None,
        };
        tree.notices.iter().filter_map(language).collect()
    }

    #[test]
    fn a_copy_counts_once_when_it_has_lasted_or_exited() {
        let mut lasting = forked();
        assert_eq!(lasting.next_announcement(), Some(LIKELY_AFTER_NS));
        lasting.count_copies(CERTAIN_AFTER_NS - 1, CERTAIN_AFTER_NS, false);
        assert_eq!(lasting.notices, [Notice::Likely(CHILD)]);
        lasting.count_copies(CERTAIN_AFTER_NS, CERTAIN_AFTER_NS, false);
        assert_eq!((counted(&lasting), lasting.next_announcement()), (vec!["python"], None));

        for mut tree in [lasting, forked()] {
            tree.on_thread_exit(CHILD);
            assert_eq!(counted(&tree), ["python"]);
        }
    }

    #[test]
    fn after_an_exec_only_the_new_program_counts() {
        for language in [None, Some("node")] {
            let mut tree = forked();
            tree.set_program(CHILD, program(None));
            tree.set_program(CHILD, program(language));
            tree.on_thread_exit(CHILD);
            assert_eq!(counted(&tree), Vec::from_iter(language));
        }
    }

    #[test]
    fn a_process_ends_with_its_last_thread() {
        let mut tree = forked();
        tree.on_thread_start(CHILD);
        tree.on_thread_exit(CHILD);
        assert!(tree.notices.is_empty());
        tree.on_thread_exit(CHILD);
        assert_eq!(tree.notices.last(), Some(&Notice::Ended(CHILD)));
    }

    #[test]
    fn what_is_unknown_is_admitted_and_not_counted() {
        let is_admitted = |tree: &Tree| {
            matches!(tree.notices[..], [Notice::Blind { is_under_runtime: true, .. }, ..])
        };
        let mut lossy = forked();
        lossy.on_loss();
        lossy.count_copies(CERTAIN_AFTER_NS, CERTAIN_AFTER_NS, false);
        let mut unread = forked();
        unread.set_program(CHILD, Program { doubt: Some("deleted".into()), ..program(None) });
        for mut tree in [lossy, unread] {
            tree.on_thread_exit(CHILD);
            assert!(is_admitted(&tree) && counted(&tree).is_empty());
        }
    }
}
