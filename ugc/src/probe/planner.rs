//! Builds a plan, and checks that every probe in it is on a known instruction.

use std::{fmt, marker::PhantomData, ops::Range, sync::Arc};

use anyhow::{Context, Result, ensure};

use super::{
    ActivePairing, ConfigReader, LocatedFlag, Notes, OwnCount, Pairing, PauseFlag, Plan, Probe,
    Route, Site, pairing::Active, relocation, site::AnyRole,
};
use crate::{
    binary::{Binary, Symbol},
    code::{
        arch::{Abi, Cpu, MAX_INSTRUCTION_BYTES, Memory},
        locate::{self, Exit, Found},
    },
    probe::{Base, Value, Wants, stack::Walker},
};

/// The most sites that one plan may have. A JVM takes about 60.
const MAX_SITES: usize = 1024;

/// The operands of one site of a USDT probe.
pub struct Operands {
    /// The site's address.
    pub site: u64,
    values: Vec<Value>,
}

impl Operands {
    pub fn get(&self, n: usize) -> Value {
        self.values.get(n).cloned().unwrap_or(Value::UNREADABLE)
    }
}

/// A function that can be probed, whether it has a symbol or a search has found it.
pub trait Probeable {
    fn symbol(&self) -> Symbol<'_>;
}

impl Probeable for Symbol<'_> {
    fn symbol(&self) -> Symbol<'_> {
        *self
    }
}

impl Probeable for Found<'_> {
    fn symbol(&self) -> Symbol<'_> {
        self.as_symbol()
    }
}

pub struct Planner<'a, R> {
    pub binary: &'a Binary,
    pub wants: Wants,
    pub(super) sites: Vec<Site>,
    role: PhantomData<R>,
    pub(super) serves_main_file: bool,
    takes_probes_as_given: bool,
    /// The functions that are known to be called.
    reached: Vec<u64>,
    pub(super) notes: Notes,
    pub(super) pause_flag: Option<PauseFlag>,
    pub(super) config_reader: Option<Box<ConfigReader>>,
    pub(super) heap_in_use: Option<Value>,
    pub(super) own_count: Option<OwnCount>,
    pub(super) walker: Option<Walker>,
    /// Whether the runtime has a walker at all, even if not for this build.
    pub(super) supports_stacks: bool,
}

