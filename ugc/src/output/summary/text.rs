//! The title and the tables of one summary, for people.

use std::collections::BTreeSet;

use crate::{
    analysis::{
        group::Service,
        units::{count, per_minute, percent, size, time, time_range},
    },
    output::grid::{Grid, aligned, known, new as grid, paragraph},
    record::{Bucket, KindSummary, Summary},
    sys::text::{printable, word},
};

/// Names are shown up to this long in an overview. Each summary's title has the whole.
const MAX_NAME_CHARACTERS: usize = 48;
const BAR_WIDTH: u64 = 40;
/// The column in which the tables of times and sizes say what a term means.
const NOTES: usize = 3;

/// What a service's figures are, if it has more than one process.
pub const OF_SEVERAL: &str = "Of several processes, counts and times are sums, shares are means, \
                              and memory is that of the worst.";

pub fn name(summary: &Summary) -> String {
    let name = Service::of(summary).full_name();
    word(&name).chars().take(MAX_NAME_CHARACTERS).collect()
}

/// The time that `summaries` cover together.
pub fn from_to(summaries: &[Summary]) -> String {
    let all = || summaries.iter();
    let dates = all().filter_map(|s| s.time).min().zip(all().filter_map(|s| s.end_time).max());
    if let Some((start, end)) = dates {
        return format!("from {start:.0} to {end:.0}");
    }
    let start_ns = all().map(|s| s.start_ns).min().unwrap_or(0);
    let end_ns = all().map(|s| s.start_ns.saturating_add(s.elapsed_ns)).max().unwrap_or(0);
    format!("from {:.3} s to {:.3} s", start_ns as f64 / 1e9, end_ns as f64 / 1e9)
}

pub fn title(s: &Summary) -> String {
    let (comm, language) = (printable(&s.comm), printable(&s.language));
    let span = from_to(std::slice::from_ref(s));
    let service = Service::of(s).full_name();
    let service = printable(&service);
    let title = match s.pid {
        Some(pid) => format!(
            "\nSummary of {language} process {pid} ({comm}), {span}\n  Service: {service}\n"
        ),
        None => {
            let processes = count(s.processes.unwrap_or(0), "process");
            format!("\nSummary of {language} service {service} ({processes}), {span}\n")
        }
    };
    match s.collector_cpu_ns.zip(s.collector_cpu_fraction) {
        Some((cpu_ns, share)) => {
            format!("{title}  Collector: {} of the CPU time, {}\n", percent(share), time(cpu_ns))
        }
        None => title,
    }
}

pub fn tables(summary: &Summary) -> String {
    let (mut text, lost_hits) = (String::new(), summary.lost_hits);
    if summary.processes > Some(1) {
        text += &format!("\n{}", paragraph("", OF_SEVERAL));
    }
    if lost_hits > 0 {
        text += &format!(
            "\n  {lost_hits} events were lost: collections are missing from these figures.\n"
        );
    }
    if let Some(length) = summary.current_pause_ns {
        text += &format!("\n  It has been in a pause for {}, and still is.\n", time(length));
    } else if summary.kinds.is_empty() {
        let has_lost_time = summary.stopped_ns > 0 || summary.thread_stalled_ns > 0;
        text += if has_lost_time {
            "\n  No whole collection was seen.\n"
        } else {
            "\n  No collections.\n"
        };
    }
    let histogram = histogram(summary.histogram.as_deref().unwrap_or_default());
    let (plain, with_notes) = (&[0][..], &[0, NOTES][..]);
    for (grid, text_columns) in [
        (kinds("KIND", &summary.kinds, "no pause"), plain),
        (kinds("STALL", &summary.stalls, "one thread"), plain),
        (reasons(summary), &[0, 1, 5]),
        (triggers(summary), &[3, 4]),
        (times(summary), with_notes),
        (lost_time(summary), plain),
        (bottlenecks(summary), plain),
        (memory(summary), plain),
        (limit(summary), plain),
        (sizes(summary), with_notes),
        (pools(summary), plain),
        (settings(summary), plain),
        (transitions(summary), plain),
        (histogram, plain),
    ] {
        if grid.len() > 1 {
            text += &format!("\n{}", aligned(&grid, text_columns));
        }
    }
    text
}

