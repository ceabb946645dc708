//! CPU time that is read only now and then, and is kept up between the readings by the pauses.
//!
//! The kernel forgets a process once it has been reaped, so its last pauses may come after the last
//! reading.

use crate::record::Span;

#[derive(Default)]
pub struct RunningTotal {
    /// The latest reading, and the pauses since.
    pub sum_ns: u64,
    /// What began before this time is in the sum, or overlaps something that is.
    counted_until: u64,
}

impl RunningTotal {
    /// Takes in `span`, in which `cpu_ns` were used.
    pub fn add(&mut self, span: &Span, cpu_ns: u64) {
        if span.start_ns >= self.counted_until {
            (self.sum_ns, self.counted_until) = (self.sum_ns + cpu_ns, span.end_ns());
        }
    }

    /// Takes a reading that was made at `time`.
    pub fn correct(&mut self, reading_ns: u64, time: u64) {
        if reading_ns > self.sum_ns {
            (self.sum_ns, self.counted_until) = (reading_ns, time.max(self.counted_until));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_counts_once_whether_it_comes_before_or_after_a_reading_that_has_it() {
        let pause = |start_ns| Span { start_ns, duration_ns: 10, ..Span::default() };
        let mut total = RunningTotal::default();
        total.add(&pause(0), 7);
        total.correct(30, 50);
        total.add(&pause(20), 7);
        total.add(&pause(60), 7);
        total.correct(30, 50);
        assert_eq!(total.sum_ns, 37);
    }
}
