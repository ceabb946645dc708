//! Which rows a collection makes, and what they say: `-M`, `-F`, `--rows` and `-x`.

use std::{borrow::Cow, fmt::Write};

use super::{Format, Rows, Settings};
use crate::{
    analysis::directory::Directory,
    record::{Collection, Fact, Pool, Record, Scalar, Scope, Shown, Stall},
    sys::text::word,
};

pub struct Selector {
    settings: Settings,
    is_wide: bool,
}

impl Selector {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), is_wide: true }
    }

    pub fn note(&mut self, record: &Record) {
        if let Record::Start(start) = record {
            self.is_wide = start.is_wide();
        }
    }

    /// The descriptions of the rows to show.
    pub fn rows<'a>(&self, collection: &'a Collection, directory: &Directory) -> Vec<Cow<'a, str>> {
        let settings = &self.settings;
        // `-M` includes the time to reach the safepoint, because the program stalls for that too.
        if u128::from(collection.stall_ns()) < settings.minimum.unwrap_or_default().as_nanos() {
            return Vec::new();
        }
        let appended = if settings.format == Format::Text {
            appendix(collection, settings, directory)
        } else {
            String::new()
        };
        let complete = |text: Cow<'a, str>| {
            if appended.is_empty() { text } else { (text.into_owned() + &appended).into() }
        };
        let is_wanted =
            |text: &str| settings.filter.as_ref().is_none_or(|filter| text.contains(filter));
        let mut pools = collection.pools.iter().map(|pool| pool_description(collection, pool));

        if settings.format.has_rows()
            && settings.rows(self.is_wide) == Rows::Pool
            && !collection.pools.is_empty()
        {
            return pools
                .map(|text| complete(text.into()))
                .filter(|text| is_wanted(text))
                .collect();
        }
        let description = complete(Cow::Borrowed(&collection.description));
        if is_wanted(&description) || pools.any(|text| is_wanted(&text)) {
            vec![description]
        } else {
            Vec::new()
        }
    }
}

/// Converts a stall to a collection, so that the same code selects and formats the rows of both.
pub fn row_of(stall: &Stall) -> Collection {
    Collection {
        pid: stall.pid,
        tid: stall.tid,
        comm: stall.comm.clone(),
        language: stall.language.clone(),
        start_ns: stall.start_ns,
        duration_ns: stall.duration_ns,
        pause: stall.scope == Scope::Process,
        name: stall.name.clone(),
        description: match stall.thread.as_ref().filter(|_| stall.scope == Scope::Thread) {
            Some(thread) => format!("{} thread={}", stall.description, word(thread)).into(),
            None => stall.description.clone(),
        },
        reason: stall.reason.clone(),
        explicit: stall.explicit,
        at: stall.at.clone(),
        thread: stall.thread.clone().filter(|_| stall.scope == Scope::Process),
        stack: stall.stack.clone(),
        stack_truncated: stall.stack_truncated,
        cpu_ns: stall.cpu_ns,
        runqueue_ns: stall.runqueue_ns,
        throttled_ns: stall.throttled_ns,
        blocked_ns: stall.blocked_ns,
        major_faults: stall.major_faults,
        bottleneck: stall.bottleneck,
        ..Collection::default()
    }
}

fn pool_description(collection: &Collection, pool: &Pool) -> String {
    let [max_before, max_after] =
        [pool.max_before_bytes, pool.max_bytes].map(|max| max.map_or(-1, i128::from));
    let Pool { name, used_before_bytes: before, used_after_bytes: after, .. } = pool;
    format!("{} {name} used={before}->{after} max={max_before}->{max_after}", collection.name)
}

/// The known facts as ` key=value`, under their names in JSON, except that times are in the unit
/// of the table. No value holds white space.
fn appendix(collection: &Collection, settings: &Settings, directory: &Directory) -> String {
    let known = |shown: Shown| {
        let facts = Fact::ALL.iter().filter(move |fact| fact.shown() == shown);
        facts.filter_map(|fact| Some((fact.name(), fact.of(collection)?)))
    };
    let mut facts = Vec::new();
    if collection.is_concurrent() {
        facts.push(("pause", Scalar::Text("false")));
    }
    if settings.details {
        facts.extend(known(Shown::Details).chain(known(Shown::DetailsButNoColumn)));
    }
    // A summary measures CPU time too, so only these two facts show that `--why` was given.
    if collection.major_faults.is_some() || collection.safepoint_ns.is_some() {
        let first = facts.len();
        facts.extend(known(Shown::Why));
        // The verdict comes first, then the times that support it, then the counts.
        facts[first..].sort_by_key(|(name, value)| {
            (!matches!(value, Scalar::Text(_)), !name.ends_with("_ns"))
        });
    }
    facts.extend(known(Shown::WithStack));
    let process = settings.details.then(|| directory.process(collection.pid)).flatten();
    let service = process.and_then(|process| process.service.as_deref());
    facts.extend(service.map(|name| ("service", Scalar::Text(name))));

    let (unit, scale) = if settings.milliseconds { ("ms", 1e6) } else { ("us", 1e3) };
    let mut text = String::new();
    for (name, value) in facts {
        let written = match (value, name.strip_suffix("_ns")) {
            (Scalar::Integer(time), Some(name)) => {
                write!(text, " {name}_{unit}={:.2}", time as f64 / scale)
            }
            (Scalar::Integer(number), None) => write!(text, " {name}={number}"),
            (Scalar::Fraction(number), _) => write!(text, " {name}={number:.4}"),
            (Scalar::Text(words), _) => write!(text, " {name}={}", word(words)),
        };
        written.expect("a string takes all that is written");
    }
    text
}
