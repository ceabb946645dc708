//! Which rows a collection makes, and what they say: `-M`, `-F`, `--rows` and `-x`.

use std::{borrow::Cow, fmt::Write};

use super::{Format, Rows, Settings};
use crate::{
    record::{Collection, Pool, Record},
    text::word,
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
            self.is_wide = start.wide.unwrap_or(true);
        }
    }

    /// The descriptions of the rows to show.
    pub fn rows<'a>(&self, collection: &'a Collection) -> Vec<Cow<'a, str>> {
        let settings = &self.settings;
        // A short pause after a long wait for a safepoint is a long stall.
        if u128::from(collection.stall_ns()) < settings.minimum.as_nanos() {
            return Vec::new();
        }
        let appended = if settings.format == Format::Text {
            appendix(collection, settings)
        } else {
            String::new()
        };
        let complete = |text: Cow<'a, str>| {
            if appended.is_empty() { text } else { (text.into_owned() + &appended).into() }
        };
        let is_wanted =
            |text: &str| settings.filter.as_ref().is_none_or(|filter| text.contains(filter));
        let mut pools = collection.pools.iter().map(|pool| pool_description(collection, pool));

        let has_rows = matches!(settings.format, Format::Text | Format::Csv);
        if has_rows && settings.rows(self.is_wide) == Rows::Pool && !collection.pools.is_empty() {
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

fn pool_description(collection: &Collection, pool: &Pool) -> String {
    let [max_before, max_after] =
        [pool.max_before_bytes, pool.max_bytes].map(|max| max.map_or(-1, i128::from));
    let Pool { name, used_before_bytes: before, used_after_bytes: after, .. } = pool;
    format!("{} {name} used={before}->{after} max={max_before}->{max_after}", collection.name)
}

/// The known facts as ` key=value`, under their names in JSON. No value holds white space.
fn appendix(c: &Collection, settings: &Settings) -> String {
    let mut text = String::new();
    let mut add = |key: &str, value: Option<String>| {
        if let Some(value) = value {
            write!(text, " {key}={value}").expect("a string takes all that is written");
        }
    };
    add("pause", c.is_concurrent().then(|| "false".into()));
    if settings.details {
        add("kind", c.kind.map(|kind| kind.name().into()));
        add("generation", c.generation.map(|generation| generation.to_string()));
        add("reason", c.reason.as_deref().map(|reason| word(reason).into()));
        for (key, value) in [
            ("cycle", c.cycle),
            ("collected_objects", c.collected_objects),
            ("heap_before_bytes", c.heap_before_bytes),
            ("heap_after_bytes", c.heap_after_bytes),
            ("total_bytes", c.total_bytes),
            ("total_after_bytes", c.total_after_bytes),
            ("nursery_bytes", c.nursery_bytes),
            ("nursery_used_bytes", c.nursery_used_bytes),
            ("promoted_bytes", c.promoted_bytes),
        ] {
            add(key, value.map(|value| value.to_string()));
        }
        add("promotion_rate", c.promotion_rate.map(|rate| format!("{rate:.4}")));
    }
    if c.major_faults.is_some() || c.safepoint_ns.is_some() {
        let (unit, scale) = if settings.milliseconds { ("ms", 1e6) } else { ("us", 1e3) };
        add("bottleneck", c.bottleneck.map(|bottleneck| bottleneck.name().into()));
        for (key, time) in [
            ("cpu", c.cpu_ns),
            ("runqueue", c.runqueue_ns),
            ("throttled", c.throttled_ns),
            ("blocked", c.blocked_ns),
            ("safepoint", c.safepoint_ns),
        ] {
            add(&format!("{key}_{unit}"), time.map(|time| format!("{:.2}", time as f64 / scale)));
        }
        add("major_faults", c.major_faults.map(|faults| faults.to_string()));
    }
    text
}