impl<'a, R: Copy + fmt::Debug + Send + Sync + 'static> Planner<'a, R> {
    pub fn new(binary: &'a Binary, wants: Wants) -> Self {
        Self {
            binary,
            wants,
            sites: Vec::new(),
            role: PhantomData,
            serves_main_file: false,
            takes_probes_as_given: false,
            reached: Vec::new(),
            notes: Notes::default(),
            pause_flag: None,
            config_reader: None,
            heap_in_use: None,
            own_count: None,
            walker: None,
            supports_stacks: false,
        }
    }

    fn cpu(&self) -> &'static dyn Cpu {
        locate::cpu(self.binary)
    }

    pub fn abi(&self) -> &'static Abi {
        self.cpu().abi()
    }

    /// Probes `address`, which the caller knows to be the start of an instruction.
    pub fn instruction(&mut self, name: &str, address: u64, probe: Probe<R>) -> Result<()> {
        self.add_site(name.to_owned(), address, probe).map(drop)
    }

    pub(super) fn add_site(
        &mut self,
        name: String,
        address: u64,
        probe: Probe<impl AnyRole + Copy>,
    ) -> Result<&mut Site> {
        let offset = self.binary.code_offset(address);
        let offset = offset.with_context(|| format!("{name} is not in the file's code"))?;
        (self.cpu().check_probe(address, self.binary))
            .with_context(|| format!("{name} cannot be probed safely"))?;
        ensure!(self.sites.len() < MAX_SITES, "it would take more than {MAX_SITES} probes");

        let Probe { role, mut reads, .. } = probe.anchored_at(self.binary, address);
        let abi = self.abi();
        for value in reads.values_mut() {
            *value = abi.resolve(value.clone());
        }
        reads.check().with_context(|| format!("cannot probe {name}"))?;
        reads.sample &= self.wants.samples;
        let (role, is_shared_exit, semaphore) = (Arc::new(role), false, None);
        Ok(self.sites.push_mut(Site {
            name,
            role,
            is_shared_exit,
            address,
            origin: address,
            stack_shift: 0,
            offset,
            semaphore,
            reads,
            abi,
        }))
    }

    /// Fails if probes in `function` could never fire.
    fn check_reached(&mut self, function: &Symbol) -> Result<()> {
        if self.takes_probes_as_given || self.reached.contains(&function.address) {
            return Ok(());
        }
        ensure!(
            locate::is_reached(self.binary, &function.range()),
            "nothing calls {}, as when a compiler has inlined it",
            function.readable_name()
        );
        self.reached.push(function.address);
        Ok(())
    }

    pub fn entry(&mut self, function: &impl Probeable, probe: Probe<R>) -> Result<()> {
        self.check_reached(&function.symbol())?;
        self.entry_from_outside(function, probe)
    }

    /// As [`Self::entry`], for a function that other files call.
    pub fn entry_from_outside(&mut self, function: &impl Probeable, probe: Probe<R>) -> Result<()> {
        let function = function.symbol();
        let name = function.readable_name();
        ensure!(function.is_function, "{name} is not a function");
        self.instruction(&name, function.address, probe)
    }

    pub fn exits(&mut self, function: &impl Probeable, probe: Probe<R>) -> Result<()> {
        let function = function.symbol();
        self.check_reached(&function)?;
        let name = function.readable_name();
        let unknown = || format!("cannot find where {name} ends");
        let code = self.bounds(&function).with_context(unknown)?;
        for exit in locate::exits(self.binary, &code).with_context(unknown)? {
            self.exit(&name, exit, &probe)?.is_shared_exit = !code.contains(&exit.address);
        }
        Ok(())
    }

    /// As [`Self::exits`], but a tail call is an exit. See [`Found::own_exits`].
    pub fn own_exits(&mut self, function: &Found, probe: Probe<R>) -> Result<()> {
        let exits = function.own_exits();
        let exits = exits.with_context(|| format!("cannot find where {function} ends"))?;
        exits.into_iter().try_for_each(|exit| self.exit(function, exit, &probe).map(drop))
    }

    fn exit(&mut self, of: &dyn fmt::Display, exit: Exit, probe: &Probe<R>) -> Result<&mut Site> {
        let mut probe = probe.clone();
        for value in probe.reads.values_mut() {
            if value.base == Base::Returned && !exit.has_result {
                *value = Value::UNREADABLE;
            }
        }
        self.add_site(format!("an exit of {of}"), exit.address, probe)
    }

    /// Probes the entry and the exits of `function`.
    pub fn call(
        &mut self,
        function: &impl Probeable,
        entry: Probe<R>,
        exit: Probe<R>,
    ) -> Result<()> {
        self.entry_and_exits(function, entry, |planner| planner.exits(function, exit))
    }

    /// Probes the entry and the [`Self::own_exits`] of `function`.
    pub fn own_call(&mut self, function: &Found, entry: Probe<R>, exit: Probe<R>) -> Result<()> {
        self.entry_and_exits(function, entry, |it| it.own_exits(function, exit))
    }

    pub(super) fn entry_and_exits(
        &mut self,
        function: &impl Probeable,
        entry: Probe<R>,
        add_exits: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.entry(function, entry)?;
        let (function, exits) = (function.symbol(), self.sites.len());
        add_exits(self)?;
        // The kernel would run the two probes of that instruction in either order.
        ensure!(
            self.sites[exits..].iter().all(|exit| exit.address != function.address),
            "{} ends at its first instruction, so it can only mark a begin or an end",
            function.readable_name()
        );
        Ok(())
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
                self.cpu().is_nop(&binary.bytes_at(note.address, MAX_INSTRUCTION_BYTES)),
                "the note of USDT probe {label} points at no probe"
            );
            let locate = |semaphore| {
                // The kernel increments the semaphore in the target, so it must be an aligned
                // counter in writable data.
                let offset = binary
                    .data_offset(semaphore)
                    .filter(|offset| offset % 2 == 0 && *offset < 1 << 32);
                offset.with_context(|| {
                    format!("the semaphore of USDT probe {label} is not in the file's data")
                })
            };
            let semaphore = note.semaphore.map(locate).transpose()?;
            let resolve = |symbol: &str| Some(binary.symbol(symbol).ok()?.address);
            let values = self.cpu().parse_operands(&note.operands, &resolve);
            let operands = Operands { site: note.address, values };
            self.add_site(label.clone(), note.address, probe(&operands))?.semaphore = semaphore;
        }
        Ok(())
    }

    /// Runs `add`. If it fails, the probes and notes that it added are taken out again.
    pub fn attempt<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (sites, notes) = (self.sites.len(), self.notes.clone());
        add(self).inspect_err(|_| {
            self.sites.truncate(sites);
            self.notes = notes;
        })
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.notes.warnings.push(warning.into());
    }

    /// Warns that this build's trace lacks some pauses or stalls.
    pub fn blind_spot(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        self.notes.blind_spots.push(warning.clone());
        self.warn(warning);
    }

    pub fn limit(&mut self, limit: &'static str) {
        self.notes.limits.push(limit);
    }

    /// Leaves each probe on the very instruction that was chosen, whether or not anything seems to
    /// lead there. This is for code that other files may call, or that may be written in assembly,
    /// where one function can jump into the middle of another.
    pub fn take_probes_as_given(&mut self) {
        self.takes_probes_as_given = true;
    }

    /// See [`Plan::serves_main_file`].
    pub fn serve_main_file(&mut self) {
        self.serves_main_file = true;
    }

    pub fn finish(
        mut self,
        route: Route,
        version: Option<String>,
        pairing: impl Pairing<Role = R>,
    ) -> Plan {
        self.note_what_is_lacking();
        let walker = self.walker.map(Arc::new);
        let Self { mut sites, notes, serves_main_file, config_reader, heap_in_use, .. } = self;
        for site in &mut sites {
            site.reads.stack &= walker.is_some();
        }
        if !self.takes_probes_as_given {
            relocation::relocate_probes(&mut sites, self.binary);
        }
        let start_pairing = move || -> Box<dyn ActivePairing> { Box::new(Active(pairing.clone())) };
        let pause_flag = self.pause_flag.zip(sites.first()).map(|(flag, site)| {
            let path = self.binary.path().to_owned();
            Arc::new(LocatedFlag { flag, path, address: site.address, offset: site.offset })
        });
        let start_pairing = Box::new(start_pairing);
        Plan {
            route,
            version,
            sites,
            notes,
            pause_flag,
            config_reader,
            heap_in_use,
            own_count: self.own_count,
            walker,
            serves_main_file,
            start_pairing,
        }
    }
}
