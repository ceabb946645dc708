//! Finds the functions at whose entries SpiderMonkey starts and stops its own clocks.

use anyhow::Result;

use crate::{
    binary::Binary,
    code::{
        arch::Parameter::{Int, Word},
        locate::{self, Found},
    },
    probe::Route,
};

/// The format of a collection's time in both logs. Their headers and totals lack it.
const TIME_FORMAT: &str = "%10.6f";

pub struct Minor<'a> {
    /// `Nursery::collect`, which returns at once if the nursery is disabled.
    pub collect: Found<'a>,
    /// `Nursery::sendTelemetry(reason, time, was_empty, ...)`, which it calls after each real
    /// collection.
    pub report: Found<'a>,
}

pub struct Slice<'a> {
    /// `Statistics::beginSlice(zones, options, budget, reason, ...)`.
    pub begin: Found<'a>,
    pub end: Found<'a>,
    /// Whether those are the parameters of `begin`.
    pub has_reason: bool,
}

pub fn pauses(binary: &Binary) -> (Route, Result<Minor<'_>>, Result<Slice<'_>>) {
    match (named_minor(binary), named_slice(binary)) {
        (Err(_), Err(_)) => (Route::Code, unnamed_minor(binary), unnamed_slice(binary)),
        (minor, slice) => (Route::Symbols, minor, slice),
    }
}

fn named_minor(binary: &Binary) -> Result<Minor<'_>> {
    Ok(Minor {
        collect: locate::symbol(binary, "_ZN2js7Nursery7collectE")?,
        report: locate::symbol(binary, "_ZN2js7Nursery13sendTelemetryEN2JS8GCReasonE")?,
    })
}

fn named_slice(binary: &Binary) -> Result<Slice<'_>> {
    let begin = binary.function_with_prefix("_ZN2js7gcstats10Statistics10beginSliceE")?;
    let end = locate::symbol(binary, "_ZN2js7gcstats10Statistics8endSliceE")?;
    // `SliceBudget` has moved between namespaces, so the mangled parameters are matched in two
    // parts, on either side of its namespace.
    let parameters = ["ERKNS0_11ZoneGCStatsEN2JS9GCOptionsERKNS", "11SliceBudgetENS5_8GCReason"];
    let has_reason = parameters.iter().all(|part| begin.name.contains(part));
    Ok(Slice { begin: Found::of(binary, &begin), end, has_reason })
}

fn unnamed_minor(binary: &Binary) -> Result<Minor<'_>> {
    let log = locate::users_of(binary, "MinorGC:").using(TIME_FORMAT).one()?;
    let collect = log.callers().one()?.named("js::Nursery::collect");
    let report = collect.callees().taking(&[Word, Int, Word, Int]).one()?;
    Ok(Minor { collect, report: report.named("js::Nursery::sendTelemetry") })
}

fn unnamed_slice(binary: &Binary) -> Result<Slice<'_>> {
    let log = locate::users_of(binary, "MajorGC:").using(TIME_FORMAT).one()?;
    let end = log.callers().one()?.named("js::gcstats::Statistics::endSlice");
    let begin = end.callers().one()?.callees().taking(&[Word, Word, Int, Word, Int]).one()?;
    Ok(Slice { begin: begin.named("js::gcstats::Statistics::beginSlice"), end, has_reason: true })
}
