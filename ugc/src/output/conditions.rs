//! `--where FACT=VALUE`, which chooses rows by the fields of their JSON records, and `--explicit`.

use serde_json::{Value, json};

use super::{Origin, Settings};
use crate::{
    analysis::directory::Directory,
    record::{Domain, Fact, Record, Shown},
    sys::text::word,
};

#[derive(Clone, Debug)]
pub struct Condition {
    fact: &'static str,
    /// Whether that is looked up in the `process` record of the row's process.
    is_of_process: bool,
    value: Value,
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

/// The fields of `gc` and `stall` records.
fn fields_of_row(languages: Vec<&'static str>) -> impl Iterator<Item = (&'static str, Domain)> {
    let facts = Fact::ALL.iter().filter_map(|fact| Some((fact.name(), fact.domain()?)));
    facts.chain([
        ("type", Domain::OneOf(vec!["gc", "stall", "ongoing"])),
        ("pid", Domain::Integer),
        ("tid", Domain::Integer),
        ("comm", Domain::Text),
        ("language", Domain::OneOf(languages)),
        ("start_ns", Domain::Integer),
        ("duration_ns", Domain::Integer),
        ("pause", Domain::Boolean),
        ("name", Domain::Text),
        ("description", Domain::Text),
        ("scope", Domain::OneOf(vec!["process", "thread"])),
        ("gc", Domain::Boolean),
    ])
}

fn fields_of_process() -> [(&'static str, Domain); 9] {
    [
        ("service", Domain::Text),
        ("ppid", Domain::Integer),
        ("unit", Domain::Text),
        ("pod", Domain::Text),
        ("pod_namespace", Domain::Text),
        ("container", Domain::Text),
        ("ns_pid", Domain::Integer),
        ("route", Domain::OneOf(vec!["usdt", "symbols", "code"])),
        ("version", Domain::Text),
    ]
}

/// `text` as a value of JSON, or else what to give in its place.
fn value_in(domain: &Domain, text: &str) -> Result<Value, String> {
    match domain {
        Domain::Text => Ok(text.into()),
        Domain::Integer => text.parse::<u64>().map(Value::from).or(Err("a whole number".into())),
        Domain::Fraction => text.parse::<f64>().map(Value::from).or(Err("a number".into())),
        Domain::Boolean => text.parse::<bool>().map(Value::from).or(Err("true or false".into())),
        Domain::OneOf(names) if names.contains(&text) => Ok(text.into()),
        Domain::OneOf(names) => Err(format!("one of {}", names.join(", "))),
    }
}

impl Condition {
    /// Refuses a condition that no record can meet, because an empty table would look like an answer.
    pub fn parse(text: &str, languages: Vec<&'static str>) -> Result<Self, String> {
        let (name, value) = text
            .split_once('=')
            .ok_or("give FACT=VALUE, such as kind=major or reason=System.gc()")?;
        let of_row = fields_of_row(languages).map(|field| (field, false));
        let fields = Vec::from_iter(of_row.chain(fields_of_process().map(|field| (field, true))));
        let Some(&((fact, ref domain), is_of_process)) =
            fields.iter().find(|((it, _), _)| *it == name)
        else {
            let names = Vec::from_iter(fields.iter().map(|((name, _), _)| *name)).join(", ");
            return Err(format!("{name} is not a field of the records: use one of {names}"));
        };
        let value = value_in(domain, value)
            .map_err(|remedy| format!("{fact} is never `{value}`: give {remedy}"))?;
        Ok(Self { fact, is_of_process, value })
    }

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
        *value == self.value || value.as_str().is_some_and(|text| self.value == *word(text))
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
        if let Some(collection) = record.collection() {
            self.has_seen_collection = true;
            self.lacks_explicit &= collection.facts.explicit.is_none();
            self.lacks_stacks &= collection.facts.stack.is_none();
        }
    }

    pub fn hold_for(&mut self, record: &Record, directory: &Directory) -> bool {
        if self.explicit_only && !matches!(record, Record::Span(span) if span.is_explicit()) {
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
            let of_process = condition.is_of_process.then(|| json!(process));
            let value = of_process.as_ref().unwrap_or(&record).get(condition.fact);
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
