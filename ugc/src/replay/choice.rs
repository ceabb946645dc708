//! Which of a recording's processes are replayed: PIDs, `--match` and `-l`.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    record::{Record, Usage},
    sys::text::word,
};

/// The most services that a warning names.
const MAX_SERVICES: usize = 10;

#[derive(Clone, Default)]
pub struct Choice {
    /// Empty for all.
    pub pids: Vec<u32>,
    /// A part of the service's name.
    pub pattern: Option<String>,
    pub language: Option<&'static str>,
}

pub enum Verdict {
    Chosen,
    NotChosen,
    /// A chosen process goes on to run a program that is not chosen. For the replay it exits here.
    NoLongerChosen(Usage),
}

pub struct Chooser {
    choice: Choice,
    /// Whether each process that was announced, and has not exited, is chosen.
    announced: HashMap<u32, bool>,
    has_chosen_any: bool,
    services: BTreeSet<Arc<str>>,
}

impl Chooser {
    pub fn new(choice: &Choice) -> Self {
        Self {
            choice: choice.clone(),
            announced: HashMap::new(),
            has_chosen_any: false,
            services: BTreeSet::new(),
        }
    }

    pub fn judge(&mut self, record: &Record) -> Verdict {
        let was_chosen = matches!(record, Record::Process(process) if self.is_chosen(process.pid));
        if self.admits(record) {
            return Verdict::Chosen;
        }
        match record {
            Record::Process(process) if was_chosen && !self.is_chosen(process.pid) => {
                Verdict::NoLongerChosen(process.usage())
            }
            _ => Verdict::NotChosen,
        }
    }

    fn is_chosen(&self, pid: u32) -> bool {
        self.announced.get(&pid) == Some(&true)
    }

    fn admits(&mut self, record: &Record) -> bool {
        let Choice { pids, pattern, language } = &self.choice;
        let Some(pid) = record.pid().filter(|_| self.is_narrow() || language.is_some()) else {
            return true;
        };
        let (comm, its_language) = (record.owner().map(|(_, comm, _)| comm), record.language());
        let is_of_language =
            language.zip(its_language).is_none_or(|(wanted, its)| wanted == &**its);
        // A process without a `process` record goes by its own name.
        let is_chosen = |name: Option<&Arc<str>>| {
            (pids.is_empty() || pids.contains(&pid))
                && pattern.as_ref().is_none_or(|text| name.is_some_and(|name| name.contains(text)))
        };
        let is_admitted = is_of_language
            && match record {
                Record::Process(process) => is_chosen(Some(&process.service)),
                _ => self.announced.get(&pid).copied().unwrap_or_else(|| is_chosen(comm)),
            };
        match record {
            Record::Process(process) => {
                let announced = self.announced.entry(pid).or_default();
                if is_of_language {
                    *announced = is_admitted;
                }
                if self.services.len() < MAX_SERVICES {
                    self.services.insert(process.service.clone());
                }
            }
            Record::Exit(_) => {
                self.announced.remove(&pid);
            }
            _ => {}
        }
        self.has_chosen_any |= is_admitted && comm.is_some();
        is_admitted
    }

    fn is_narrow(&self) -> bool {
        !self.choice.pids.is_empty() || self.choice.pattern.is_some()
    }

    /// Warns if no process was chosen. Otherwise the empty replay would look like a process that
    /// never collects.
    pub fn finish(&self) {
        if self.is_narrow() && !self.has_chosen_any {
            let names = Vec::from_iter(self.services.iter().map(|name| word(name))).join(", ");
            let known = if names.is_empty() { "" } else { ": it has services such as " };
            log::warn!("no process in the recording was chosen{known}{names}");
        }
    }
}
