//! A summary for people. Every line but the title is indented, so that a script can tell it from a row.

use std::collections::BTreeSet;

use crate::{
    output::units::{percent, size, time},
    record::{Bucket, KindSummary, Summary},
    text::printable,
};

const BAR_WIDTH: u64 = 40;

type Grid = Vec<Vec<String>>;

pub fn render(summary: &Summary) -> String {
    let Summary { pid, start_ns, elapsed_ns, lost_hits, .. } = summary;
    let (comm, language) = (printable(&summary.comm), printable(&summary.language));
    let (from, to) = (*start_ns as f64 / 1e9, start_ns.saturating_add(*elapsed_ns) as f64 / 1e9);
    let mut text =
        format!("\nSummary of {language} process {pid} ({comm}), from {from:.3} s to {to:.3} s\n");
    if *lost_hits > 0 {
        text += &format!(
            "\n  {lost_hits} hits were lost: collections are missing from these figures.\n"
        );
    }
    if summary.kinds.is_empty() {
        text += "\n  No collections.\n";
    }
    let histogram = histogram(summary.histogram.as_deref().unwrap_or_default());
    for grid in [
        kinds(summary),
        times(summary),
        bottlenecks(summary),
        sizes(summary),
        pools(summary),
        transitions(summary),
        histogram,
    ] {
        if grid.len() > 1 {
            text += &format!("\n{}", aligned(&grid));
        }
    }
    text
}

/// Lays out `grid` with its first column aligned left, and the others aligned right.
fn aligned(grid: &Grid) -> String {
    let width = |column: usize| {
        grid.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..grid.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match column {
                0 => format!("  {cell:<width$}"),
                _ => format!("  {cell:>width$}"),
            });
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    grid.iter().map(line).collect()
}

fn grid(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Grid {
    [head.iter().map(|&title| title.to_owned()).collect()].into_iter().chain(rows).collect()
}

fn known<T>(value: Option<T>, format: fn(T) -> String) -> String {
    value.map_or_else(|| "-".into(), format)
}

fn kinds(summary: &Summary) -> Grid {
    let row = |k: &KindSummary| {
        let name = format!("{}{}", printable(&k.name), if k.pause { "" } else { " (no pause)" });
        let times = [k.total_ns, k.min_ns, k.mean_ns, k.median_ns, k.p99_ns, k.max_ns].map(time);
        [name, k.count.to_string()]
            .into_iter()
            .chain(times)
            .chain([known(k.cpu_ns, time)])
            .collect()
    };
    grid(
        &["KIND", "COUNT", "TOTAL", "MIN", "MEAN", "MEDIAN", "P99", "MAX", "CPU"],
        summary.kinds.iter().map(row),
    )
}

fn times(s: &Summary) -> Grid {
    let mutator_cpu = s.cpu_ns.zip(s.gc_cpu_ns).map(|(all, gc)| all.saturating_sub(gc));
    let total_cpu = s.cpu_ns.map(|cpu| cpu.saturating_add(s.init_cpu_ns.unwrap_or(0)));
    let rows = [
        ("INIT", s.init_cpu_ns, None),
        ("MUT", mutator_cpu, Some(s.elapsed_ns.saturating_sub(s.gc_ns))),
        ("GC", s.gc_cpu_ns, Some(s.gc_ns)),
        ("TOTAL", total_cpu, Some(s.elapsed_ns)),
    ];
    let rows =
        rows.map(|(name, cpu, elapsed)| vec![name.into(), known(cpu, time), known(elapsed, time)]);
    let share =
        vec!["%GC".into(), known(s.gc_cpu_fraction, percent), known(s.gc_fraction, percent)];
    grid(&["TIME", "CPU", "ELAPSED"], rows.into_iter().chain([share]))
}

fn bottlenecks(summary: &Summary) -> Grid {
    let rows = summary
        .bottlenecks
        .iter()
        .map(|b| vec![b.name.name().into(), b.count.to_string(), time(b.total_ns)]);
    grid(&["BOTTLENECK", "PAUSES", "TOTAL"], rows)
}

fn sizes(s: &Summary) -> Grid {
    let rows = [
        ("allocated", s.allocated_bytes),
        ("collected", s.collected_bytes),
        ("promoted", s.promoted_bytes),
        ("max heap", s.max_heap_bytes),
        ("max slop", s.max_slop_bytes),
        ("peak total memory", s.peak_total_bytes),
        ("allocated per MUT second", s.allocated_bytes_per_second),
    ];
    let rows = rows
        .into_iter()
        .filter_map(|(name, bytes)| Some(vec![name.into(), bytes?.to_string(), size(bytes?)]));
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
        let cells = sizes
            .map(|bytes| known(bytes, size))
            .into_iter()
            .chain([known(pool.utilisation, percent)]);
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
