//! Keeps a thread stopped until two answers are in: the session's verdict on its process, and the
//! inspection of that process's files. If they are late, the thread is resumed without them.

use std::time::Instant;

use nix::{sys::ptrace, unistd::Pid};

use super::{
    DEADLINE, Hold,
    inspect::{self, Inspection},
    member::{HoldState, Member},
    question::{Finding, Question},
};
use crate::{
    launch::{
        Cause, Verdict,
        protocol::{Report, StopId},
    },
    sys::threads,
};

impl Hold {
    fn new_question(&mut self, process: Pid, cause: Cause) -> Question {
        self.last_stop += 1;
        Question {
            process,
            cause,
            held: self.stops.begin(self.last_stop),
            deadline: Instant::now() + DEADLINE,
            verdict: None,
            is_being_inspected: false,
            inspection: None,
        }
    }

    /// Keeps `thread` in its stop until both answers are in.
    pub(super) fn ask(&mut self, process: Pid, thread: Pid, cause: Cause) {
        let Some(member) =
            self.members.get_mut(&process).filter(|member| member.state == HoldState::Held)
        else {
            return self.restart(thread, 0);
        };
        member.was_reported = true;
        self.publish(process);

        let mut question = self.new_question(process, cause);
        let id = question.held.id;
        self.link.send(&Report::Stopped { id, pid: process.as_raw(), cause });
        match cause {
            // A fork has the files of its parent, which have been inspected.
            Cause::Fork => question.inspection = Some(Inspection::default()),
            _ => question.is_being_inspected = self.inspect(process, cause, id).is_some(),
        }
        self.questions.insert(thread, question);
    }

    fn inspect(&self, process: Pid, cause: Cause, id: StopId) -> Option<()> {
        let (shown_pid, inspector) = (self.tree.shown_pid(process)?, self.inspector.clone());
        let entry = match cause {
            Cause::Exec => Some(ptrace::syscall_info(process).ok()?.instruction_pointer),
            Cause::Load | Cause::Fork => None,
        };
        self.find_out(move || {
            let inspection = match entry {
                Some(entry) => inspector.executable(shown_pid, entry),
                None => inspector.libraries(shown_pid),
            };
            Finding::Inspection(id, inspection)
        })
    }

    /// Keeps the main thread of `process` in its stop until it is known whether its start is over.
    pub(super) fn check_start(&mut self, process: Pid) {
        let question = self.new_question(process, Cause::Load);
        let (id, shown_pid, namespace) =
            (question.held.id, self.shown(process), self.tree.namespace);
        self.questions.insert(process, question);
        let check = move || Finding::StartIsOver(id, inspect::has_started(shown_pid, &namespace));
        if self.find_out(check).is_none() {
            self.close_question(process);
        }
    }

    /// Each such task has a thread, so that a slow mount delays only its own process.
    fn find_out(&self, task: impl FnOnce() -> Finding + Send + 'static) -> Option<()> {
        let mailbox = self.mailbox.clone();
        threads::spawn("inspector", move || mailbox.send(task())).ok().map(drop)
    }

    pub(super) fn on_verdict(&mut self, id: StopId, verdict: Verdict) {
        self.answer(id, |question| question.verdict = Some(verdict));
        let is_late = |member: &&mut Member| member.overdue_stop == Some(id);
        if let Some(member) = self.members.values_mut().find(is_late) {
            member.run.learn(Cause::Load, verdict, None);
            member.begin_grace(self.follow);
        }
    }

    pub(super) fn on_finding(&mut self, finding: Finding) {
        match finding {
            Finding::Inspection(id, inspection) => self.answer(id, |question| {
                (question.is_being_inspected, question.inspection) = (false, inspection)
            }),
            Finding::StartIsOver(id, is_over) => {
                let asked = self.questions.extract_if(|_, question| question.held.id == id).next();
                let Some((process, _)) = asked else { return };
                match self.members.get_mut(&process).filter(|_| is_over) {
                    Some(member) => {
                        member.run.end_start();
                        self.ask(process, process, Cause::Load);
                    }
                    None => self.restart(process, 0),
                }
            }
        }
    }

    fn answer(&mut self, id: StopId, fill_in: impl FnOnce(&mut Question)) {
        let Some((&thread, question)) =
            self.questions.iter_mut().find(|(_, question)| question.held.id == id)
        else {
            return;
        };
        fill_in(question);
        if question.verdict.is_some() && !question.is_being_inspected {
            self.close_question(thread);
        }
    }

    /// Resumes a thread, using whichever answers have arrived.
    pub(super) fn close_question(&mut self, thread: Pid) {
        let Some(mut question) = self.questions.remove(&thread) else { return };
        question.held.end();
        if let Some(member) = self.members.get_mut(&question.process) {
            let verdict = question.verdict.unwrap_or(Verdict::Unknown);
            member.run.learn(question.cause, verdict, question.inspection.take());
            member.begin_grace(self.follow);
            if question.verdict.is_none() || question.is_being_inspected {
                // The stop has timed out. Stepping ends, because each further library would
                // probably make the process wait just as long.
                member.run.lose_track();
                member.overdue_stop = Some(question.held.id);
            }
        }
        self.restart(thread, 0);
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let questions = self.questions.values().map(|question| question.deadline);
        let unclaimed = self.unclaimed.values().map(|&(_, deadline)| deadline);
        questions
            .chain(unclaimed)
            .chain(self.tracees.values().filter_map(|tracee| tracee.waiter.next_deadline()))
            .chain(self.members.values().filter_map(|member| member.release_at))
            .min()
    }

    pub(super) fn enforce_deadlines(&mut self, now: Instant) {
        self.tracees.values_mut().for_each(|tracee| tracee.waiter.enforce_deadline(now));
        let overdue = self.questions.iter().filter(|(_, question)| question.deadline <= now);
        for (thread, process) in
            Vec::from_iter(overdue.map(|(&thread, question)| (thread, question.process)))
        {
            self.close_question(thread);
            self.warn(format!(
                "process {} was resumed after {} s, before ugc had finished examining it: its \
                 first collections may be missed",
                self.shown(process),
                DEADLINE.as_secs()
            ));
        }
        // A parent that is killed in `fork` never reports its child, so that must not wait for
        // ever.
        for (thread, _) in
            Vec::from_iter(self.unclaimed.extract_if(|_, (_, deadline)| *deadline <= now))
        {
            self.restart(thread, 0);
        }
        let graced =
            self.members.iter().filter(|(_, member)| member.release_at.is_some_and(|at| at <= now));
        for process in Vec::from_iter(graced.map(|(&process, _)| process)) {
            self.let_go(process, HoldState::Released);
        }
    }
}
