//! Finds the functions in which Ruby pauses: by their symbols, or else by the assertion with which
//! every pause begins.

use anyhow::{Result, ensure};

use crate::{
    binary::Binary,
    code::{
        arch::FlagBit,
        locate::{self, Found},
    },
};

/// Part of an error that only `gc_start` raises.
pub const GC_START_STRING: &str = "gc_profile malloc";
const ASSERTION: &str = "during_gc != 0";
/// More functions than any release has that begin a pause.
const MAX_PAUSERS: usize = 16;

/// The functions of Ruby 3.3 and later that pause the program if there is work to do.
pub struct Functions<'a> {
    pub pausers: Vec<Found<'a>>,
    /// `gc_sweep`, which they call once marking is over.
    pub sweep: Result<Vec<Found<'a>>>,
}

pub fn clones<'a>(binary: &'a Binary, name: &str) -> Result<Vec<Found<'a>>> {
    Ok(binary.function_with_clones(name)?.iter().map(|clone| Found::of(binary, clone)).collect())
}

impl<'a> Functions<'a> {
    pub fn named(binary: &'a Binary) -> Result<Self> {
        let [start, resume, rest] =
            ["gc_start", "gc_continue", "gc_rest"].map(|it| clones(binary, it));
        Ok(Self { pausers: [start?, resume?, rest?].concat(), sweep: clones(binary, "gc_sweep") })
    }

    /// Fails if a pause can also begin in a caller into which one of them was inlined. Every such
    /// place has the assertion, and so has the function that runs the last finalizers.
    pub fn check_complete(&self, binary: &Binary) -> Result<()> {
        let others = locate::users_of(binary, ASSERTION);
        let others = others.that("has no probe", |it| !it.is_among(&self.pausers));
        others.between(0..=1).map(drop)
    }

    /// Finds them in a stripped build. Four functions have the assertion: the three that
    /// [`Self::named`] finds, and the one that runs the last finalizers. A fifth would be a kind of
    /// pause that ugc misses, so it fails the search.
    pub fn unnamed(binary: &'a Binary) -> Result<Self> {
        let asserters = locate::users_of(binary, ASSERTION).exactly::<4>()?;
        let pausers = Pausers::among(binary, &asserters)?;
        let sweeps = |it: &Found| it.calls(&pausers.sweep_step);
        let sweepers = pausing(binary, &asserters).that("calls gc_sweep_step", sweeps).exactly()?;
        let [first, second] = sweepers.map(|it| it.named("gc_continue or gc_rest"));
        Ok(Self { sweep: pausers.sweep(), pausers: vec![pausers.start, first, second] })
    }
}

/// The functions that set `during_gc`, and so begin a pause. In a release that has the assertion,
/// every function that uses it must be among them, which shows that none was missed.
pub fn raisers(binary: &Binary, during_gc: FlagBit) -> Result<Vec<Found<'_>>> {
    let raisers = locate::raisers_of(binary, during_gc).between(3..=MAX_PAUSERS)?;
    let asserters = locate::users_of(binary, ASSERTION).between(0..=MAX_PAUSERS)?;
    let is_whole = asserters.iter().all(|it| it.is_among(&raisers));
    ensure!(is_whole, "one of its pauses begins in a way that ugc does not know");
    Ok(raisers)
}

/// All the functions that begin a pause, with `gc_start` and `gc_sweep_step` identified by their
/// relations to those.
pub struct Pausers<'a, 'b> {
    functions: &'b [Found<'a>],
    start: Found<'a>,
    sweep_step: Found<'a>,
}

impl<'a, 'b> Pausers<'a, 'b> {
    /// `gc_start` is known by its string. `gc_sweep_step` is the one function that several of
    /// `functions` call and `gc_start` does not. The callees of those that call `gc_start` are not
    /// considered: they allocate too, and so have many other callees in common.
    pub fn among(binary: &'a Binary, functions: &'b [Found<'a>]) -> Result<Self> {
        let start = pausing(binary, functions).using(GC_START_STRING).one()?.named("gc_start");
        let plain = functions.iter().filter(|it| !it.calls(&start));
        let callees = plain.flat_map(Found::branch_targets);
        let is_step = |it: &Found| {
            let callers = functions.iter().filter(|pauser| pauser.calls(it));
            callers.count() > 1 && !start.calls(it) && !it.is_among(functions)
        };
        let step = locate::among(binary, "that a pause calls", callees).that("sweeps", is_step);
        let sweep_step = step.one()?.named("gc_sweep_step");
        Ok(Self { functions, start, sweep_step })
    }

    pub fn sweep(&self) -> Result<Vec<Found<'a>>> {
        let callers = self.sweep_step.callers();
        let sweep = callers.that("begins no pause", |it| !it.is_among(self.functions)).one()?;
        Ok(vec![sweep.named("gc_sweep")])
    }
}

fn pausing<'a>(binary: &'a Binary, functions: &[Found]) -> locate::Candidates<'a> {
    locate::among(binary, "that begins a pause", functions.iter().map(|it| it.code.start))
}
