//! The verdicts that lead a summary. Each gives its evidence, and says what to do.
//!
//! An alarm needs both a cause and a cost: the pauses of a healthy program on a busy host also wait
//! for a CPU, but for too little time to matter. docs/findings.md lists the thresholds.

mod evidence;

pub use self::evidence::Evidence;
use super::{
    live::{Growth, Source},
    units::{count, percent, size, time},
};
use crate::{
    record::{Finding, Summary},
    sys::text::printable,
};

const MILLISECOND: u64 = 1_000_000;
/// A cost matters if it is this much in all...
const MIN_COST_NS: u64 = 100 * MILLISECOND;
/// ...and either this share of the time, or this long at once.
const MIN_COST_SHARE: f64 = 0.01;
const NOTICEABLE_NS: u64 = 50 * MILLISECOND;
/// A stop this long, or this share of the time stopped, is an alarm whatever its cause.
const LONG_STOP_NS: u64 = 200 * MILLISECOND;
const MUCH_STOPPED_SHARE: f64 = 0.1;
/// The share of time in mark assists that is an alarm. A healthy Go program spends a little on them
/// in most cycles.
const MUCH_ASSIST_SHARE: f64 = 0.05;
/// A finding needs at least this many pauses, so that a one-off is not reported. Explicit ones must
/// also take this share of the time paused.
const MIN_EXPLICIT_PAUSES: u64 = 3;
const MIN_EXPLICIT_SHARE: f64 = 0.1;
const MIN_MINOR_PAUSES: u64 = 10;
/// An all-clear needs this much time, or this many pauses.
const MIN_CLEAR_NS: u64 = 5000 * MILLISECOND;
const MIN_CLEAR_PAUSES: u64 = 100;

/// What an all-clear says if it does not cover leaks.
pub const LEAK_UNTOLD: &str = "To tell whether it leaks takes a longer trace";

/// Everything from which the findings of one summary are drawn.
pub struct Case<'a> {
    pub summary: &'a Summary,
    pub evidence: &'a Evidence,
    pub growth: Option<Growth>,
    /// Whether the records come from a recording that holds only some of the collections.
    pub is_filtered: bool,
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn alarm(name: &'static str, text: String) -> Finding {
    Finding { name, alarm: true, text }
}

fn remark(name: &'static str, text: String) -> Finding {
    Finding { name, alarm: false, text }
}

