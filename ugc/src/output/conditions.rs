//! `--where FACT=VALUE`, which chooses rows by the fields of their JSON records, and `--explicit`.

use std::str::FromStr;

use serde_json::{Value, json};

use super::{Origin, Settings, directory::Directory};
use crate::{
    record::{Fact, Record, Shown},
    text::word,
};

/// The fields of `gc` and `stall` records that are not in the table of facts.
const OF_RECORD: [&str; 12] = [
    "type",
    "pid",
    "tid",
    "comm",
    "language",
    "start_ns",
    "duration_ns",
    "pause",
    "name",
    "description",
    "scope",
    "gc",
];
/// The fields that are looked up in the `process` record of the row's process.
const OF_PROCESS: [&str; 9] =
    ["service", "ppid", "unit", "pod", "pod_namespace", "container", "ns_pid", "route", "version"];

#[derive(Clone, Debug)]
pub struct Condition {
    fact: &'static str,
    value: String,
}

/// The conditions of `--where` and `--explicit`. A record is shown only if all of them hold.
pub struct Conditions {
    /// Each condition, and whether any record has had the field that it names.
    all: Vec<(Condition, bool)>,
    has_judged_any: bool,
    explicit_only: bool,
    /// Whether `--explicit` (or, for the next field, `--stack`) was given for a replay, and no
    /// collection so far has had the data that it needs. A live trace learns that from its plans
    /// instead.
    lacks_explicit: bool,
    lacks_stacks: bool,
    has_seen_collection: bool,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text
            .split_once('=')
            .ok_or("give FACT=VALUE, such as kind=major or reason=System.gc()")?;
        let facts = Fact::ALL
            .iter()
            .filter(|&&fact| ![Fact::Pools, Fact::Stack].contains(&fact))
            .map(|fact| fact.name());
        let names: Vec<_> = facts.chain(OF_RECORD).chain(OF_PROCESS).collect();
        match names.iter().find(|&&known| known == name) {
            Some(fact) => Ok(Self { fact, value: value.into() }),
            None => Err(format!(
                "{name} is not a field of the records: use one of {}",
                names.join(", ")
            )),
        }
    }
}

impl Condition {
    /// Whether it may take more probes than a plain table has. `type=gc` must cost nothing.
    pub fn needs_facts(&self) -> bool {
        self.fact != "type"
    }

    /// Whether only `--why` measures its fact.
    pub fn needs_why(&self) -> bool {
        Fact::ALL.iter().any(|fact| fact.name() == self.fact && fact.shown() == Shown::Why)
    }

    /// A text may also be given as `-x` shows it, with underscores for its spaces.
    fn is_met_by(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => *text == self.value || word(text) == self.value,
            other => self.value.parse::<Value>().is_ok_and(|given| given == *other),
        }
    }
}

impl Conditions {
    pub fn new(settings: &Settings) -> Self {
        let all = settings.conditions.iter().map(|condition| (condition.clone(), false)).collect();
        let is_replay = settings.origin == Origin::Recording;
        Self {
            all,
            has_judged_any: false,
            explicit_only: settings.explicit_only,
            lacks_explicit: is_replay && settings.explicit_only,
            lacks_stacks: is_replay && settings.stacks,
            has_seen_collection: false,
        }
    }

    pub fn note(&mut self, record: &Record) {
        if let Record::Gc(collection) = record {
            self.has_seen_collection = true;
            self.lacks_explicit &= collection.was_asked_for().is_none();
            self.lacks_stacks &= collection.stack.is_none();
        }
    }

    pub fn hold_for(&mut self, record: &Record, directory: &Directory) -> bool {
        if self.explicit_only && !record.is_explicit() {
            return false;
        }
        if self.all.is_empty() {
            return true;
        }
        self.has_judged_any = true;
        let process = record.pid().and_then(|pid| directory.process(pid));
        let record = json!(record);
        let mut hold = true;
        for (condition, was_seen) in &mut self.all {
            let fact = condition.fact;
            let of_process = OF_PROCESS.contains(&fact).then(|| json!(process));
            let value = of_process.as_ref().unwrap_or(&record).get(fact);
            *was_seen |= value.is_some();
            hold &= value.is_some_and(|value| condition.is_met_by(value));
        }
        hold
    }

    /// Warns of each option whose data no record had. Otherwise an empty table would look like an
    /// answer.
    pub fn finish(&self) {
        if self.has_seen_collection && self.lacks_explicit {
            log::warn!(
                "the recording does not say which collections were explicit: record with --stack"
            );
        }
        if self.has_seen_collection && self.lacks_stacks {
            log::warn!("the recording has no stacks: record with --stack");
        }
        for (Condition { fact, .. }, was_seen) in &self.all {
            if self.has_judged_any && !was_seen {
                log::warn!(
                    "--where chose nothing, because no record had `{fact}`: `ugc --list PID` \
                     names a runtime's facts"
                );
            }
        }
    }
}
