//! Finds the functions of HotSpot that stand in for its USDT probes: by their symbols, or else by
//! the strings of its logs.

use anyhow::{Context, Result, ensure};

use super::classes::{self, Classes};
use crate::{
    binary::Binary,
    code::{
        arch::Parameter::{Int, Word},
        locate::{self, Found},
    },
    probe::Route,
};

pub const EVALUATE: &str = "_ZN12VM_Operation8evaluateEv";
/// A prefix, because later JDKs add parameters. Argument 6, `allMemoryPoolsAffected`, is true for
/// G1's mixed pauses.
pub const MANAGER_END: &str = "_ZN15GCMemoryManager6gc_endEbbbbN7GCCause5CauseEb";
pub const CAUSE_TO_STRING: &str = "_ZN7GCCause9to_stringENS_5CauseE";

pub struct Functions<'a> {
    pub route: Route,
    /// Does one VM operation.
    pub evaluate: Found<'a>,
    /// The two ends of a gc span, and of a manager's span.
    pub gc_span: [Found<'a>; 2],
    pub manager_span: [Found<'a>; 2],
    pub cause_to_string: Result<Found<'a>>,
}

impl<'a> Functions<'a> {
    pub fn named(binary: &'a Binary) -> Result<Self> {
        let symbol = |name| locate::symbol(binary, name);
        let begin = symbol("_ZN15VM_GC_Operation15notify_gc_beginEb")?;
        let end = symbol("_ZN15VM_GC_Operation13notify_gc_endEv")?;
        ensure!(begin.code != end.code, "the linker has merged notify_gc_begin and notify_gc_end");
        Ok(Self {
            route: Route::Symbols,
            evaluate: symbol(EVALUATE)?,
            gc_span: [begin, end],
            manager_span: [symbol("_ZN15GCMemoryManager8gc_beginEbbb")?, symbol(MANAGER_END)?],
            cause_to_string: symbol(CAUSE_TO_STRING),
        })
    }

    pub fn unnamed(binary: &'a Binary, classes: &Classes) -> Result<Self> {
        let evaluate = unnamed_evaluate(binary)?.named("VM_Operation::evaluate");
        let [end, to_string] = unnamed_cause_functions(binary)?;
        // `gc_begin` and `gc_end` both use the global list of all pools. In Java 8, `gc_end` uses
        // one more global, at a lower address.
        let pools = end.globals()?.pop_last().with_context(|| format!("{end} has no pools"))?;
        let begin = locate::users_of_global(binary, pools);
        let begin = begin.that(&format!("is not {end}"), |it| it.code != end.code);
        let is_alike = |it: &Found| it.callees().and(end.callees()).between(1..=8).is_ok();
        let begin = begin.taking(&[Word, Int, Int, Int]).that("reads the same clock", is_alike);
        let begin = begin.one()?.named("GCMemoryManager::gc_begin");
        Ok(Self {
            route: Route::Code,
            evaluate,
            gc_span: unnamed_gc_span(binary, classes)?,
            manager_span: [begin, end],
            cause_to_string: Ok(to_string),
        })
    }
}

/// Finds `GCMemoryManager::gc_end`, which is passed the cause, and `GCCause::to_string`.
pub fn unnamed_cause_functions(binary: &Binary) -> Result<[Found<'_>; 2]> {
    let to_string = locate::users_of(binary, "ILLEGAL VALUE - last gc cause").one()?;
    let to_string = to_string.named("GCCause::to_string");
    let end = to_string.callers().taking(&[Word, Int, Int, Int, Int, Int]).one()?;
    Ok([end.named("GCMemoryManager::gc_end"), to_string])
}

/// The JVM calls this with the error's message, when its heap or its metaspace has run out.
pub fn out_of_memory_report(binary: &Binary) -> Result<Found<'_>> {
    let unnamed = |_| locate::users_of(binary, "Terminating due to java.lang.OutOfMemory").one();
    locate::symbol(binary, "_Z25report_java_out_of_memoryPKc").or_else(unnamed)
}

fn unnamed_evaluate(binary: &Binary) -> Result<Found<'_>> {
    let logger = locate::users_of_whole(binary, "begin ").one();
    logger.or_else(|error| evaluate_in_java_8(binary).or(Err(error)))
}

/// In Java 8, `VM_Operation::evaluate` has no log message to find it by. The functions that run
/// nested and queued operations both call it, and it calls one virtual method, the operation's
/// `doit`.
fn evaluate_in_java_8(binary: &Binary) -> Result<Found<'_>> {
    let virtual_calls = |it: &Found| it.decode().map_or(0, |code| code.virtual_calls());
    let nested = locate::users_of(binary, "Nested VM operation").one()?;
    let in_loop = locate::users_of(binary, "Executing VM operation").one()?.callees();
    let queued =
        in_loop.that("asks the operation about itself", |it| virtual_calls(it) > 2).one()?;
    let shared = nested.callees().and(queued.callees());
    shared.that("calls one virtual method", |it| virtual_calls(it) == 1).one()
}

/// Finds `notify_gc_begin` and `notify_gc_end`. They exist only to fire USDT probes, so in a build
/// without those they are empty. A few operations call both directly, and all of those must call
/// the same two.
fn unnamed_gc_span<'a>(binary: &'a Binary, classes: &Classes) -> Result<[Found<'a>; 2]> {
    const CALLERS: [&str; 4] =
        ["CGC_Operation", "G1Concurrent", "G1PauseRemark", "ParallelGCSystemGC"];
    let callers = classes.iter().filter(|(_, name)| CALLERS.contains(&name.as_str()));
    let methods = callers.flat_map(|(&vtable, _)| classes::methods(binary, vtable));
    let is_empty = |it: &Found| it.decode().is_ok_and(|code| code.is_empty());
    let empty_callees = |it: &Found<'a>| it.callees().that("does nothing", is_empty).exactly();
    let methods = locate::among(binary, "that a collector's operation has", methods);
    let pauses = methods.that("calls two empty functions", |it| empty_callees(it).is_ok());
    let pauses = pauses.between(1..=CALLERS.len())?;
    let [begin, end] = pauses[0].in_call_order(empty_callees(&pauses[0])?)?;
    ensure!(
        pauses.iter().all(|it| it.calls(&begin) && it.calls(&end)),
        "they call several empty functions"
    );
    Ok([
        begin.named("VM_GC_Operation::notify_gc_begin"),
        end.named("VM_GC_Operation::notify_gc_end"),
    ])
}
