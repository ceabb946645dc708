//! The replays that give one answer and no rows: `--compare` and `--requests`.

use std::{ops::Range, path::Path};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    input::{cannot_replay, open, open_recording},
    limits::MemoryLimit,
    moment::{Bounds, Moment},
    requests::{self, Entry, Log},
    selection::{Selection, Selector},
};
use crate::{
    analysis::{
        compare::{self, Run},
        requests::Request,
    },
    output::{self, requests::Requests},
    record::{Record, WallClock},
};

pub fn compare(
    paths: [&Path; 2],
    selection: &Selection,
    output: &output::Settings,
) -> Result<Vec<u8>> {
    let memory = MemoryLimit::from_now();
    let read = |path| -> Result<Run> {
        let (mut recording, selection) = open_recording(path, selection, output)?;
        let mut run = Run::new(&output.meanings);
        Selector::new(&selection, output, memory)
            .read_all(&mut *recording, &mut |record| {
                if let Some(record) = output.view_of(record) {
                    run.record(&record)
                }
            })
            .with_context(|| cannot_replay(path))?;
        Ok(run)
    };
    let (before, after) = (read(paths[0])?, read(paths[1])?);
    memory.check_room(before.kib_to_compare() + after.kib_to_compare())?;
    Ok(output::compare::encode(&compare::compare(before, after), output.format))
}

pub fn requests(
    path: &Path,
    requests_path: &Path,
    selection: &Selection,
    output: &output::Settings,
) -> Result<Vec<u8>> {
    let Log { entries, remedy } = requests::read(open(requests_path, output)?)
        .with_context(|| format!("cannot read the requests in {}", requests_path.display()))?;
    // `--since` and `--until` choose requests, not pauses: a request that ends inside the window
    // may have met a pause before it.
    let (mut recording, selection) =
        open_recording(path, &around(&entries, path, selection), output)?;
    let at_any_time = Selection { bounds: Bounds::default(), ..selection.clone() };
    let mut selector = Selector::new(&at_any_time, output, MemoryLimit::from_now());
    let (mut standstills, mut attached_at, mut gaps) = (Requests::new(output), None, Vec::new());
    let mut answer = || -> Result<_> {
        selector.read_all(&mut *recording, &mut |record| {
            match record {
                Record::Process(process) => attached_at = attached_at.or(process.time_ns),
                Record::Gap(gap) if let Some(time) = gap.time() => return gaps.push(time),
                _ => {}
            }
            standstills.record(record);
        })?;
        let traced = attached_at.unwrap_or(0)..selector.latest;
        Ok((within(&entries, &selector.clock, &traced, &gaps, selection.bounds)?, traced))
    };
    let (requests, traced) = answer().with_context(|| cannot_replay(path))?;
    let outside = (entries.len() - requests.len()) as u64;
    standstills.answer(requests, traced, outside).map_err(|doubt| anyhow!("{doubt}. {remedy}"))
}

/// Of a history, only the files from the start of the log on need be read.
fn around(entries: &[Entry], path: &Path, selection: &Selection) -> Selection {
    let starts = entries.iter().filter_map(|entry| entry.end.checked_sub(entry.duration).ok());
    let first = starts.min().filter(|_| path.is_dir()).map(Moment::At);
    let bounds = Bounds { since: selection.bounds.since.or(first), ..selection.bounds };
    Selection { bounds, ..selection.clone() }
}

/// The requests that lie in the time `traced`, meet none of its `gaps` and end within `bounds`, in
/// the times of a trace that had this clock.
fn within(
    entries: &[Entry],
    clock: &WallClock,
    traced: &Range<u64>,
    gaps: &[Range<u64>],
    bounds: Bounds,
) -> Result<Vec<Request>> {
    let (first, last) = clock.time_at(0).zip(clock.time_at(traced.end)).context(
        "it has no `start` record with its time, so its pauses cannot be matched with requests: \
         keep that record",
    )?;
    bounds.check(clock)?;
    let window = bounds.resolve(clock);
    let (mut requests, mut ambiguous) = (Vec::new(), 0);
    for entry in entries {
        let ending_at = |end: u64| {
            let start = end.checked_sub(entry.duration.as_nanos().try_into().ok()?)?;
            let latest = end.checked_add(entry.slack_ns)?;
            let is_in_gap = gaps.iter().any(|gap| start < gap.end && latest > gap.start);
            (start >= traced.start && latest <= traced.end && !is_in_gap).then_some(start..end)
        };
        let mut possible = clock.moments_of(entry.end).filter_map(ending_at);
        match (possible.next(), possible.next()) {
            (Some(time), None) if window.contains(&time.end) => {
                requests.push(Request { time, slack_ns: entry.slack_ns, pid: entry.pid })
            }
            (Some(_), Some(_)) => ambiguous += 1,
            _ => {}
        }
    }
    if ambiguous > 0 {
        log::warn!(
            "the clock was set back during the recording, so some times came twice: the requests \
             that end at those are ignored ({ambiguous})"
        );
    }
    let ends = || entries.iter().map(|entry| entry.end);
    ensure!(
        !requests.is_empty(),
        "no request lies in the time replayed: it is from {first:.3} to {last:.3}, and the \
         requests end from {:.3} to {:.3}. Check their time zone, and --since and --until",
        ends().min().unwrap_or_default(),
        ends().max().unwrap_or_default(),
    );
    Ok(requests)
}