/// `unless_pause` is appended to the name of a kind that did not stop the whole process.
fn kinds(title: &str, kinds: &[KindSummary], unless_pause: &str) -> Grid {
    let row = |k: &KindSummary| {
        let name = printable(&k.name);
        let name = if k.pause { name.into() } else { format!("{name} ({unless_pause})") };
        let times = [k.total_ns, k.min_ns, k.mean_ns, k.median_ns, k.p99_ns, k.max_ns].map(time);
        [name, k.count.to_string()]
            .into_iter()
            .chain(times)
            .chain([known(k.cpu_ns, time)])
            .collect()
    };
    grid(
        &[title, "COUNT", "TOTAL", "MIN", "MEAN", "MEDIAN", "P99", "MAX", "CPU"],
        kinds.iter().map(row),
    )
}

fn reasons(summary: &Summary) -> Grid {
    let rows = summary.reasons.iter().map(|it| {
        let name = printable(&it.name);
        vec![
            printable(&it.reason).into(),
            if it.pause { name.into() } else { format!("{name} (no pause)") },
            it.count.to_string(),
            time(it.total_ns),
            known(it.gc_share, percent),
            it.meaning.unwrap_or_default().into(),
        ]
    });
    grid(&["REASON", "KIND", "COUNT", "TOTAL", "OF PAUSES", "MEANING"], rows)
}

fn settings(summary: &Summary) -> Grid {
    let rows =
        summary.config.values().map(|(name, value)| vec![word(&name).into(), value.to_string()]);
    grid(&["SETTING", "VALUE"], rows)
}

fn triggers(summary: &Summary) -> Grid {
    let rows = summary.triggers.iter().map(|trigger| {
        let kind = match (trigger.pause, trigger.explicit) {
            (false, _) => "stall",
            (true, true) => "explicit",
            (true, false) => "automatic",
        };
        let at = printable(&trigger.at).into();
        vec![
            time(trigger.total_ns),
            trigger.count.to_string(),
            time(trigger.max_ns),
            kind.into(),
            at,
        ]
    });
    grid(&["TOTAL", "COUNT", "MAX", "KIND", "TRIGGER"], rows)
}

fn times(s: &Summary) -> Grid {
    let mutator_cpu = s.cpu_ns.zip(s.gc_cpu_ns).map(|(all, gc)| all.saturating_sub(gc));
    let total_cpu = s.cpu_ns.map(|cpu| cpu.saturating_add(s.init_cpu_ns.unwrap_or(0)));
    let running = s.whole_ns().saturating_sub(s.gc_ns);
    let of_total = if s.processes > Some(1) { "(summed over its processes)" } else { "" };
    let rows = [
        ("INIT", s.init_cpu_ns, None, "(before the trace began)"),
        ("MUT", mutator_cpu, Some(running), "(the mutator: the program, outside pauses)"),
        ("GC", s.gc_cpu_ns, Some(s.gc_ns), ""),
        ("TOTAL", total_cpu, Some(s.whole_ns()), of_total),
    ];
    let rows = rows.map(|(name, cpu, elapsed, note)| {
        vec![name.into(), known(cpu, time), known(elapsed, time), note.into()]
    });
    let [cpu, elapsed] = [s.gc_cpu_fraction, s.gc_fraction].map(|share| known(share, percent));
    let share = vec!["%GC".into(), cpu, elapsed, "(pauses only)".into()];
    grid(&["TIME", "CPU", "ELAPSED"], rows.into_iter().chain([share]))
}

/// The table of lost time. It has no rows if the pauses are all that was lost.
fn lost_time(s: &Summary) -> Grid {
    let stopped =
        vec!["process stopped".into(), time(s.stopped_ns), known(s.stopped_fraction, percent)];
    // Several threads may stall at once, so this can exceed 100%.
    let share = (s.whole_ns() > 0).then(|| s.thread_stalled_ns as f64 / s.whole_ns() as f64);
    let stalled = vec!["threads stalled".into(), time(s.thread_stalled_ns), known(share, percent)];
    let has_stalled = s.thread_stalled_ns > 0;
    let rows = [
        (has_stalled || s.stopped_ns != s.gc_ns).then_some(stopped),
        has_stalled.then_some(stalled),
    ];
    grid(&["LOST", "TIME", "OF ELAPSED"], rows.into_iter().flatten())
}

