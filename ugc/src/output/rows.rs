//! Which rows a span makes, and what they say: `-M`, `-F`, `--rows` and `-x`.

use std::{borrow::Cow, fmt::Write};

use super::settings::{Format, Rows, Settings};
use crate::{
    analysis::directory::Directory,
    record::{Fact, Pool, Record, Scalar, Shown, Span},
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
    pub fn rows<'a>(&self, span: &'a Span, directory: &Directory) -> Vec<Cow<'a, str>> {
        let settings = &self.settings;
        // `-M` includes the time to reach the safepoint, where the row shows that.
        let length_ns = if settings.why { span.stall_ns() } else { span.duration_ns };
        if u128::from(length_ns) < settings.minimum.unwrap_or_default().as_nanos() {
            return Vec::new();
        }
        let appended = if settings.format == Format::Text {
            appendix(span, settings, directory)
        } else {
            String::new()
        };
        let complete = |text: Cow<'a, str>| {
            if appended.is_empty() { text } else { (text.into_owned() + &appended).into() }
        };
        let is_wanted =
            |text: &str| settings.filter.as_ref().is_none_or(|filter| text.contains(filter));
        let mut pools = span.facts.pools.iter().map(|pool| pool_description(span, pool));

        if settings.format.has_rows()
            && settings.rows(self.is_wide) == Rows::Pool
            && !span.facts.pools.is_empty()
        {
            return pools
                .map(|text| complete(text.into()))
                .filter(|text| is_wanted(text))
                .collect();
        }
        let description = complete(span.full_description());
        if is_wanted(&description) || pools.any(|text| is_wanted(&text)) {
            vec![description]
        } else {
            Vec::new()
        }
    }
}

fn pool_description(span: &Span, pool: &Pool) -> String {
    let [max_before, max_after] =
        [pool.max_before_bytes, pool.max_bytes].map(|max| max.map_or(-1, i128::from));
    let Pool { name, used_before_bytes: before, used_after_bytes: after, .. } = pool;
    format!("{} {name} used={before}->{after} max={max_before}->{max_after}", span.name)
}

/// The known facts as ` key=value`, under their names in JSON, except that times are in the unit
/// of the table. No value holds white space, and a fact that is false is left out.
fn appendix(span: &Span, settings: &Settings, directory: &Directory) -> String {
    let known = |shown: Shown| {
        let facts = Fact::ALL.iter().filter(move |fact| fact.shown() == shown);
        let values = facts.filter_map(|fact| Some((fact.name(), fact.of(&span.facts)?)));
        values.filter(|&(_, value)| value != Scalar::Boolean(false))
    };
    let mut facts = Vec::new();
    if !span.pause && span.facts.next_phase.is_none() {
        facts.push(("pause", Scalar::Boolean(false)));
    }
    if settings.details {
        facts.extend(known(Shown::Details));
    }
    if settings.why {
        let first = facts.len();
        facts.extend(known(Shown::Why));
        // The verdict comes first, then the times that support it, then the counts.
        facts[first..].sort_by_key(|(name, value)| {
            (!matches!(value, Scalar::Text(_)), !name.ends_with("_ns"))
        });
    }
    // The description of a thread's stall has named that thread.
    let is_repeated = |name| name == Fact::Thread.name() && span.is_thread_stall();
    facts.extend(known(Shown::WithStack).filter(|&(name, _)| !is_repeated(name)));
    if settings.details
        && let Some(process) = directory.process(span.pid)
    {
        let names = [
            ("service", Some(&*process.service)),
            ("pod", process.pod.as_deref()),
            ("pod_namespace", process.pod_namespace.as_deref()),
        ];
        facts.extend(names.into_iter().filter_map(|(key, name)| Some((key, Scalar::Text(name?)))));
    }

    let (unit, scale) = if settings.milliseconds { ("ms", 1e6) } else { ("us", 1e3) };
    let mut text = String::new();
    for (name, value) in facts {
        let written = match (value, name.strip_suffix("_ns")) {
            (Scalar::Integer(time), Some(name)) => {
                write!(text, " {name}_{unit}={:.2}", time as f64 / scale)
            }
            (Scalar::Integer(number), None) => write!(text, " {name}={number}"),
            (Scalar::Fraction(number), _) => write!(text, " {name}={number:.4}"),
            (Scalar::Boolean(holds), _) => write!(text, " {name}={holds}"),
            (Scalar::Text(words), _) => write!(text, " {name}={}", word(words)),
        };
        written.expect("a string takes all that is written");
    }
    text
}
