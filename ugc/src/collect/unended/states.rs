//! What is known of each open pause of one process, and which records follow from that. It does no
//! I/O, and reads no clock.

use std::{collections::BTreeMap, mem};

use super::check::{Answer, Evidence, Key, ThreadState};
use crate::{
    probe::span::{Cut, Unended},
    record::Span,
};

const MILLISECOND: u64 = 1_000_000;
/// Most pauses are over by this age, and are not worth a check.
const YOUNG_NS: u64 = 10 * MILLISECOND;
/// For this long after a check found a thread in its pause, it is taken to be there still.
const FRESH_NS: u64 = 500 * MILLISECOND;
/// After a thread is found to have left its pause, ugc waits this long for the likelier causes to
/// show: an end that is still in the ring buffer, or the death of the whole process.
const GRACE_NS: u64 = 250 * MILLISECOND;

#[derive(Default)]
pub struct PauseStates(BTreeMap<Key, Entry>);

struct Entry {
    pause: Unended,
    evidence: Evidence,
    /// When its thread was last found to be in it.
    found_at: Option<u64>,
    /// When the pause began, or last had an `ongoing` record.
    reported_at: u64,
    /// The time up to which finished spans already cover this pause.
    accounted_until: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    Over {
        noticed_at: u64,
        by_death: bool,
    },
    /// The pause has had its last record. The pairing still has it, because its end may yet come.
    Settled,
}

impl PauseStates {
    /// Takes the pauses that the pairing has open, and forgets the others. It may have dropped one
    /// without an end, because another began in its place. If that one was reported as ongoing,
    /// this returns its partial stall.
    pub fn update(&mut self, open: Vec<(Unended, Evidence)>) -> Vec<Span> {
        let mut known = mem::take(&mut self.0);
        for (pause, evidence) in open {
            let key = Key { tid: pause.tid, start_ns: pause.start_ns };
            let entry = match known.remove(&key) {
                // A program that exits while a pause is ending has not died in it. So such a pause
                // is kept only if it was reported, and must get a last record.
                entry
                    if pause.is_ending && !entry.as_ref().is_some_and(Entry::lacks_last_record) =>
                {
                    continue;
                }
                Some(entry) => Entry { pause, ..entry },
                None => Entry::new(pause, evidence),
            };
            self.0.insert(key, entry);
        }
        let dropped = known.values().filter(|entry| entry.lacks_last_record());
        dropped.filter_map(Entry::with_unseen_end).collect()
    }

    /// Takes each pause and stall that has ended. A stall of one thread covers only that thread.
    pub fn account_for(&mut self, span: &Span) {
        let is_of_thread = span.is_thread_stall();
        let [first, last] = if is_of_thread { [span.tid; 2] } else { [0, u32::MAX] };
        let keys = Key { tid: first, start_ns: 0 }..=Key { tid: last, start_ns: u64::MAX };
        let entries = self.0.range_mut(keys).map(|(_, entry)| entry);
        for entry in entries.filter(|entry| span.start_ns <= entry.seen_until()) {
            // The pause's own span is its last record, even if it ends before the last report. A
            // thread can wait long for a CPU between the end of its stall and the probe after that.
            let is_own = span.tid == entry.pause.tid
                && (span.start_ns..span.end_ns()).contains(&entry.pause.start_ns);
            let until = if is_own { u64::MAX } else { span.end_ns() };
            entry.accounted_until = entry.accounted_until.max(until);
        }
    }

    /// The pauses that a check at `now` should ask about.
    pub fn to_check(&self, now: u64) -> Vec<(Key, Evidence)> {
        let open = self.0.iter().filter(|(_, entry)| entry.is_open() && !entry.is_young(now));
        open.map(|(&key, entry)| (key, entry.evidence.clone())).collect()
    }

    pub fn is_settled(&self) -> bool {
        self.0.values().all(|entry| entry.state == State::Settled)
    }

