//! Memory that grows steadily: which part, how long that leaves, and what to run next.

use super::{
    case::Case,
    next_step::{add_step, part_of},
};
use crate::{
    analysis::{
        memory::{Doubt, Forecast, Growth, Rise, Source, Verdict},
        units::{long_time, size, time_range},
    },
    record::{Finding, Heap, Limit},
    tuning::Part,
};

const POSSIBLE_LEAK: &str = "possible-leak";

pub fn find(case: &Case) -> Option<Finding> {
    let Some(growth) = case.memory.suspect else { return hidden(case) };
    let rising = rising(case, &growth, growth.rise()?);
    let is_over = case.has_ended || growth.is_capped;
    let forecast = case.memory.forecast.filter(|_| !is_over).and_then(reaches);
    let (name, rest, part) = match growth.verdict {
        Verdict::Possible(_, doubt) => {
            let forecast = forecast.map(|it| format!(" If it goes on, {it}.")).unwrap_or_default();
            let (doubt, part) = doubted(doubt);
            (POSSIBLE_LEAK, format!(". {doubt}.{forecast}"), part)
        }
        _ => {
            let forecast = forecast.map(|it| format!(" At this rate {it}.")).unwrap_or_default();
            let (end, cache) = match growth.is_capped {
                true => ("and stopped only when it had no more room", "a cache is too large"),
                false => ("without levelling off", "a cache is still filling"),
            };
            let rest = format!(
                ", {end}.{}{} It is a leak, unless {cache}.{forecast}",
                explanation(case, &growth),
                others(case, &growth),
            );
            (name_of(growth.source), rest, Some(part_of(growth.source)))
        }
    };
    let alarm = growth.leak().is_some();
    let mut finding = Finding { name, alarm, text: rising + &rest, ..Finding::default() };
    if let Some(part) = part {
        add_step(&mut finding, case, part);
    }
    Some(finding)
}

fn hidden(case: &Case) -> Option<Finding> {
    let text = format!(
        "Its collections leave {} in use, which is over half of its heap's limit. This collector \
         then leaves much garbage in place, so its sizes cannot tell whether it leaks.",
        size(case.memory.hiding?.last.bytes),
    );
    let mut finding = Finding { name: POSSIBLE_LEAK, text, ..Finding::default() };
    add_step(&mut finding, case, Part::Heap);
    Some(finding)
}

fn name_of(source: Source) -> &'static str {
    match source {
        Source::LiveHeap(_) | Source::HeapInUse => "heap-growth",
        Source::Metaspace => "metaspace-growth",
        Source::External(_) => "external-growth",
        Source::Outside => "native-growth",
        Source::Anonymous | Source::Resident | Source::Shared => "resident-growth",
    }
}

fn rising(case: &Case, growth: &Growth, rise: Rise) -> String {
    let owner = match growth.source {
        Source::LiveHeap(Heap::OfThread(tid)) | Source::External(Heap::OfThread(tid))
            if tid != case.pid =>
        {
            format!("Thread {tid}'s")
        }
        _ => "Its".into(),
    };
    format!(
        "{owner} {} {} by {} a minute: from {} to {} in {}",
        growth.name(),
        if growth.is_capped { "grew" } else { "grows" },
        size((rise.bytes_per_second * 60.0) as u64),
        size(rise.from.bytes),
        size(rise.to.bytes),
        long_time(rise.span_ns()),
    )
}

/// What else there is to say of a leak, after a space.
fn explanation(case: &Case, growth: &Growth) -> String {
    match growth.source {
        Source::Outside => format!(" That is {}.", case.meanings.memory.native),
        Source::External(_) => " That is what its Buffers and ArrayBuffers hold.".into(),
        _ if growth.unconfirmed_ns > 0 && !growth.is_capped => format!(
            " The last {} of that are from minor collections: until then, most of what they \
             promoted had stayed alive.",
            long_time(growth.unconfirmed_ns),
        ),
        _ => String::new(),
    }
}

/// The other parts that leak too, each after a space.
fn others(case: &Case, growth: &Growth) -> String {
    let inner = case.memory.parts.iter().filter(|it| it.source < Source::Outside);
    let too = |it: &Growth| {
        let rate = size((it.leak()?.bytes_per_second * 60.0) as u64);
        Some(format!(" Its {} grows too, by {rate} a minute.", it.name()))
    };
    inner.filter(|it| it.name() != growth.name()).filter_map(too).collect()
}

fn doubted(doubt: Doubt) -> (String, Option<Part>) {
    match doubt {
        Doubt::TooLittle { needed_ns } => {
            let needed = long_time(needed_ns);
            (format!("To tell whether that is a leak takes a trace of at least {needed}"), None)
        }
        Doubt::Promotion => {
            let text = "That is a leak, or garbage that has been promoted. To tell takes a trace \
                        that lasts until its next major collection";
            (text.into(), Some(Part::Floor))
        }
        Doubt::Touching => {
            let text = "That is a leak, or a heap that is still being touched. To tell takes growth \
                        beyond the heap's size, and collections that give that size";
            (text.into(), None)
        }
    }
}

fn reaches(Forecast { limit, limit_bytes, seconds }: Forecast) -> Option<String> {
    let (limit, when) = (limit_of(limit, limit_bytes), time_range(seconds?));
    Some(format!("it reaches {limit} in {when}"))
}

fn limit_of(limit: Limit, bytes: u64) -> String {
    match limit {
        Limit::Host => format!("the end of its host's {}", size(bytes)),
        _ => format!("its {}'s limit of {}", limit.name(), size(bytes)),
    }
}
