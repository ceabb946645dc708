//! Picks the requests out of a server's log, and tells what it left out.

use std::{collections::BTreeSet, io};

use anyhow::{Error, Result, anyhow};
use serde_json::Value;

use super::{
    cells,
    formats::{FORMATS, Layout, Meaning},
    line::{AccessLine, Found, JsonLine},
    logged::{Lines, Logged, check_count},
    table::Declaration,
};
use crate::sys::text::word;

/// Of the formats in one file, the most exact is read if it has this many requests. Fewer may be
/// stray lines.
const ENOUGH_REQUESTS: usize = 100;
/// The most upstreams that a warning names.
const MAX_UPSTREAMS: usize = 4;

/// The lines in one format.
struct Part {
    logged: Logged,
    lines: Lines,
    upstreams: BTreeSet<String>,
}

/// The lines that gave no request.
#[derive(Default)]
struct Rest {
    other: Lines,
    connections: Lines,
    untimed: Lines,
    /// The index of a format that they have.
    untimed_format: usize,
    malformed: Lines,
    first_error: Option<Error>,
}

/// Whether the line's request has a duration. `None` if it has no request.
pub fn is_timed(line: &str) -> Option<bool> {
    with_request(line, |_, found| found.duration.is_some())
}

pub fn read(
    lines: impl Iterator<Item = io::Result<(usize, String)>>,
    header: Option<Declaration>,
) -> Result<Logged> {
    // Istio's sidecar also logs the calls that its service makes, which that service's pauses do not
    // slow. So each format has two parts: the inbound requests, and all others.
    let part = |index| Part::new(index, header.map(|header| header.meaning));
    let mut parts = Vec::from_iter((0..FORMATS.len()).map(|index| [part(index), part(index)]));
    let (mut rest, mut count) = (Rest::default(), 0);
    for line in lines {
        let (number, line) = line?;
        let request = with_request(&line, |format, found| {
            let is_inbound = found.upstream.is_some_and(|name| name.starts_with("inbound|"));
            let part = &mut parts[format][usize::from(!is_inbound)];
            match &found.duration {
                _ if found.is_connection => rest.connections.add(number),
                None => {
                    rest.untimed.add(number);
                    rest.untimed_format = format;
                }
                Some(duration) => match part.add(number, &found, duration) {
                    Ok(()) => count += 1,
                    Err(error) => {
                        rest.malformed.add(number);
                        rest.first_error.get_or_insert(error);
                    }
                },
            }
        });
        check_count(count)?;
        if request.is_none() && !line.is_empty() && header.is_none_or(|it| it.line != number) {
            rest.other.add(number);
        }
    }

    let parts = parts.into_iter().map(|[inbound, other]| {
        if inbound.lines.count == 0 {
            return other;
        }
        other.lines.warn("with no inbound request");
        inbound
    });
    let mut parts = Vec::from_iter(parts.filter(|part| part.lines.count > 0));
    let most = parts.iter().map(|part| part.lines.count).max().unwrap_or(0);
    let Some(best) = parts.iter().position(|part| part.lines.count >= most.min(ENOUGH_REQUESTS))
    else {
        return Err(rest.into_error());
    };
    let Part { logged, upstreams, .. } = parts.remove(best);
    for part in parts {
        part.lines.warn("in another format than the requests read");
    }
    rest.warn();
    if upstreams.len() > 1 {
        log::warn!(
            "the requests went to several upstreams, such as {}: keep those of the traced service, \
             with grep",
            Vec::from_iter(upstreams.iter().map(|name| word(name))).join(", ")
        );
    }
    Ok(logged)
}

/// Calls `take` with the index of the line's format, if it has one.
fn with_request<T>(line: &str, take: impl FnOnce(usize, Found) -> T) -> Option<T> {
    let text = AccessLine::parse(line);
    let json = if text.is_none() { JsonLine::parse(line) } else { None };
    if let Some(JsonLine { log: Some(Value::String(line)), .. }) = &json {
        return with_request(line.trim_end(), take);
    }
    let (index, found) = FORMATS.iter().enumerate().find_map(|(index, format)| {
        let found = match format.layout {
            Layout::Text(find) => find(text.as_ref()?),
            Layout::Json(find) => find(json.as_ref()?),
            Layout::Table(_) => None,
        };
        Some((index, found?))
    })?;
    Some(take(index, found))
}

impl Part {
    fn new(format: usize, declared: Option<Meaning>) -> Self {
        let logged = Logged::of_server(&FORMATS[format], declared);
        Self { logged, lines: Lines::default(), upstreams: BTreeSet::new() }
    }

    fn add(&mut self, line: usize, found: &Found, duration: &str) -> Result<()> {
        self.logged.add(&found.time, duration, cells::pid(found.pid)?)?;
        self.lines.add(line);
        if let Some(upstream) = found.upstream.filter(|name| !matches!(*name, "" | "-"))
            && self.upstreams.len() < MAX_UPSTREAMS
            && !self.upstreams.contains(upstream)
        {
            self.upstreams.insert(upstream.into());
        }
        Ok(())
    }
}

impl Rest {
    fn warn(&self) {
        self.other.warn("with no request");
        self.connections.warn("with a whole connection, such as a WebSocket");
        self.untimed.warn("with no duration");
        self.malformed.warn("with a malformed request");
    }

    /// Why the log has no request.
    fn into_error(self) -> Error {
        let (untimed, format) = (self.untimed, &FORMATS[self.untimed_format]);
        match self.first_error {
            Some(error) => error.context(format!("line {}", self.malformed.first)),
            None if untimed.count > 0 => anyhow!(
                "line {}: it is {}, but no field is known to be a duration. {}",
                untimed.first,
                format.name,
                format.remedy()
            ),
            None if self.other.count == 0 || self.connections.count > 0 => {
                anyhow!("it holds no request")
            }
            None => anyhow!(
                "line {}: it is in no known format, and has no header such as `time,duration` or \
                 `start,duration_ms`: give CSV with those columns, JMeter's CSV, the JSON of Caddy, \
                 or the access log of Envoy, Istio, nginx, Apache, Tomcat or gunicorn",
                self.other.first
            ),
        }
    }
}