impl Case<'_> {
    /// The findings, of which there is always at least one.
    pub fn findings(&self) -> Vec<Finding> {
        let outside_cause = self.waits().or_else(|| self.safepoints());
        // Advice on the collector would mislead where the collector is not what is slow.
        let cost = if outside_cause.is_none() { self.cost() } else { None };
        let mut findings = Vec::from_iter(
            [
                outside_cause,
                self.leak(),
                self.explicit(),
                self.memory_stalls(),
                self.promotion(),
                cost,
                self.gaps(),
            ]
            .into_iter()
            .flatten(),
        );
        if findings.is_empty() {
            findings.push(self.all_clear());
        }
        findings
    }

    fn matters(&self, cost_ns: u64, longest_ns: u64) -> bool {
        cost_ns >= MIN_COST_NS
            && (share(cost_ns, self.summary.whole_ns()) >= MIN_COST_SHARE
                || longest_ns >= NOTICEABLE_NS)
    }

    fn pause_count(&self) -> u64 {
        self.summary.all_pauses.as_ref().map_or(0, |pauses| pauses.count)
    }

    fn longest_pause_ns(&self) -> u64 {
        self.summary.all_pauses.as_ref().map_or(0, |pauses| pauses.max_ns)
    }

    /// Finds pauses that were long because the collector had to wait: for a CPU, a disk or a lock.
    fn waits(&self) -> Option<Finding> {
        let e = self.evidence;
        let for_cpu_ns = e.runqueue_ns.saturating_add(e.throttled_ns);
        let asleep_ns = e.blocked_ns.saturating_add(e.paging_ns);
        let (name, wait_ns, what, remedy) = if e.explained_ns == 0 {
            let remedy = "run with --why to see whether it waits for a CPU, a disk or a lock";
            ("off-cpu", e.off_cpu_ns, "spent off the CPU", remedy)
        } else if for_cpu_ns >= asleep_ns && e.throttled_ns >= e.runqueue_ns {
            let what = "waiting for a CPU, throttled by its cgroup's quota";
            ("cpu-throttled", for_cpu_ns, what, "raise or remove the CPU limit")
        } else if for_cpu_ns >= asleep_ns {
            let remedy = "move other load off the host, or give the process a higher CPU weight";
            ("cpu-contention", for_cpu_ns, "waiting for a CPU that others were using", remedy)
        } else if e.paging_ns >= e.blocked_ns {
            let remedy = "add memory, or keep the heap out of swap";
            ("page-faults", asleep_ns, "waiting for pages to be read from disk", remedy)
        } else {
            let remedy =
                "look for a finalizer that does I/O or takes a lock, or a GC log on a slow disk";
            ("blocked", asleep_ns, "spent asleep", remedy)
        };
        let whole_ns = if e.explained_ns == 0 { e.sampled_ns } else { e.explained_ns };
        (wait_ns > whole_ns / 2 && self.matters(wait_ns, self.longest_pause_ns())).then(|| {
            let text = format!(
                "Most of the time in pauses was {what}: {} of {} ({}), and the longest pause took \
                 {}. Don't tune the GC: {remedy}.",
                time(wait_ns),
                time(whole_ns),
                percent(share(wait_ns, whole_ns)),
                time(self.longest_pause_ns()),
            );
            alarm(name, text)
        })
    }

    fn safepoints(&self) -> Option<Finding> {
        let s = self.summary;
        let stalls = s.stalls.iter().find(|stall| stall.name == "safepoint")?;
        let is_most = stalls.total_ns > s.stopped_ns / 2;
        (is_most && self.matters(stalls.total_ns, stalls.max_ns)).then(|| {
            let means = if &*s.language == "java" { " with -XX:+SafepointTimeout" } else { "" };
            let text = format!(
                "Most of the time stopped was waiting for threads to reach a safepoint: {} of {}, \
                 and up to {} at once. Don't tune the GC: find the slow thread{means}.",
                time(stalls.total_ns),
                time(s.stopped_ns),
                time(stalls.max_ns),
            );
            alarm("safepoint", text)
        })
    }

    fn leak(&self) -> Option<Finding> {
        let (source, leak) = self.growth.and_then(|growth| Some((growth.source, growth.leak?)))?;
        let (name, subject) = match source {
            Source::LiveHeap(_) => ("heap-growth", "The live heap"),
            Source::Resident => ("resident-growth", "Resident memory (there are no heap sizes)"),
        };
        let is_telling = source != Source::Resident || &*self.summary.language != "java";
        let meaning = if is_telling {
            "It is a leak, unless a cache is still filling. Compare two heap dumps"
        } else {
            "A healthy JVM also grows until it has touched all of its heap. For ZGC and \
             Shenandoah, --concurrent shows the live heap"
        };
        let text = format!(
            "{subject} grows by {} a minute: from {} to {} in {}, without levelling off. \
             {meaning}.",
            size((leak.bytes_per_second * 60.0) as u64),
            size(leak.from_bytes),
            size(leak.to_bytes),
            time(leak.span_ns),
        );
        Some(Finding { name, alarm: is_telling, text })
    }

    fn explicit(&self) -> Option<Finding> {
        let Evidence {
            explicit_pauses,
            explicit_ns,
            ref explicit_reason,
            has_inferred_explicit,
            ..
        } = *self.evidence;
        let is_habit = explicit_pauses >= MIN_EXPLICIT_PAUSES || explicit_ns >= MIN_COST_NS;
        let of_paused = share(explicit_ns, self.summary.gc_ns).min(1.0);
        (is_habit && of_paused >= MIN_EXPLICIT_SHARE).then(|| {
            let pauses = match explicit_reason {
                Some(reason) => {
                    format!(
                        "{} with the reason {}",
                        count(explicit_pauses, "pause"),
                        printable(reason)
                    )
                }
                None if has_inferred_explicit => {
                    format!("at least {} from gc.collect()", count(explicit_pauses, "pause"))
                }
                None => count(explicit_pauses, "pause"),
            };
            let caller = self.summary.triggers.iter().find(|trigger| trigger.explicit);
            let place =
                caller.map(|caller| format!(" at {}", printable(&caller.at))).unwrap_or_default();
            let text = format!(
                "The program calls for collections itself: {pauses} took {}, {} of the time in \
                 pauses. Remove the call{place}, unless it is intended.",
                time(explicit_ns),
                percent(of_paused),
            );
            alarm("explicit-gc", text)
        })
    }

    fn memory_stalls(&self) -> Option<Finding> {
        let (s, assist_ns) = (self.summary, self.evidence.assist_ns);
        let stalls = s.stalls.iter().filter(|stall| !stall.pause);
        let stalled_ns = s.thread_stalled_ns.saturating_sub(assist_ns);
        let text = match stalls.max_by_key(|stall| stall.total_ns) {
            Some(stalls) if self.matters(stalls.total_ns, stalls.max_ns) => format!(
                "{} took {}, and the longest {}",
                count(stalls.count, &format!("{} stall", stalls.name)),
                time(stalls.total_ns),
                time(stalls.max_ns),
            ),
            None if self.matters(stalled_ns, stalled_ns) => {
                format!("they have waited for {}, and still do", time(stalled_ns))
            }
            _ if assist_ns >= MIN_COST_NS
                && share(assist_ns, s.whole_ns()) >= MUCH_ASSIST_SHARE =>
            {
                format!("they were made to help with marking for {}", time(assist_ns))
            }
            _ => return None,
        };
        let text = format!(
            "Threads stall for memory: in {}, {text}. The collector cannot keep up: give it a \
             larger heap, or allocate less.",
            time(s.elapsed_ns)
        );
        Some(alarm("memory-stalls", text))
    }

    fn promotion(&self) -> Option<Finding> {
        let Evidence { minor_pauses, nursery_bytes, promoted_bytes, .. } = *self.evidence;
        let is_costly = self.matters(self.summary.gc_ns, self.longest_pause_ns());
        let is_most = minor_pauses >= MIN_MINOR_PAUSES && promoted_bytes > nursery_bytes / 2;
        (is_costly && is_most).then(|| {
            let text = format!(
                "The nursery promotes most of its contents: {} of {} ({}) in {}. Objects outlive \
                 it, so each is copied: make it larger, or hold on to them for less time.",
                size(promoted_bytes),
                size(nursery_bytes),
                percent(share(promoted_bytes, nursery_bytes)),
                count(minor_pauses, "minor collection"),
            );
            alarm("promotion", text)
        })
    }

    fn cost(&self) -> Option<Finding> {
        let s = self.summary;
        let longest_ns = s.longest_stop_ns()?;
        let is_much = s.stopped_ns >= MIN_COST_NS && s.stopped_fraction >= Some(MUCH_STOPPED_SHARE);
        let (name, verdict, remedy) = match (is_much, longest_ns >= LONG_STOP_NS) {
            (true, _) => (
                "much-time-stopped",
                "Much time is lost",
                "Allocate less, or give the heap more room",
            ),
            (_, true) => (
                "long-pause",
                "A pause was long",
                "Shrink the live heap, or choose a concurrent collector",
            ),
            _ => return None,
        };
        let is_collectors = s.current_pause_ns.is_none()
            && self.evidence.explained_ns > s.stopped_ns / 2
            && (is_much || longest_ns == self.longest_pause_ns());
        let remedy = if is_collectors { remedy } else { "Run with --why --stalls to see why" };
        Some(alarm(name, format!("{verdict}: {}. {remedy}.", self.time_stopped())))
    }

    fn time_stopped(&self) -> String {
        let s = self.summary;
        match s.longest_stop_ns() {
            Some(longest_ns) => format!(
                "it stood still for {} of {}, and at most for {}",
                percent(s.stopped_fraction.unwrap_or(0.0)),
                time(s.elapsed_ns),
                time(longest_ns)
            ),
            None => format!("it did not pause in {}", time(s.elapsed_ns)),
        }
    }

    fn gaps(&self) -> Option<Finding> {
        let Summary { lost_hits, untraced_processes, .. } = *self.summary;
        let mut causes = Vec::new();
        if lost_hits > 0 {
            causes.push(format!("ugc lost {}", count(lost_hits, "event")));
        }
        if untraced_processes > 0 {
            causes.push(format!(
                "ugc traced only a sample of a large or churning pool, and left out {}",
                count(untraced_processes, "process")
            ));
        }
        if self.is_filtered {
            causes.push("the recording was made with -M, -F, --where, --explicit or -S".into());
        }
        let text =
            format!("Collections may be missing, because {}.", causes.join(", and because "));
        (!causes.is_empty()).then(|| remark("incomplete", text))
    }

    fn all_clear(&self) -> Finding {
        let has_many_cheap_pauses = self.pause_count() >= MIN_CLEAR_PAUSES
            && self.summary.stopped_fraction < Some(MUCH_STOPPED_SHARE);
        if self.summary.elapsed_ns < MIN_CLEAR_NS && !has_many_cheap_pauses {
            let text = format!("Too little was seen to judge: {}.", self.time_stopped());
            return remark("too-little-data", text);
        }
        let memory = match self.growth.filter(|growth| growth.is_judged) {
            Some(Growth { source, first_bytes, last_bytes, .. }) => {
                format!(
                    "Its {} went from {} to {}",
                    source.name(),
                    size(first_bytes),
                    size(last_bytes)
                )
            }
            None => LEAK_UNTOLD.into(),
        };
        remark("nothing-wrong", format!("Nothing is wrong: {}. {memory}.", self.time_stopped()))
    }
}
