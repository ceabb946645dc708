//! A plan: the probes for one file, and the pairing that makes sense of their hits.
//! It holds no address of any process, so all that map the file share it.

use std::{fmt, ops::Range, rc::Rc};

use anyhow::{Context, Result, ensure};
use bytemuck::Zeroable;
use ugc_common::Recipe;

use super::Wants;
use crate::{
    arch,
    binary::{Binary, Symbol},
    hit::Hit,
    record::Collection,
    value::{Base, Value},
};

/// A JVM takes about 60.
const MAX_SITES: usize = 1024;

/// Turns the hits of one process into collections.
///
/// A missed hit must never cause a wrong duration. Hits are missed before the attach, and when the
/// ring buffer is full; after such a gap the pairing starts again from a fresh copy.
pub trait Pairing: Clone + 'static {
    /// What a probe means to this runtime.
    type Role: Copy + fmt::Debug + 'static;

    fn hit(&mut self, role: Self::Role, hit: &Hit, done: &mut Vec<Collection>);
}

/// A pairing at work, which takes the number of the site that fired.
pub type Pair = Box<dyn FnMut(usize, &Hit, &mut Vec<Collection>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Usdt,
    Symbols,
    /// Code that has no symbol, found by following code that has.
    Code,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::Usdt => "usdt",
            Self::Symbols => "symbols",
            Self::Code => "code",
        }
    }
}

/// What to read when a probe fires.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    pub values: Vec<Value>,
    /// This many of the first values point at strings.
    pub texts: usize,
    /// Or they point at blocks of these lengths.
    pub blocks: Vec<u16>,
    /// An argument to keep, for [`Value::KEPT`] at the function's exits.
    pub keep: Option<arch::Register>,
    pub sample: bool,
}

/// A role, and what to read for it.
#[derive(Clone)]
pub struct Probe<R> {
    role: R,
    capture: Capture,
}

impl<R> Probe<R> {
    pub fn new(role: R) -> Self {
        Self { role, capture: Capture::default() }
    }

    /// A probe that may be where a pause begins or ends.
    pub fn edge(role: R) -> Self {
        Self { role, capture: Capture { sample: true, ..Capture::default() } }
    }

    pub fn values(mut self, values: impl IntoIterator<Item = Value>) -> Self {
        self.capture.values.extend(values);
        self
    }

    /// Reads the string that `pointer` points at. Strings come before other values.
    pub fn text(mut self, pointer: Value) -> Self {
        self.capture.texts += 1;
        self.values([pointer])
    }

    /// Reads `length` bytes from `pointer`. Blocks come before other values.
    pub fn block(mut self, pointer: Value, length: u16) -> Self {
        self.capture.blocks.push(length);
        self.values([pointer])
    }

    /// Keeps argument `n`, whose register will be overwritten before the function returns.
    pub fn keeping(mut self, n: usize) -> Self {
        if let Value { base: Base::Register(register), loads, .. } = arch::argument(n) {
            self.capture.keep = loads.is_empty().then_some(register);
        }
        self
    }
}

/// One instruction to probe.
#[derive(Clone, Debug)]
pub struct Site {
    pub name: String,
    role: String,
    pub address: u64,
    /// Where the instruction, and its semaphore, lie in the file.
    pub offset: u64,
    pub semaphore: Option<u64>,
    pub capture: Capture,
}

impl Site {
    pub fn recipe(&self) -> Recipe {
        let Capture { values, texts, blocks, keep, sample } = &self.capture;
        let mut recipe = Recipe {
            block_lengths: std::array::from_fn(|i| blocks.get(i).copied().unwrap_or(0)),
            values: values.len() as u8,
            texts: *texts as u8,
            keep: keep.map_or(ugc_common::Capture::NONE, arch::Register::offset),
            sample: (*sample).into(),
            ..Recipe::zeroed()
        };
        for (slot, value) in recipe.captures.iter_mut().zip(values) {
            *slot = value.capture(self.address);
        }
        recipe
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#010x} {} as {}", self.offset, self.name, self.role)?;
        if let Some(semaphore) = self.semaphore {
            write!(f, ", semaphore {semaphore:#x}")?;
        }
        for (i, value) in self.capture.values.iter().enumerate() {
            f.write_str(if i == 0 { ", reads " } else { " " })?;
            if i < self.capture.texts { write!(f, "str({value})") } else { write!(f, "{value}") }?;
        }
        Ok(())
    }
}

pub struct Plan {
    pub route: Route,
    pub version: Option<String>,
    pub sites: Vec<Site>,
    pub notes: Notes,
    new_pair: Box<dyn Fn() -> Pair>,
}

impl Plan {
    pub fn new_pair(&self) -> Pair {
        (self.new_pair)()
    }
}

/// What a plan can and cannot show.
#[derive(Clone, Default)]
pub struct Notes {
    pub facts: Vec<&'static str>,
    /// Missed pauses and lost facts that are peculiar to this build. Said once in every trace.
    pub warnings: Vec<String>,
    /// What no build of this runtime shows. Said by `--list`.
    pub limits: Vec<&'static str>,
}

/// The operands of one site of a USDT probe.
pub struct Operands(Vec<Value>);

impl Operands {
    pub fn get(&self, n: usize) -> Value {
        self.0.get(n).cloned().unwrap_or(Value::UNREADABLE)
    }
}

