//! Keeps a thread stopped until two answers are in: the session's verdict on its process, and the
//! inspection of that process's files. If they are late, the thread is resumed without them.

use std::time::Instant;

use nix::{sys::ptrace, unistd::Pid};

use super::{
    DEADLINE, Hold, Inspection, inspect,
    member::{Grip, Member},
};
use crate::{
    launch::{Cause, Event, Held, Stop, Verdict, mailbox::Message},
    threads,
};

pub struct Question {
    process: Pid,
    cause: Cause,
    held: Held,
    deadline: Instant,
    verdict: Option<Verdict>,
    is_being_inspected: bool,
    inspection: Option<Inspection>,
}

impl Drop for Question {
    fn drop(&mut self) {
        self.held.end();
    }
}

impl Hold {
    /// Keeps `thread` in its stop until both answers are in.
    pub(super) fn ask(&mut self, process: Pid, thread: Pid, cause: Cause) {
        let Some(member) =
            self.members.get_mut(&process).filter(|member| member.grip == Grip::Held)
        else {
            return self.restart(thread, 0);
        };
        member.was_reported = true;
        self.publish(process);

        let held = Held::begin();
        let stop = Stop::new(process.as_raw() as u32, cause, held.clone(), self.mailbox.clone());
        let _ = self.events.send(Event::Stopped(stop));
        // A fork has the files of its parent, which have been inspected.
        let inspection = (cause == Cause::Fork).then(Inspection::default);
        let is_being_inspected =
            inspection.is_none() && self.inspect(process, cause, held.clone()).is_some();
        let deadline = Instant::now() + DEADLINE;
        let question = Question {
            process,
            cause,
            held,
            deadline,
            verdict: None,
            is_being_inspected,
            inspection,
        };
        self.questions.insert(thread, question);
    }

    /// Starts an inspection. Each has a thread, so that a slow mount delays only its own process.
    fn inspect(&self, process: Pid, cause: Cause, held: Held) -> Option<()> {
        let shown_pid = self.family.shown_pid(process)?;
        let entry = match cause {
            Cause::Exec => Some(ptrace::syscall_info(process).ok()?.instruction_pointer),
            Cause::Load | Cause::Fork => None,
        };
        let (inspector, mailbox) = (self.inspector.clone(), self.mailbox.clone());
        let inspect = move || {
            let inspection = match entry {
                Some(entry) => inspector.executable(shown_pid, entry),
                None => inspector.libraries(shown_pid),
            };
            mailbox.send(Message::Inspected(held, inspection));
        };
        threads::spawn("ugc-inspector", inspect).ok().map(drop)
    }

    /// Keeps the main thread of `process` in its stop until it is known whether its start is over.
    pub(super) fn check_start(&mut self, process: Pid) {
        let (held, mailbox) = (Held::begin(), self.mailbox.clone());
        let question = Question {
            process,
            cause: Cause::Load,
            held: held.clone(),
            deadline: Instant::now() + DEADLINE,
            verdict: None,
            is_being_inspected: false,
            inspection: None,
        };
        self.questions.insert(process, question);
        let (shown_pid, namespace) = (self.shown(process), self.family.namespace);
        let check = move || {
            mailbox.send(Message::StartChecked(held, inspect::has_started(shown_pid, &namespace)))
        };
        if threads::spawn("ugc-inspector", check).is_err() {
            self.close_question(process);
        }
    }

    pub fn on_start_check(&mut self, held: &Held, is_over: bool) {
        let asked = self.questions.extract_if(|_, question| question.held == *held).next();
        let Some((process, _)) = asked else { return };
        match self.members.get_mut(&process).filter(|_| is_over) {
            Some(member) => {
                member.run.end_start();
                self.ask(process, process, Cause::Load);
            }
            None => self.restart(process, 0),
        }
    }

    pub fn on_verdict(&mut self, held: &Held, verdict: Verdict) {
        self.answer(held, |question| question.verdict = Some(verdict));
        let is_late = |member: &&mut Member| member.overdue_stop.as_ref() == Some(held);
        if let Some(member) = self.members.values_mut().find(is_late) {
            member.run.learn(Cause::Load, verdict, None);
            member.begin_grace(self.follow);
        }
    }

    pub fn on_inspection(&mut self, held: &Held, inspection: Option<Inspection>) {
        self.answer(held, |question| {
            (question.is_being_inspected, question.inspection) = (false, inspection)
        });
    }

    fn answer(&mut self, held: &Held, fill_in: impl FnOnce(&mut Question)) {
        let Some((&thread, question)) =
            self.questions.iter_mut().find(|(_, question)| question.held == *held)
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
                member.overdue_stop = Some(question.held.clone());
            }
        }
        self.restart(thread, 0);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let questions = self.questions.values().map(|question| question.deadline);
        let unclaimed = self.unclaimed.values().map(|&(_, deadline)| deadline);
        questions
            .chain(unclaimed)
            .chain(self.members.values().filter_map(|member| member.release_at))
            .min()
    }

    pub fn enforce_deadlines(&mut self, now: Instant) {
        let overdue = self.questions.iter().filter(|(_, question)| question.deadline <= now);
        for (thread, process) in
            Vec::from_iter(overdue.map(|(&thread, question)| (thread, question.process)))
        {
            self.close_question(thread);
            log::warn!(
                "process {} was resumed after {} s, before ugc had finished examining it: its \
                 first collections may be missed",
                self.shown(process),
                DEADLINE.as_secs()
            );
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
            self.let_go(process, Grip::Released);
        }
    }
}
