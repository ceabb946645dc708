//! The answer in words.

use std::fmt;

use super::{blame::Blame, workers::Doubt};
use crate::analysis::units::{count, time};

/// With fewer slow requests, there is no verdict.
const MIN_SLOW: u64 = 5;
/// Pauses explain "most" or "some" of the slow requests if they are blamed for these shares of
/// them.
const MOST: f64 = 0.5;
const SOME: f64 = 0.1;

/// What the recording and the log lack.
pub struct Missed {
    pub collections: bool,
    /// The requests whose worker is not in it.
    pub requests: u64,
    /// The most slack of any slow request.
    pub slack_ns: u64,
}

/// The verdict depends on just when the requests were, and the log does not say.
#[derive(Debug)]
pub struct TooCoarse {
    slack_ns: u64,
    slow: u64,
    at_most: u64,
}

impl fmt::Display for TooCoarse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { slack_ns, slow, at_most } = *self;
        write!(
            f,
            "the log's times are too coarse for a verdict: they place a request only within {}, so \
             pauses and stalls may explain none of the {slow} slow requests, or {at_most}",
            time(slack_ns)
        )
    }
}

pub fn of_slow_requests(slow: u64, blame: &Blame, missed: &Missed) -> Result<String, TooCoarse> {
    let mut text = match slow {
        ..MIN_SLOW => format!("With {}, there are too few to tell.", count(slow, "slow request")),
        _ => format!("{}: {}.", conclusion(slow, blame, missed)?, evidence(slow, blame)),
    };
    match blame.doubt {
        Some(Doubt::Process) => {
            text += " Add a `pid` column to the log, so that only the worker that served a \
                     request counts.";
        }
        Some(Doubt::Thread) => text += " It is not known which thread served a request.",
        Some(Doubt::Time | Doubt::Untraced) | None => {}
    }
    if missed.slack_ns > 0 && blame.count > 0 {
        text += &format!(
            " The log places a request only within {}, so this is inferred from pauses of its \
             length in that time.",
            time(missed.slack_ns)
        );
    }
    if missed.requests > 0 {
        text += &format!(
            " The recording lacks the worker of {}: trace every worker, and log its PID and not a \
             proxy's.",
            count(missed.requests, "request")
        );
    }
    if missed.collections {
        text += " The recording lacks some collections, so GC may explain more.";
    }
    Ok(text)
}

fn conclusion(slow: u64, blame: &Blame, missed: &Missed) -> Result<&'static str, TooCoarse> {
    let [beyond_chance, at_most] =
        [blame.beyond_chance, blame.at_most].map(|count| count as f64 / slow as f64);
    let is_whole = !missed.collections && missed.requests == 0;
    let is_open = if beyond_chance >= SOME { at_most > MOST } else { at_most >= SOME };
    Ok(if beyond_chance > MOST {
        "Pauses and stalls explain most of the slow requests"
    } else if is_open && missed.slack_ns > 0 && missed.requests == 0 {
        return Err(TooCoarse { slack_ns: missed.slack_ns, slow, at_most: blame.at_most });
    } else if beyond_chance >= SOME {
        "Pauses and stalls explain some of the slow requests"
    } else if is_whole && at_most < SOME {
        "Pauses and stalls explain few of the slow requests, so look elsewhere"
    } else if is_whole && blame.doubt.is_none() {
        "Pauses and stalls explain the slow requests no better than chance could"
    } else {
        "ugc cannot tell whether pauses and stalls explain the slow requests"
    })
}

fn evidence(slow: u64, blame: &Blame) -> String {
    let Blame { count, at_most, by_chance, .. } = *blame;
    let spent = format!("of {slow} spent a third or more of their time in one");
    let chance = match by_chance.round() {
        0.0 => String::new(),
        rounded => format!(", where chance alone gives about {rounded}"),
    };
    match blame.doubt {
        None => format!("{count} {spent}{chance}"),
        Some(_) if count == 0 => format!("at most {at_most} {spent}{chance}"),
        Some(_) => format!("about {count} {spent}, and at most {at_most}"),
    }
}

pub fn of_percentile(p99_ns: u64, [min_ns, estimate_ns, max_ns]: [u64; 3]) -> String {
    let [p99, min, estimate, max] = [p99_ns, min_ns, estimate_ns, max_ns].map(time);
    let bounds = match min_ns {
        0 => format!("at most {max}"),
        _ => format!("between {min} and {max}"),
    };
    let without_gc = if min == max {
        estimate
    } else if estimate == max {
        bounds
    } else {
        format!("about {estimate} ({bounds})")
    };
    format!("The 99th percentile is {p99}, and without GC would be {without_gc}.")
}
