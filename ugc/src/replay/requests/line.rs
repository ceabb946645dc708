//! Finds the time and the duration in one line of a server's log.
//!
//! Whatever comes before the part that is known is ignored, such as the prefixes of `kubectl logs`,
//! `docker compose logs` and `journalctl`.

use std::{borrow::Cow, iter};

use serde::Deserialize;
use serde_json::Value;

/// Seconds have at least this many decimals. A number with fewer, such as `$gzip_ratio`, is no duration.
pub const MIN_DECIMALS: usize = 3;
/// The status of a connection that has become a WebSocket.
const SWITCHING_PROTOCOLS: &str = "101";

/// What a line says of its request.
#[derive(Default)]
pub struct Found<'a> {
    pub time: Cow<'a, str>,
    pub duration: Option<Cow<'a, str>>,
    pub pid: &'a str,
    /// Where a proxy sent it.
    pub upstream: Option<&'a str>,
    /// It is a whole connection, whose length says nothing of the server's speed.
    pub is_connection: bool,
}

pub struct AccessLine<'a> {
    time: &'a str,
    status: &'a str,
    /// Those after the status, with their quotes.
    fields: Vec<&'a str>,
}

#[derive(Deserialize)]
pub struct JsonLine {
    /// The server's own line, in Docker's files and in `journalctl -o json`.
    #[serde(alias = "MESSAGE")]
    pub log: Option<Value>,
    duration: Option<Value>,
    start_time: Option<Value>,
    response_code: Option<Value>,
    response_flags: Option<Value>,
    upstream_cluster: Option<Value>,
    ts: Option<Value>,
    logger: Option<Value>,
    status: Option<Value>,
}

impl<'a> AccessLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        // A spreadsheet doubles the quotes.
        let opens_request = |rest: &str| rest.starts_with("] \"") && !rest.starts_with("] \"\"");
        let close =
            memchr::memchr_iter(b']', line.as_bytes()).find(|&at| opens_request(&line[at..]))?;
        let (_, time) = line[..close].rsplit_once('[')?;
        let mut fields = fields(&line[close + 1..]).skip(1);
        let status = fields.next()?;
        let has_time = time.starts_with(|c: char| c.is_ascii_digit()) && time.contains(':');
        (has_time && is_whole(status)).then(|| Self { time, status, fields: fields.collect() })
    }

    fn named(&self, name: &str) -> Option<&'a str> {
        self.fields.iter().rev().find_map(|field| field.strip_prefix(name))
    }

    /// The values that were added to the common or the combined format, without names and quotes.
    fn added(&self) -> impl Iterator<Item = &'a str> {
        let is_quoted = |field: &&str| field.starts_with('"');
        // The size comes first. The client chooses the referer and the user agent that may follow.
        let added = match &self.fields[..] {
            [_, referer, agent, added @ ..] if [referer, agent].into_iter().all(is_quoted) => added,
            fields => fields.get(1..).unwrap_or_default(),
        };
        let is_other = |field: &str| field.starts_with("end=") || field.starts_with("pid=");
        added.iter().filter(move |field| !is_other(field)).map(move |field| {
            let named = field.split_once('=').filter(|_| !is_quoted(field));
            named.map_or(*field, |(_, value)| value).trim_matches(['"', ','])
        })
    }

    /// A duration in seconds, or with its unit. Several are the whole and its parts, such as the
    /// time that an upstream took.
    fn seconds(&self) -> Option<&'a str> {
        let has_unit = |value: &&str| {
            let number = ["us", "ms", "s"].iter().find_map(|unit| value.strip_suffix(unit));
            number.is_some_and(|number| is_whole(number) || decimals(number).is_some())
        };
        // Ten digits before the point are a time.
        let is_seconds = |value: &&str| {
            decimals(value).is_some_and(|count| count >= MIN_DECIMALS && value.len() - count <= 10)
        };
        let longest = || self.added().filter(is_seconds).max_by_key(|it| (it.find('.'), *it));
        self.added().find(has_unit).or_else(longest)
    }

    /// Of several, as in Apache's `combinedio`, none is known to be a duration.
    fn only_whole_number(&self) -> Option<&'a str> {
        let mut numbers = self.added().filter(|value| is_whole(value));
        numbers.next().filter(|_| numbers.next().is_none())
    }

    fn found(&self, duration: Option<&'a str>) -> Found<'a> {
        let is_pid =
            |field: &&str| field.starts_with('<') && is_whole(field.trim_matches(['<', '>']));
        let upstream = |field: &&'a str| field.strip_prefix('[')?.strip_suffix(']');
        Found {
            time: self.time.into(),
            duration: duration.map(Cow::from),
            pid: self.named("pid=").or(self.fields.iter().copied().find(is_pid)).unwrap_or(""),
            upstream: self.fields.iter().find_map(upstream),
            is_connection: self.status == SWITCHING_PROTOCOLS,
        }
    }
}

