//! Finds the functions at whose entries SpiderMonkey starts and stops its own clocks.

use anyhow::{Context, Result, ensure};

use crate::{
    arch::argument,
    binary::{Binary, Symbol},
    locate::{self, Function, words},
    runtime::{major_minor, plan::Route},
    value::Value,
};

/// The release whose calls and arguments are known without symbols: that of Debian 12.
const KNOWN_STRIPPED: u32 = 102;

pub struct Minor<'a> {
    /// `Nursery::collect`, which returns at once if the nursery is disabled.
    pub collect: Symbol<'a>,
    /// `Nursery::sendTelemetry(reason, ...)`, which it calls after each real collection.
    pub report: Symbol<'a>,
}

pub struct Slice<'a> {
    pub begin: Symbol<'a>,
    pub end: Symbol<'a>,
    /// Where the reason is at the entry of `begin`, if its parameters are known.
    pub reason: Option<Value>,
}

pub fn pauses<'a>(
    binary: &'a Binary,
    version: Option<&str>,
) -> (Route, Result<Minor<'a>>, Result<Slice<'a>>) {
    let is_known = version.and_then(major_minor).is_some_and(|(major, _)| major == KNOWN_STRIPPED);
    match (named_minor(binary), named_slice(binary)) {
        (Err(_), Err(_)) if is_known => (Route::Code, unnamed_minor(binary), unnamed_slice(binary)),
        (minor, slice) => (Route::Symbols, minor, slice),
    }
}

fn named_minor(binary: &Binary) -> Result<Minor<'_>> {
    Ok(Minor {
        collect: binary.function_with_prefix("_ZN2js7Nursery7collectE")?,
        report: binary.function_with_prefix("_ZN2js7Nursery13sendTelemetryEN2JS8GCReasonE")?,
    })
}

fn named_slice(binary: &Binary) -> Result<Slice<'_>> {
    let begin = binary.function_with_prefix("_ZN2js7gcstats10Statistics10beginSliceE")?;
    let end = binary.function_with_prefix("_ZN2js7gcstats10Statistics8endSliceE")?;
    // `SliceBudget` has moved between namespaces, so the mangled parameters are matched in two
    // parts, on either side of its namespace.
    let known_arguments =
        ["ERKNS0_11ZoneGCStatsEN2JS9GCOptionsERKNS", "11SliceBudgetENS5_8GCReason"];
    let is_known = known_arguments.iter().all(|part| begin.name.contains(part));
    Ok(Slice { begin, end, reason: is_known.then(slice_reason) })
}

/// In `beginSlice(this, zones, options, budget, reason, ...)`.
fn slice_reason() -> Value {
    argument(4).unsigned()
}

/// `collect` is the caller of the function that logs a minor collection.
fn unnamed_minor(binary: &Binary) -> Result<Minor<'static>> {
    let root = "_ZN2JS21DisableNurseryStringsEP9JSContext";
    let [_, collect, logger] = way_to_log(binary, root, "MinorGC: %7zu %14p %10.6f")?;
    let report = telemetry_sender(binary, &collect, &logger)?;
    Ok(Minor {
        collect: Symbol::unnamed("the minor collector", &collect),
        report: Symbol::unnamed("the report of a minor collection", &report),
    })
}

/// `endSlice` is the caller of the function that logs a slice, and its caller calls `beginSlice`.
fn unnamed_slice(binary: &Binary) -> Result<Slice<'static>> {
    let root = "_ZN2JS16NonIncrementalGCEP9JSContextNS_9GCOptionsENS_8GCReasonE";
    let [cycle, end, _] = way_to_log(binary, root, "MajorGC: %7zu %14p %10.6f")?;
    let begin = telemetry_sender(binary, &cycle, &end)?;
    Ok(Slice {
        begin: Symbol::unnamed("the begin of a slice", &begin),
        end: Symbol::unnamed("the end of a slice", &end),
        reason: Some(slice_reason()),
    })
}

/// The last three functions on the way from the export `root` to the one that prints `format`.
fn way_to_log(binary: &Binary, root: &str, format: &str) -> Result<[Function; 3]> {
    const MAX_CALLS: usize = 6;
    let prints_it = |function: &Function| {
        words::mentioned_by(binary, function).any(|text| text.starts_with(format))
    };
    let root = binary.symbol(root)?;
    locate::call_chain(binary, root.range(), MAX_CALLS, prints_it)
        .and_then(|chain| chain.last_chunk().cloned())
        .with_context(|| format!("no symbols, and {} leads to no collector", root.readable_name()))
}

/// The one callee of `caller` that itself sends telemetry. If the compiler inlined differently than
/// expected, there is none, or it is `other`, which is known to be a different function.
fn telemetry_sender(binary: &Binary, caller: &Function, other: &Function) -> Result<Function> {
    let add_telemetry = binary.symbol("_ZN9JSRuntime12addTelemetryEijPKc")?.address;
    let callees = |f: &Function| locate::callees(binary, f).into_iter().flatten();
    let sends = |f: &Function| callees(f).any(|callee| callee.start == add_telemetry);
    let mut senders: Vec<Function> = callees(caller).filter(sends).collect();
    ensure!(
        senders.len() == 1 && senders[0] != *other,
        "no symbols, and its collector is compiled in a way that ugc does not know"
    );
    Ok(senders.remove(0))
}
