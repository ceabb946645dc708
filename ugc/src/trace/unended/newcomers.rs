//! Decides whether an end without a begin belongs to a pause from before the attach.

use crate::{record::StallKind, span::Span};

/// By the time that this many threads have collected, a pause from before the attach is long over.
const MAX_THREADS: usize = 256;

/// Remembers which threads have been seen. A thread can have been in a pause at the attach only if
/// the end of that pause is the first thing that is seen of it.
#[derive(Default)]
pub struct Newcomers {
    /// For each thread, the start of its first span; `None` once it has had its partial stall.
    first_starts: Vec<(u32, Option<u64>)>,
    is_closed: bool,
}

impl Newcomers {
    /// Stops admitting pauses. After lost hits, for example, an end without a begin does not show
    /// that its pause began before the attach.
    pub fn close(&mut self) {
        *self = Self { first_starts: Vec::new(), is_closed: true };
    }

    /// Takes each pause and stall in turn. Returns true if `span` began before the attach.
    pub fn admit(&mut self, span: &Span) -> bool {
        if self.is_closed || self.first_starts.len() >= MAX_THREADS {
            self.close();
            return false;
        }
        let lacks_begin = span.stall == Some(StallKind::Partial);
        match self.first_starts.iter_mut().find(|(tid, _)| *tid == span.tid) {
            // A pause may hold others, whose ends come before its own.
            Some((_, first)) => first.take_if(|at| lacks_begin && span.start_ns <= *at).is_some(),
            None => {
                self.first_starts.push((span.tid, (!lacks_begin).then_some(span.start_ns)));
                lacks_begin
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hit;

    #[test]
    fn only_the_first_thing_on_a_thread_can_be_from_before_the_attach() {
        let unseen = |time, tid| hit(time, tid).mark.end_of_unseen_pause("GC");
        let pause = |time, tid| hit(time, tid).mark.pause_until(&hit(time + 1, tid).mark, "", "");
        let mut newcomers = Newcomers::default();
        for (span, is_admitted) in [
            (unseen(5, 1), true),
            (unseen(5, 1), false),
            (pause(10, 2), false),
            (unseen(20, 2), false),
            (pause(10, 3), false),
            (unseen(10, 3), true),
            (unseen(10, 3), false),
        ] {
            assert_eq!(newcomers.admit(&span), is_admitted, "{span:?}");
        }
        newcomers.close();
        assert!(!newcomers.admit(&unseen(30, 4)));
    }
}
