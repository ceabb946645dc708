//! Applies `--where` and `--explicit` to the records.

use serde_json::json;

use super::{
    condition::Condition,
    settings::{Origin, Settings},
};
use crate::{analysis::directory::Directory, record::Record};

/// The conditions of `--where` and `--explicit`. A record is shown only if all of them hold.
pub struct RowFilter {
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

impl RowFilter {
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

    pub fn admits(&mut self, record: &Record, directory: &Directory) -> bool {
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