    /// Whether some open pause has not been confirmed recently, so that its thread may have left it
    /// long before `now`.
    pub fn is_in_doubt(&self, now: u64) -> bool {
        self.0.values().any(|entry| entry.is_open() && !entry.goes_on(now))
    }

    /// Takes in the answer of a check. Hits have been read only up to `now`, and a pause may
    /// have ended since, so the answer confirms no later time than that.
    pub fn apply(&mut self, Answer { time, findings }: Answer, now: u64) {
        for (key, thread_state) in findings {
            let Some(entry) = self.0.get_mut(&key).filter(|entry| entry.is_open()) else {
                continue;
            };
            if thread_state == ThreadState::Inside {
                entry.found_at = Some(time.min(now));
            } else {
                let by_death = thread_state == ThreadState::Dead;
                entry.state = State::Over { noticed_at: time, by_death };
            }
        }
    }

    /// The pauses that are due for a report, at most one for each thread. At the end of an
    /// interval, that is every one that is old enough to have had one.
    pub fn due(&mut self, now: u64, ends_interval: bool) -> Vec<Unended> {
        let mut due = Vec::new();
        for entry in self.outermost_open() {
            let since = if ends_interval { entry.pause.start_ns } else { entry.reported_at };
            if now.saturating_sub(since) >= Span::ONGOING_PERIOD_NS && entry.goes_on(now) {
                entry.reported_at = entry.reported_at.max(now);
                due.push(entry.pause.clone());
            }
        }
        due
    }

    /// The partial stalls of the pauses that were found to be over, unless the process is dying.
    pub fn settle_left(&mut self, now: u64, process_lives_on: impl Fn() -> bool) -> Vec<Span> {
        let is_left = |entry: &Entry| match entry.state {
            State::Over { noticed_at, .. } => now >= noticed_at + GRACE_NS && process_lives_on(),
            _ => false,
        };
        self.settle(is_left, Entry::with_unseen_end)
    }

    /// The partial stalls of all pauses, whose ends may have been new lost hits.
    pub fn settle_after_loss(&mut self) -> Vec<Span> {
        self.settle(|_| true, Entry::with_unseen_end)
    }

    /// The partial stalls of all pauses, of a process that runs on after the trace's `end`.
    pub fn settle_at_trace_end(&mut self, end: u64) -> Vec<Span> {
        let cut = |entry: &Entry| match entry.is_open() && entry.goes_on(end) {
            true => Some(entry.pause.clone().cut_at(end, Cut::TraceEnded)),
            false => entry.with_unseen_end(),
        };
        self.settle(|_| true, cut)
    }

    pub fn settle_at_death(&mut self) -> Vec<Span> {
        let cut = |entry: &Entry| match entry.state {
            State::Over { by_death: false, .. } => entry.with_unseen_end(),
            _ if !entry.has_begin() && entry.found_at.is_none() => None,
            _ => Some(entry.pause.clone().cut_at(entry.seen_until(), Cut::ProcessDied)),
        };
        self.settle(|_| true, cut)
    }

    /// Gives the `chosen` pauses their last record. One that lies within another needs none.
    fn settle(
        &mut self,
        chosen: impl Fn(&Entry) -> bool,
        cut: impl Fn(&Entry) -> Option<Span>,
    ) -> Vec<Span> {
        let (mut stalls, mut open_thread) = (Vec::<Span>::new(), None);
        for (key, entry) in self.0.iter_mut().filter(|(_, entry)| entry.state != State::Settled) {
            if !chosen(entry) {
                open_thread = entry.is_open().then_some(key.tid).or(open_thread);
                continue;
            }
            let encloses = |outer: &Span| outer.tid == key.tid && outer.end_ns() >= key.start_ns;
            if open_thread != Some(key.tid) && !stalls.last().is_some_and(encloses) {
                stalls.extend(cut(entry));
            }
            entry.state = State::Settled;
        }
        stalls
    }

