//! An OOM kill, or a runtime that has exhausted its heap. These lead all other findings.

use std::time::Duration;

use super::{case::Case, witness::LastMinute, wording::share};
use crate::{
    analysis::units::{count, long_time, percent, size},
    record::{Finding, Limit, SharedMemory, Summary},
    sys::text::printable,
};

pub fn find(case: &Case) -> impl Iterator<Item = Finding> {
    let finding =
        |(name, text)| Finding { name, alarm: true, leads: true, text, ..Finding::default() };
    let all = [("oom-killed", killed(case)), ("heap-exhausted", exhausted(case))];
    all.into_iter().filter_map(|(name, text)| Some((name, text?))).map(finding)
}

fn killed(case: &Case) -> Option<String> {
    let (last, shared) = case.out_of_memory.killed.as_ref()?;
    // A leak has its own finding.
    let without_leak = match case.memory.suspect {
        Some(_) => "",
        None => {
            " ugc saw no steady growth lead up to that: look for a sudden large allocation, for \
             other processes under the same limit, or for a limit that is too low."
        }
    };
    Some(format!(
        "It was OOM-killed{}. {}.{without_leak}",
        last.when(&case.summary),
        last.evidence(*shared)
    ))
}

fn exhausted(case: &Case) -> Option<String> {
    let (error, last, times) = case.out_of_memory.exhausted.as_ref()?;
    let again = if *times > 1 { format!(", {times} times in all") } else { String::new() };
    let limit = case.summary.config.heap_limit_bytes;
    let limit = limit.map(|it| format!(" Its heap's limit is {}.", size(it)));
    let catch = case.meanings.memory.to_catch_exhaustion.map(|it| format!(" {it}."));
    Some(format!(
        "It ran out of memory{} ({}{again}){}. {}.{}{}",
        last.when(&case.summary),
        printable(error),
        if case.out_of_memory.died_of_it { ", and died of that" } else { "" },
        last.evidence(None),
        limit.unwrap_or_default(),
        catch.unwrap_or_default(),
    ))
}

impl LastMinute {
    fn when(&self, Summary { start_ns, elapsed_ns, end_time, .. }: &Summary) -> String {
        let since = start_ns.saturating_add(*elapsed_ns).saturating_sub(self.end_ns);
        match end_time.and_then(|end| end.checked_sub(Duration::from_nanos(since)).ok()) {
            Some(time) => format!(" at {time:.0}"),
            None => format!(" {} into the trace", long_time(self.end_ns)),
        }
    }

    fn evidence(&self, shared: Option<SharedMemory>) -> String {
        let parts = self.parts.iter().map(|(name, [first, highest])| match first < highest {
            true => format!("its {name} went from {} up to {}", size(*first), size(*highest)),
            false => format!("its {name} was at most {}", size(*highest)),
        });
        let pauses = self.pauses.map_or("its pauses are thinned".into(), |[pauses, paused_ns]| {
            let paused = percent(share(paused_ns, self.length_ns).min(1.0));
            format!("it spent {paused} of the time in {}", count(pauses, "pause"))
        });
        let shared = shared.map(|it| {
            let [used, all] = [it.limit_used_bytes, it.limit_bytes].map(size);
            let holder = if it.limit == Limit::Host { "host" } else { "cgroup" };
            format!(". At the last reading its {holder} held {used} of {all}")
        });
        let clauses = Vec::from_iter(parts.chain([pauses])).join("; ");
        let length = long_time(self.length_ns);
        format!("In the {length} before, {clauses}{}", shared.unwrap_or_default())
    }
}
