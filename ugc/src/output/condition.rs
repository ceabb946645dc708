//! One `--where FACT=VALUE`, which chooses rows by a field of their JSON records.

use serde_json::Value;

use crate::{
    record::{Domain, Fact, Shown},
    sys::text::word,
};

#[derive(Clone, Debug)]
pub struct Condition {
    pub fact: &'static str,
    /// Whether that is looked up in the `process` record of the row's process.
    pub is_of_process: bool,
    value: Value,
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
    pub fn is_met_by(&self, value: &Value) -> bool {
        *value == self.value || value.as_str().is_some_and(|text| self.value == *word(text))
    }
}
