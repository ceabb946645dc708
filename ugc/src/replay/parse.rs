//! Turns the text of one JSON object into a record of the current schema.

use std::{borrow::Cow, str::Utf8Error};

use serde::{Deserialize, Deserializer, de::Error};

use super::upgrade::upgrade;
use crate::record::{Class, Record, SCHEMA, Span, SpanReader, TracedProcess};

#[derive(Default)]
#[expect(clippy::large_enum_variant, reason = "nearly every object is a record")]
pub enum Parsed {
    Record(Record),
    /// A record of an unknown type, or a summary, which a replay computes anew.
    #[default]
    Ignored,
    Bad(Fault),
}

pub enum Fault {
    NewerSchema(u64),
    Syntax {
        cause: String,
        /// Whether all that is wrong is that the text ends too soon.
        is_cut_short: bool,
    },
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        let cause = error.to_string().replace(" at line 1 column", " at column");
        Self::Syntax { cause, is_cut_short: error.is_eof() }
    }
}

impl From<Utf8Error> for Fault {
    fn from(error: Utf8Error) -> Self {
        Self::Syntax { cause: error.to_string(), is_cut_short: error.error_len().is_none() }
    }
}

impl Parsed {
    /// Becomes what `text` holds. This works in place because a span is large, and because the
    /// next one mostly has the same texts, which then need no allocation.
    pub fn read(&mut self, text: &[u8]) {
        if let Err(fault) = self.try_read(text) {
            *self = Self::Bad(fault);
        }
        if let Self::Record(record) = self {
            upgrade(record);
        }
    }

    fn try_read(&mut self, text: &[u8]) -> Result<(), Fault> {
        let text = str::from_utf8(text)?;
        let kind = type_of(text)?;
        if let Some(class) = Class::ALL.into_iter().find(|class| class.name() == kind) {
            let span = self.as_span();
            read_span(text, class, span)?;
            span.totals = None;
        } else {
            *self = other_record(&kind, text)?.map_or(Self::Ignored, Self::Record);
        }
        Ok(())
    }

    fn as_span(&mut self) -> &mut Span {
        if !matches!(self, Self::Record(Record::Span(_))) {
            *self = Self::Record(Record::Span(Span::default()));
        }
        let Self::Record(Record::Span(span)) = self else { unreachable!("it was made one") };
        span
    }
}

fn read_span(text: &str, class: Class, span: &mut Span) -> serde_json::Result<()> {
    let mut json = serde_json::Deserializer::from_str(text);
    json.deserialize_map(SpanReader::overwriting(span, class))?;
    json.end()
}

fn read_totals(text: &str, class: Class) -> serde_json::Result<Record> {
    let mut span = Span::default();
    read_span(text, class, &mut span)?;
    span.totals.as_ref().ok_or_else(|| serde_json::Error::missing_field("totals"))?;
    Ok(Record::Totals(span))
}

fn type_of(text: &str) -> serde_json::Result<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Tag<'a> {
        #[serde(borrow)]
        r#type: Cow<'a, str>,
    }

    // ugc writes the type first, so the commonest records need no pass of their own to find it.
    let first = text.strip_prefix(r#"{"type":""#).unwrap_or_default();
    let is_first = |name: &&str| first.strip_prefix(name).is_some_and(|rest| rest.starts_with('"'));
    let of_totals = Class::ALL.into_iter().filter_map(Class::name_of_totals);
    let mut common =
        Class::ALL.into_iter().map(Class::name).chain(["cpu", "memory"]).chain(of_totals);
    match common.find(is_first) {
        Some(name) => Ok(name.into()),
        None => serde_json::from_str(text).map(|tag: Tag| tag.r#type),
    }
}

fn other_record(kind: &str, text: &str) -> Result<Option<Record>, Fault> {
    use serde_json::from_str;

    #[derive(Deserialize)]
    struct Version {
        schema: u64,
    }

    Ok(Some(match kind {
        "start" => match from_str::<Version>(text)?.schema {
            ..=SCHEMA => Record::Start(from_str(text)?),
            newer => return Err(Fault::NewerSchema(newer)),
        },
        "clock" => Record::Clock(from_str(text)?),
        "process" => match from_str(text)? {
            process @ TracedProcess { reconfigured: Some(true), .. } => {
                Record::Reconfigured(process)
            }
            process => Record::Process(process),
        },
        "lost" => Record::Lost(from_str(text)?),
        "untraced" => Record::Untraced(from_str(text)?),
        "gap" => Record::Gap(from_str(text)?),
        "cpu" => Record::Cpu(from_str(text)?),
        "memory" => Record::Memory(from_str(text)?),
        "exhaustion" => Record::Exhaustion(from_str(text)?),
        "usage" => Record::Usage(from_str(text)?),
        "exit" => Record::Exit(from_str(text)?),
        "tick" => Record::Tick(from_str(text)?),
        _ => match Class::ALL.into_iter().find(|class| class.name_of_totals() == Some(kind)) {
            Some(class) => read_totals(text, class)?,
            None => return Ok(None),
        },
    }))
}
