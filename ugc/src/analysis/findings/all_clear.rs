//! The finding when no rule has found anything.

use super::case::{Case, MILLISECOND, MUCH_STOPPED_SHARE, remark};
use crate::{
    analysis::{live::Growth, units::size},
    record::Finding,
};

/// An all-clear needs this much time, or this many pauses.
const MIN_NS: u64 = 5000 * MILLISECOND;
const MIN_PAUSES: u64 = 100;

/// What an all-clear says if it does not cover leaks.
pub const LEAK_UNTOLD: &str = "To tell whether it leaks takes a longer trace";

pub fn find(case: &Case) -> Finding {
    let summary = &case.summary;
    let has_many_cheap_pauses =
        summary.all_pauses.as_ref().is_some_and(|it| it.count >= MIN_PAUSES)
            && summary.stopped_fraction < Some(MUCH_STOPPED_SHARE);
    if summary.elapsed_ns < MIN_NS && !has_many_cheap_pauses {
        let text = format!("Too little was seen to judge: {}.", case.time_stopped());
        return remark("too-little-data", text);
    }
    let memory = match case.growth {
        Some(Growth { source, first_bytes, last_bytes, is_judged: true, .. }) => {
            format!("Its {} went from {} to {}", source.name(), size(first_bytes), size(last_bytes))
        }
        _ => LEAK_UNTOLD.into(),
    };
    remark("nothing-wrong", format!("Nothing is wrong: {}. {memory}.", case.time_stopped()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_enough_time_or_enough_pauses() {
        let name = |pauses, elapsed_ns| {
            let mut case = Case::of_a_minute(pauses, 1);
            case.summary.elapsed_ns = elapsed_ns;
            find(&case).name
        };
        assert_eq!([name(1, MIN_NS), name(MIN_PAUSES, MIN_NS - 1)], ["nothing-wrong"; 2]);
        assert_eq!(name(MIN_PAUSES - 1, MIN_NS - 1), "too-little-data");
    }
}