    fn outermost_open(&mut self) -> impl Iterator<Item = &mut Entry> {
        let mut thread = None;
        let open = self.0.values_mut().filter(|entry| entry.is_open());
        open.filter(move |entry| thread.replace(entry.pause.tid) != Some(entry.pause.tid))
    }
}

impl Entry {
    fn new(pause: Unended, evidence: Evidence) -> Self {
        let reported_at = pause.start_ns;
        Self {
            pause,
            evidence,
            found_at: None,
            reported_at,
            accounted_until: 0,
            state: State::Open,
        }
    }

    fn lacks_last_record(&self) -> bool {
        let was_reported = self.has_begin() && self.reported_at > self.pause.start_ns;
        was_reported && self.state != State::Settled && self.accounted_until < self.reported_at
    }

    fn is_open(&self) -> bool {
        self.state == State::Open
    }

    /// Whether a probe saw the pause begin. If not, the pause is only a guess until a check
    /// finds the runtime's flag set, and the pairing reports its end as that of an unseen pause.
    fn has_begin(&self) -> bool {
        !matches!(self.evidence, Evidence::Flag(_))
    }

    fn is_young(&self, now: u64) -> bool {
        self.has_begin() && now.saturating_sub(self.pause.start_ns) < YOUNG_NS
    }

    fn goes_on(&self, now: u64) -> bool {
        self.is_young(now) || self.found_at.is_some_and(|time| now.saturating_sub(time) < FRESH_NS)
    }

    /// The latest time at which the pause is known to have been going on. It is never before the
    /// last `ongoing` record, which a later record must not contradict.
    fn seen_until(&self) -> u64 {
        self.reported_at.max(self.found_at.unwrap_or(0))
    }

    /// The partial stall for a pause that ended at some unknown time. `None` if no check ever
    /// found its thread in it.
    fn with_unseen_end(&self) -> Option<Span> {
        self.found_at.map(|_| self.pause.clone().cut_at(self.seen_until(), Cut::EndUnseen))
    }
}

#[cfg(test)]
mod tests {
    use super::{ThreadState::*, *};
    use crate::testing::hit;

    /// Takes the thread and the start of each open pause. All times in these tests are in ms.
    fn states(open: &[(u32, u64)]) -> PauseStates {
        let pause = |&(tid, start)| {
            (hit(start * MILLISECOND, tid).mark.unended_pause("GC"), Evidence::Thread)
        };
        let mut states = PauseStates::default();
        states.update(open.iter().map(pause).collect());
        states
    }

    fn start_check(states: &mut PauseStates, time: u64, answers: &[ThreadState]) {
        let time = time * MILLISECOND;
        let to_check = states.to_check(time);
        assert_eq!(to_check.len(), answers.len());
        let findings = to_check.iter().zip(answers).map(|(&(key, _), &answer)| (key, answer));
        states.apply(Answer { time, findings: findings.collect() }, time);
    }

    fn starts_due(states: &mut PauseStates, now: u64) -> Vec<u64> {
        let due = states.due(now * MILLISECOND, false);
        due.iter().map(|pause| pause.start_ns / MILLISECOND).collect()
    }

    fn told(stalls: Vec<Span>) -> Vec<String> {
        let tell = |stall: &Span| {
            let [start, end] = [stall.start_ns, stall.end_ns()].map(|time| time / MILLISECOND);
            format!("{start}..{end} {}", stall.facts.reason.as_deref().unwrap())
        };
        stalls.iter().map(tell).collect()
    }