impl JsonLine {
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(&line[line.find('{')?..]).ok()
    }
}

/// The response's flags follow the status, and Istio puts more after those. Then come the bytes
/// received, the bytes sent, the duration and the upstream's part of it.
pub fn envoy<'a>(line: &AccessLine<'a>) -> Option<Found<'a>> {
    /// From the duration to the cluster, which only Istio logs.
    const TO_CLUSTER: usize = 7;
    let (flags, fields) = line.fields.split_first()?;
    if !line.time.ends_with('Z') || is_whole(flags) {
        return None;
    }
    let duration = 2 + fields.windows(3).position(|three| three.iter().all(|it| is_whole(it)))?;
    Some(Found {
        time: line.time.into(),
        duration: Some(fields[duration].into()),
        pid: "",
        upstream: fields.get(duration + TO_CLUSTER).copied(),
        is_connection: is_envoy_connection(Some(line.status), Some(flags)),
    })
}

pub fn envoy_json(line: &JsonLine) -> Option<Found<'_>> {
    let [status, flags] = [&line.response_code, &line.response_flags].map(text);
    let upstream = line.upstream_cluster.as_ref().and_then(Value::as_str);
    let (time, duration) = (text(&line.start_time)?, text(&line.duration));
    // Any program may log a `start_time` and a `duration`, in any unit.
    let has_its_names = status.is_some() || flags.is_some() || upstream.is_some();
    let is_connection = is_envoy_connection(status.as_deref(), flags.as_deref());
    has_its_names.then_some(Found { time, duration, pid: "", upstream, is_connection })
}

pub fn other_json(line: &JsonLine) -> Option<Found<'_>> {
    let duration = Some(text(&line.duration)?);
    Some(Found { time: text(&line.start_time)?, duration, ..Found::default() })
}

/// A request that got no response has the status 0 too, but a flag that says why.
fn is_envoy_connection(status: Option<&str>, flags: Option<&str>) -> bool {
    status == Some(SWITCHING_PROTOCOLS) || (status, flags) == (Some("0"), Some("-"))
}

pub fn caddy(line: &JsonLine) -> Option<Found<'_>> {
    text(&line.logger).filter(|logger| logger.starts_with("http.log.access"))?;
    Some(Found {
        time: text(&line.ts)?,
        duration: text(&line.duration),
        is_connection: text(&line.status).as_deref() == Some(SWITCHING_PROTOCOLS),
        ..Found::default()
    })
}

pub fn common_with_end<'a>(line: &AccessLine<'a>) -> Option<Found<'a>> {
    let time = line.named("end=")?.into();
    Some(Found { time, ..line.found(line.seconds().or_else(|| line.only_whole_number())) })
}

/// The upstream's name, in brackets, follows the duration.
pub fn ingress_nginx<'a>(line: &AccessLine<'a>) -> Option<Found<'a>> {
    let upstream = line.fields.iter().position(|field| field.starts_with('['))?;
    let duration = *line.fields[..upstream].last()?;
    (decimals(duration)? >= MIN_DECIMALS).then(|| line.found(Some(duration)))
}

pub fn common_with_seconds<'a>(line: &AccessLine<'a>) -> Option<Found<'a>> {
    Some(line.found(Some(line.seconds()?)))
}

pub fn common_with_whole_number<'a>(line: &AccessLine<'a>) -> Option<Found<'a>> {
    Some(line.found(Some(line.only_whole_number()?)))
}

pub fn common_without_duration<'a>(line: &AccessLine<'a>) -> Option<Found<'a>> {
    Some(line.found(None))
}

/// Splits at white space that is not in quotes.
fn fields(mut rest: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let (mut is_quoted, mut is_escaped) = (false, false);
        let end = rest.bytes().position(|byte| {
            is_quoted ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            byte.is_ascii_whitespace() && !is_quoted
        });
        let field;
        (field, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(field).filter(|field| !field.is_empty())
    })
}

fn is_whole(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// How many digits follow the point, if it is a number that has one.
pub fn decimals(text: &str) -> Option<usize> {
    let (whole, fraction) = text.split_once('.')?;
    (is_whole(whole) && is_whole(fraction)).then_some(fraction.len())
}

fn text(value: &Option<Value>) -> Option<Cow<'_, str>> {
    match value.as_ref()? {
        Value::String(text) => Some(text.into()),
        number => Some(number.as_number()?.to_string().into()),
    }
}