fn bottlenecks(summary: &Summary) -> Grid {
    let rows = summary
        .bottlenecks
        .iter()
        .map(|b| vec![b.name.name().into(), b.count.to_string(), time(b.total_ns)]);
    grid(&["BOTTLENECK", "PAUSES", "TOTAL"], rows)
}

fn memory(s: &Summary) -> Grid {
    let parts = s.memory.iter();
    let parts =
        parts.map(|it| (it.name, Some(it.first_bytes), Some(it.last_bytes), it.bytes_per_second));
    let resident = ("resident", s.rss_first_bytes, s.rss_bytes, s.rss_bytes_per_second);
    let rows = parts.chain([resident]).filter_map(|(name, first, last, rate)| {
        let rate = known(rate.map(|rate| rate as f64), per_minute);
        Some(vec![name.into(), known(first, size), size(last?), rate])
    });
    grid(&["MEMORY", "FIRST", "LAST", "MiB/MIN"], rows)
}

fn limit(s: &Summary) -> Grid {
    let left = known(s.seconds_to_limit_range, |range| time_range(range.map(|it| it as f64)));
    let row = s.limit.map(|limit| vec![limit.name().into(), known(s.limit_bytes, size), left]);
    grid(&["NEAREST LIMIT", "SIZE", "REACHED IN"], row)
}

fn sizes(s: &Summary) -> Grid {
    let rows = [
        ("allocated", s.allocated_bytes),
        ("collected", s.collected_bytes),
        ("promoted", s.promoted_bytes),
        ("copied", s.copied_bytes),
        ("max heap", s.max_heap_bytes),
        ("max live heap", s.max_live_bytes),
        ("max slop", s.max_slop_bytes),
        ("peak total memory", s.peak_total_bytes),
        ("allocated per MUT second", s.allocated_bytes_per_second),
    ];
    let rows = rows.into_iter().filter_map(|(name, bytes)| {
        let note = match name {
            "allocated" => "(at least: the heap is seen only in pauses)",
            "max slop" => "(taken from the system, and not in use)",
            _ => "",
        };
        Some(vec![name.into(), bytes?.to_string(), size(bytes?), note.into()])
    });
    grid(&["HEAP", "BYTES"], rows)
}

fn pools(summary: &Summary) -> Grid {
    let rows = summary.pools.iter().map(|pool| {
        let sizes = [
            Some(pool.peak_used_bytes),
            Some(pool.last_used_bytes),
            pool.committed_bytes,
            pool.max_bytes,
        ];
        let whole = if pool.max_bytes.is_some() { "of max" } else { "of committed" };
        let utilisation = [known(pool.utilisation, percent), whole.into()];
        let cells = sizes.map(|bytes| known(bytes, size)).into_iter().chain(utilisation);
        [printable(&pool.name).into_owned()].into_iter().chain(cells).collect()
    });
    grid(&["POOL", "PEAK", "LAST", "COMMITTED", "MAX", "UTILISATION"], rows)
}

fn transitions(summary: &Summary) -> Grid {
    let names: BTreeSet<&str> =
        summary.transitions.iter().flat_map(|t| [&*t.from, &*t.to]).collect();
    let count = |from: &str, to: &str| {
        summary
            .transitions
            .iter()
            .filter(|t| t.from == from && t.to == to)
            .map(|t| t.count)
            .sum::<u64>()
    };
    let row = |title: &str, cell: &dyn Fn(&str) -> String| {
        [printable(title).into_owned()]
            .into_iter()
            .chain(names.iter().map(|name| cell(name)))
            .collect()
    };
    let rows = names.iter().map(|from| row(from, &|to| count(from, to).to_string()));
    [row("FROM \\ TO", &|name| printable(name).into_owned())].into_iter().chain(rows).collect()
}

fn histogram(buckets: &[Bucket]) -> Grid {
    let most = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    let rows = buckets.iter().map(|bucket| {
        let bar = "#".repeat(bucket.count.saturating_mul(BAR_WIDTH).div_ceil(most) as usize);
        let range = format!("{:>8} .. {}", time(bucket.from_ns), time(bucket.to_ns));
        vec![range, bucket.count.to_string(), format!("|{bar:<0$}|", BAR_WIDTH as usize)]
    });
    grid(&["PAUSE", "COUNT"], rows)
}