    #[test]
    fn a_pause_is_reported_each_second_while_its_thread_is_found_in_it() {
        let mut states = states(&[(1, 0)]);
        start_check(&mut states, 5, &[]);
        start_check(&mut states, 950, &[Inside]);
        let due = [990, 1010, 1100].map(|now| starts_due(&mut states, now).len());
        assert_eq!(due, [0, 1, 0]);
        assert_eq!(states.due(1200 * MILLISECOND, true).len(), 1);

        assert!(starts_due(&mut states, 9000).is_empty(), "nothing is known of it by now");
        start_check(&mut states, 9050, &[Inside]);
        assert_eq!(starts_due(&mut states, 9100), [0]);
        assert_eq!(told(states.settle_at_death()), ["0..9100 process-died"]);
    }

    #[test]
    fn of_nested_pauses_only_the_outermost_is_told() {
        let mut states = states(&[(1, 0), (1, 20), (1, 30), (2, 40)]);
        start_check(&mut states, 500, &[Inside; 4]);
        start_check(&mut states, 1500, &[Inside, Inside, Left, Inside]);
        assert_eq!(starts_due(&mut states, 1510), [0, 40]);
        assert_eq!(states.settle_left(1800 * MILLISECOND, || true), []);
        let stalls = told(states.settle_at_trace_end(1900 * MILLISECOND));
        assert_eq!(stalls, ["0..1900 trace-ended", "40..1900 trace-ended"]);
    }

    #[test]
    fn a_pause_that_was_left_is_told_once_and_hides_no_later_one() {
        let mut states = states(&[(1, 0), (1, 700)]);
        start_check(&mut states, 600, &[Inside]);
        start_check(&mut states, 1700, &[Left, Inside]);
        assert_eq!(starts_due(&mut states, 1710), [700]);
        let mut settle = |now| told(states.settle_left(now * MILLISECOND, || true));
        assert_eq!([1800, 2000, 2100].map(&mut settle).concat(), ["0..600 end-unseen"]);
        assert_eq!(told(states.settle_at_death()), ["700..1710 process-died"]);
    }

    #[test]
    fn a_reported_pause_gets_a_last_record_unless_its_end_gave_it_one() {
        let later = ([1200, 1300], vec!["0..1100 end-unseen"]);
        for (span, expected) in [([0, 1300], vec![]), ([0, 1000], vec![]), later] {
            let mut states = states(&[(1, 0)]);
            start_check(&mut states, 1050, &[Inside]);
            assert_eq!(starts_due(&mut states, 1100), [0]);
            let [begin, end] = span.map(|time| hit(time * MILLISECOND, 1).mark);
            states.account_for(&begin.pause_until(&end, "", ""));
            assert_eq!(told(states.update(Vec::new())), expected);
        }
    }

    #[test]
    fn a_pause_that_is_ending_awaits_its_end_only_if_it_was_reported() {
        let ending = Unended { is_ending: true, ..hit(0, 1).mark.unended_pause("GC") };
        for (now, expected) in [(900, vec![]), (1100, vec!["0..1100 process-died"])] {
            let mut states = states(&[(1, 0)]);
            start_check(&mut states, now, &[Inside]);
            starts_due(&mut states, now);
            assert_eq!(states.update(vec![(ending.clone(), Evidence::Thread)]), []);
            assert_eq!(told(states.settle_at_death()), expected);
        }
    }

    #[test]
    fn a_dead_thread_is_a_dead_process_only_if_that_dies_too() {
        for (lives_on, expected) in [(true, "0..100 end-unseen"), (false, "0..100 process-died")] {
            let mut states = states(&[(1, 0)]);
            start_check(&mut states, 100, &[Inside]);
            start_check(&mut states, 200, &[Dead]);
            let early = states.settle_left(5000 * MILLISECOND, || lives_on);
            assert_eq!(told([early, states.settle_at_death()].concat()), [expected]);
        }
    }

    #[test]
    fn a_pause_that_no_check_found_is_no_stall_after_a_loss_or_a_long_silence() {
        assert_eq!(states(&[(1, 0)]).settle_after_loss(), []);
        assert_eq!(states(&[(1, 0)]).settle_at_trace_end(5000 * MILLISECOND), []);
    }
}
