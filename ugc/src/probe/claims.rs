//! The parts of a plan that a trace can do without. Each is claimed only if this build gives it, and
//! otherwise its lack is noted.

use std::fmt;

use anyhow::Result;

use super::{Memory, OwnCount, PAUSE_AT_ATTACH, PauseFlag, Planner, Value, stack::Walker};
use crate::{
    binary::Binary,
    record::{Config, Fact},
};

const NO_STACKS: &str = "no stack: --stack reads only those of Go, Java, PHP, Python and Ruby";
const NO_OWN_COUNT: &str =
    "ugc cannot read its own count of collections, so any that fire no probe go unnoticed";

impl<R: Copy + fmt::Debug + Send + Sync + 'static> Planner<'_, R> {
    pub fn provides(&mut self, facts: &[Fact]) {
        self.notes.facts.extend(listed(facts));
    }

    /// Adds the probes for `facts`. If this build does not allow that, the trace goes on without
    /// those facts, and warns of it.
    pub fn optional<T>(
        &mut self,
        facts: &[Fact],
        add: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        self.attempt_or_warn(&listed(facts), add, Self::warn)
    }

    /// As [`Self::optional`], but only if the output shows facts.
    pub fn if_facts_wanted<T>(
        &mut self,
        facts: &[Fact],
        add: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        if self.wants.facts { self.optional(facts, add) } else { None }
    }

    /// As [`Self::optional`], for a kind of span that the trace can do without.
    pub fn optional_spans<T>(
        &mut self,
        spans: &'static str,
        add: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        self.attempt_or_warn(&[spans], add, Self::blind_spot)
    }

    fn attempt_or_warn<T>(
        &mut self,
        words: &[&'static str],
        add: impl FnOnce(&mut Self) -> Result<T>,
        warn: fn(&mut Self, String),
    ) -> Option<T> {
        let added = self.attempt(add);
        match &added {
            Ok(_) => self.notes.facts.extend(words),
            Err(error) => warn(self, format!("no {}: {error:#}", words.join(", "))),
        }
        added.ok()
    }

    pub fn own_count(&mut self, find: impl FnOnce(&Binary) -> Result<OwnCount>) {
        let path = self.binary.path().display();
        let unknown = |error: &_| log::info!("{path}: no count of its own: {error:#}");
        self.own_count = find(self.binary).inspect_err(unknown).ok();
    }

    /// Shows a pause that is under way at the attach by `flag`, or says that this build cannot.
    pub fn pause_flag(&mut self, flag: Option<PauseFlag>) {
        match &flag {
            None => self.limit(PAUSE_AT_ATTACH),
            Some(flag) if flag.may_be_inherited => self.limit(
                "in a forked child, a pause under way at the attach is shown only once it ends",
            ),
            Some(_) => {}
        }
        self.pause_flag = flag;
    }

    /// If the output shows facts, `make` says how to read the collector's settings.
    pub fn config<F>(&mut self, make: impl FnOnce(&Binary) -> Result<F>)
    where
        F: Fn(&Memory) -> Option<Config> + Send + Sync + 'static,
    {
        match self.wants.facts.then(|| make(self.binary)) {
            Some(Ok(reader)) => {
                self.config_reader = Some(Box::new(reader));
                self.notes.facts.push("settings");
            }
            Some(Err(error)) => {
                log::info!("{}: no settings: {error:#}", self.binary.path().display());
                self.limit("its settings cannot be read in this build, so advice names no value");
            }
            None => {}
        }
    }

    /// See [`super::Plan::heap_in_use`]. It is read only if the output shows facts.
    pub fn heap_in_use(&mut self, find: impl FnOnce(&Binary) -> Result<Value>) {
        self.heap_in_use = self.wants.facts.then(|| find(self.binary).ok()).flatten();
        self.notes.facts.extend(self.heap_in_use.as_ref().map(|_| "heap in use"));
    }

    /// If stacks are wanted, `make` says how to take them at the probes that are
    /// [`super::Probe::walked`].
    pub fn stacks(&mut self, make: impl FnOnce(&mut Self) -> Result<Walker>) {
        self.supports_stacks = true;
        if self.wants.stacks {
            self.walker = self.optional(&[Fact::Stack], make);
        }
    }

    /// Adds the probes that tell which collections were asked for, if those are wanted.
    pub fn explicit<T: Default>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> T {
        if !self.wants.requests() {
            return T::default();
        }
        let others = self.sites.len();
        let added = self.optional(&[Fact::Explicit], add);
        // `--list` needs to know only whether these probes can be planned, so they are dropped
        // again. Otherwise a PHP that has copied their code to large pages, but not the
        // collector's, would be listed as untraceable, although a plain trace works.
        if self.wants.only_listed {
            self.sites.truncate(others);
        }
        added.unwrap_or_default()
    }

    /// Says what the plan lacks, and what the user counts on that this runtime cannot give.
    pub(super) fn note_what_is_lacking(&mut self) {
        if self.own_count.is_none() {
            self.limit(NO_OWN_COUNT);
        }
        if self.serves_main_file {
            return;
        }
        if self.wants.stacks && !self.supports_stacks {
            self.warn(NO_STACKS);
        }
        if self.wants.explicit_only && !self.notes.facts.contains(&Fact::Explicit.listed_as()) {
            self.warn(
                "--explicit shows nothing for this runtime: ugc cannot tell which of its \
                 collections the program asked for",
            );
        }
    }
}

/// The words for `facts` in `--list`.
fn listed(facts: &[Fact]) -> Vec<&'static str> {
    let mut words: Vec<_> = facts.iter().map(|fact| fact.listed_as()).collect();
    words.dedup();
    words
}