/// Builds a plan, and lets no probe into it that is not on a known instruction.
pub struct Planner<'a, R> {
    pub binary: &'a Binary,
    pub wants: Wants,
    sites: Vec<(Site, R)>,
    notes: Notes,
}

impl<'a, R: Copy + fmt::Debug + 'static> Planner<'a, R> {
    pub fn new(binary: &'a Binary, wants: Wants) -> Self {
        Self { binary, wants, sites: Vec::new(), notes: Notes::default() }
    }

    /// Probes `address`, which the caller knows to be the start of an instruction.
    pub fn instruction(
        &mut self,
        name: String,
        address: u64,
        probe: Probe<R>,
    ) -> Result<&mut Site> {
        let offset = self.binary.code_offset(address);
        let offset = offset.with_context(|| format!("{name} is not in the file's code"))?;
        ensure!(arch::is_safe_to_probe(self.binary, address), "{name} cannot be probed safely");
        ensure!(self.sites.len() < MAX_SITES, "it would take more than {MAX_SITES} probes");

        let Probe { role, mut capture } = probe;
        capture.sample &= self.wants.samples;
        let site =
            Site { name, role: format!("{role:?}"), address, offset, semaphore: None, capture };
        Ok(&mut self.sites.push_mut((site, role)).0)
    }

    pub fn entry(&mut self, function: &Symbol, probe: Probe<R>) -> Result<()> {
        let name = function.readable_name();
        ensure!(function.is_function, "{name} is not a function");
        self.instruction(name, function.address, probe).map(drop)
    }

    pub fn exits(&mut self, function: &Symbol, probe: Probe<R>) -> Result<()> {
        let name = function.readable_name();
        let exits = self.bounds(function).and_then(|code| arch::exits(self.binary, &code));
        for exit in exits.with_context(|| format!("cannot find where {name} ends"))? {
            let mut probe = probe.clone();
            for value in &mut probe.capture.values {
                if value.base == Base::Returned && !exit.has_result {
                    *value = Value::UNREADABLE;
                }
            }
            self.instruction(format!("an exit of {name}"), exit.address, probe)?;
        }
        Ok(())
    }

    /// Probes the entry and the exits of `function`.
    pub fn call(&mut self, function: &Symbol, entry: Probe<R>, exit: Probe<R>) -> Result<()> {
        self.entry(function, entry)?;
        self.exits(function, exit)
    }

    fn bounds(&self, function: &Symbol) -> Result<Range<u64>> {
        let unwound = || self.binary.function_around(function.address);
        Some(function.range())
            .filter(|code| !code.is_empty())
            .or_else(unwound)
            .context("it has no size")
    }

    /// Probes every site of a USDT probe, each with its own operands.
    pub fn usdt(
        &mut self,
        provider: &str,
        name: &str,
        probe: impl Fn(&Operands) -> Probe<R>,
    ) -> Result<()> {
        let binary = self.binary;
        let label = format!("{provider}:{name}");
        ensure!(binary.has_usdt(provider, name), "no USDT probe {label}");
        for note in binary.usdt_sites(provider, name) {
            ensure!(
                arch::is_nop(binary, note.address),
                "the note of USDT probe {label} points at no probe"
            );
            let locate = |semaphore| {
                // The kernel adds to it, so it had better be a counter.
                let offset = binary
                    .data_offset(semaphore)
                    .filter(|offset| offset % 2 == 0 && *offset < 1 << 32);
                offset.with_context(|| {
                    format!("the semaphore of USDT probe {label} is not in the file's data")
                })
            };
            let semaphore = note.semaphore.map(locate).transpose()?;
            let resolve = |symbol: &str| Some(binary.symbol(symbol).ok()?.address);
            let operands = Operands(arch::parse_operands(&note.operands, &resolve));
            self.instruction(label.clone(), note.address, probe(&operands))?.semaphore = semaphore;
        }
        Ok(())
    }

    /// Adds all that `add` adds, or nothing.
    pub fn attempt<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (sites, notes) = (self.sites.len(), self.notes.clone());
        add(self).inspect_err(|_| {
            self.sites.truncate(sites);
            self.notes = notes;
        })
    }

    /// Adds the probes for `facts`. If this build does not allow that, the trace goes on without.
    pub fn optional<T>(
        &mut self,
        facts: &[&'static str],
        add: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        let added = self.attempt(add);
        match &added {
            Ok(_) => self.provides(facts),
            Err(error) => self.warn(format!("no {}: {error:#}", facts.join(", "))),
        }
        added.ok()
    }

    pub fn provides(&mut self, facts: &[&'static str]) {
        self.notes.facts.extend(facts);
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.notes.warnings.push(warning.into());
    }

    pub fn limit(&mut self, limit: &'static str) {
        self.notes.limits.push(limit);
    }

    pub fn finish(
        self,
        route: Route,
        version: Option<String>,
        pairing: impl Pairing<Role = R>,
    ) -> Plan {
        let (sites, roles): (Vec<Site>, Vec<R>) = self.sites.into_iter().unzip();
        let roles: Rc<[R]> = roles.into();
        let new_pair = move || -> Pair {
            let (roles, mut pairing) = (roles.clone(), pairing.clone());
            Box::new(move |site, hit, done| pairing.hit(roles[site], hit, done))
        };
        Plan { route, version, sites, notes: self.notes, new_pair: Box::new(new_pair) }
    }
}
