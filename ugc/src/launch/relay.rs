//! Decides whether a signal that ugc got was sent to ugc alone, and must be passed on, or to its
//! whole group. It compares ugc's signals with the observer's, and makes no system call.

use std::{
    collections::{HashMap, VecDeque},
    ffi::c_int,
    time::{Duration, Instant},
};

/// How far apart ugc and the observer may get a signal that was meant for both. systemd signals
/// the processes of a cgroup one by one, and `timeout` signals its child and then its group.
const WINDOW: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    pub signal: c_int,
    /// What `sigqueue` sent with it.
    pub value: Option<u64>,
    pub is_from_terminal: bool,
}

/// Whom a signal was sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    UgcAlone,
    /// Every process in ugc's group, at least.
    Group,
}

#[derive(Default)]
pub struct Relay {
    /// ugc's signals in the order of their arrival, while their audience is not known.
    waiting: VecDeque<(Received, Instant)>,
    /// When the observer last got each signal.
    observed: HashMap<c_int, Instant>,
}

pub fn is_stop_signal(signal: c_int) -> bool {
    matches!(signal, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU)
}

impl Relay {
    pub fn receive(&mut self, received: Received, now: Instant) {
        // As in the kernel, SIGCONT and the stop signals cancel each other while they are pending.
        let cancels = |stop, other| is_stop_signal(stop) && other == libc::SIGCONT;
        self.waiting.retain(|(earlier, _)| {
            !cancels(earlier.signal, received.signal) && !cancels(received.signal, earlier.signal)
        });
        self.waiting.push_back((received, now));
    }

    pub fn note_observed(&mut self, signal: c_int, now: Instant) {
        self.observed.insert(signal, now);
    }

    /// The oldest signal that waits, and when it counts as sent to ugc alone.
    pub fn next_due(&self) -> Option<(c_int, Instant)> {
        self.waiting.front().map(|(received, at)| (received.signal, *at + WINDOW))
    }

    /// Takes the oldest signal that waits, if its audience is known by now.
    pub fn decide(&mut self, now: Instant) -> Option<(Received, Audience)> {
        let &(received, at) = self.waiting.front()?;
        let was_observed =
            self.observed.get(&received.signal).is_some_and(|&seen| seen + WINDOW >= at);
        let audience = match was_observed || received.is_from_terminal {
            true => Audience::Group,
            false if now >= at + WINDOW => Audience::UgcAlone,
            false => return None,
        };
        self.waiting.pop_front();
        Some((received, audience))
    }
}

#[cfg(test)]
mod tests {
    use libc::{SIGCONT, SIGHUP, SIGTERM, SIGTSTP};

    use super::*;

    fn sent(signal: c_int) -> Received {
        Received { signal, value: None, is_from_terminal: false }
    }

    fn decisions(relay: &mut Relay, now: Instant) -> Vec<(c_int, Audience)> {
        std::iter::from_fn(|| relay.decide(now))
            .map(|(received, audience)| (received.signal, audience))
            .collect()
    }

    #[test]
    fn a_signal_is_ugcs_alone_unless_the_observer_gets_it_at_about_the_same_time() {
        let start = Instant::now();
        let received_at = start + 2 * WINDOW;
        for (observed, at, audience) in [
            (SIGTERM, received_at - WINDOW / 2, Audience::Group),
            (SIGTERM, received_at + WINDOW / 2, Audience::Group),
            (SIGTERM, start, Audience::UgcAlone),
            (SIGHUP, received_at, Audience::UgcAlone),
        ] {
            let mut relay = Relay::default();
            relay.receive(sent(SIGTERM), received_at);
            assert_eq!(decisions(&mut relay, received_at), []);
            relay.note_observed(observed, at);
            assert_eq!(decisions(&mut relay, received_at + WINDOW), [(SIGTERM, audience)]);
        }
    }

    #[test]
    fn a_terminals_signal_needs_no_observer() {
        let (mut relay, now) = (Relay::default(), Instant::now());
        relay.receive(Received { is_from_terminal: true, ..sent(SIGTSTP) }, now);
        assert_eq!(decisions(&mut relay, now), [(SIGTSTP, Audience::Group)]);
    }

    #[test]
    fn signals_keep_their_order_and_the_later_of_stop_and_continue_wins() {
        for [earlier, later] in [[SIGTSTP, SIGCONT], [SIGCONT, SIGTSTP]] {
            let (mut relay, now) = (Relay::default(), Instant::now());
            for signal in [SIGTERM, earlier, SIGHUP, later] {
                relay.receive(sent(signal), now);
            }
            let expected = [SIGTERM, SIGHUP, later].map(|signal| (signal, Audience::UgcAlone));
            assert_eq!(decisions(&mut relay, now + WINDOW), expected);
        }
    }
}
