//! A span as JSON. Each class has its own fields, in its own order, and one table of them serves
//! both writing and reading.
//!
//! This is not derived, because the facts lie flat among the other fields. That would take serde's
//! `flatten`, which buffers a whole record before it parses any value.

use std::{borrow::Cow, fmt, ops::Deref, sync::LazyLock};

use serde::{
    Deserialize, Serialize, Serializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
    ser::SerializeMap,
};

use super::{
    facts::{Fact, Facts},
    span::{Class, Scope, Span},
    values::{Heap, Text},
};

#[derive(Clone, Copy)]
enum Field {
    Type,
    Pid,
    Tid,
    Comm,
    Language,
    Start,
    Duration,
    Pause,
    Name,
    Description,
    Scope,
    Gc,
    /// Those from here on may be absent.
    Fact(Fact),
    /// The scope of a pause, if that is one thread. It follows from the rest, and so is not read.
    ScopeOfPause,
    Sequel,
    Totals,
}

const FACTS_OF_STALLS: [Fact; 13] = [
    Fact::Thread,
    Fact::Reason,
    Fact::Explicit,
    Fact::At,
    Fact::CallerTid,
    Fact::Stack,
    Fact::StackTruncated,
    Fact::Cpu,
    Fact::Runqueue,
    Fact::Throttled,
    Fact::Blocked,
    Fact::MajorFaults,
    Fact::Bottleneck,
];

/// Each field with its key.
fn fields_of(class: Class) -> &'static [(&'static str, Field)] {
    static FIELDS: LazyLock<[Vec<(&str, Field)>; 4]> =
        LazyLock::new(|| Class::ALL.map(list_fields));
    &FIELDS[class as usize]
}

fn list_fields(class: Class) -> Vec<(&'static str, Field)> {
    let mut fields = vec![
        ("type", Field::Type),
        ("pid", Field::Pid),
        ("tid", Field::Tid),
        ("comm", Field::Comm),
        ("language", Field::Language),
        ("start_ns", Field::Start),
        ("duration_ns", Field::Duration),
    ];
    let (name, description) = (("name", Field::Name), ("description", Field::Description));
    let (scope, gc) = (("scope", Field::Scope), ("gc", Field::Gc));
    let (own, facts): (&[_], &[_]) = match class {
        Class::Collection | Class::Cycle => {
            (&[("pause", Field::Pause), name, description], Fact::ALL)
        }
        Class::Stall => (&[name, description, scope, gc], &FACTS_OF_STALLS),
        Class::Ongoing => (&[description, scope, gc], &[]),
    };
    fields.extend(own);
    fields.extend(facts.iter().map(|&fact| (fact.name(), Field::Fact(fact))));
    fields.extend((class == Class::Collection).then_some(("scope", Field::ScopeOfPause)));
    fields.extend([("sequel", Field::Sequel), ("totals", Field::Totals)]);
    fields
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for &(key, field) in fields_of(self.class) {
            match field {
                Field::Type => {
                    let of_totals = self.totals.as_ref().and(self.class.name_of_totals());
                    map.serialize_entry(key, of_totals.unwrap_or(self.class.name()))
                }
                Field::Pid => map.serialize_entry(key, &self.pid),
                Field::Tid => map.serialize_entry(key, &self.tid),
                Field::Comm => map.serialize_entry(key, &self.comm),
                Field::Language => map.serialize_entry(key, &self.language),
                Field::Start => map.serialize_entry(key, &self.start_ns),
                Field::Duration => map.serialize_entry(key, &self.duration_ns),
                Field::Pause => map.serialize_entry(key, &self.pause),
                Field::Name => map.serialize_entry(key, &self.name),
                Field::Description => map.serialize_entry(key, &self.description),
                Field::Scope => map.serialize_entry(key, &self.scope()),
                Field::Gc => map.serialize_entry(key, &self.gc),
                Field::Fact(fact) => self.facts.write_if_known(fact, &mut map),
                Field::ScopeOfPause if self.pause && !self.stops_process() => {
                    map.serialize_entry(key, &Scope::Thread)
                }
                Field::Sequel if self.sequel.is_some() => map.serialize_entry(key, &self.sequel),
                Field::Totals if self.totals.is_some() => map.serialize_entry(key, &self.totals),
                Field::ScopeOfPause | Field::Sequel | Field::Totals => Ok(()),
            }?;
        }
        map.end()
    }
}

/// Reads a map into a span. Keys that its class does not have are ignored.
pub struct SpanReader<'a>(&'a mut Span);

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> SpanReader<'a> {
    /// Of what `span` holds, only the texts are kept, for use if the new ones are the same.
    pub fn overwriting(span: &'a mut Span, class: Class) -> Self {
        (span.class, span.gc, span.heap, span.samples) = (class, true, Heap::default(), None);
        (span.facts, span.totals, span.sequel) = (Facts::default(), None, None);
        if class == Class::Ongoing {
            span.name = Text::default();
        }
        Self(span)
    }
}

impl<'de> Visitor<'de> for SpanReader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let fields = fields_of(self.0.class);
        let (mut seen, mut next) = (0u128, 0);
        while let Some(Str(key)) = map.next_key()? {
            // Keys nearly always come in the order of the table.
            let mut indexes = (next..fields.len()).chain(0..next);
            let Some(index) = indexes.find(|&index| fields[index].0 == key) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            let (key, field) = fields[index];
            if seen & 1 << index != 0 {
                return Err(M::Error::duplicate_field(key));
            }
            (seen, next) = (seen | 1 << index, index + 1);
            read_field(self.0, field, &mut map)?;
        }
        match fields.get(seen.trailing_ones() as usize) {
            None
            | Some((_, Field::Fact(_) | Field::ScopeOfPause | Field::Sequel | Field::Totals)) => {
                Ok(())
            }
            Some((key, _)) => Err(M::Error::missing_field(key)),
        }
    }
}

fn read_field<'de, M: MapAccess<'de>>(
    span: &mut Span,
    field: Field,
    map: &mut M,
) -> Result<(), M::Error> {
    match field {
        Field::Type | Field::ScopeOfPause => drop(map.next_value::<Str>()?),
        Field::Pid => span.pid = map.next_value()?,
        Field::Tid => span.tid = map.next_value()?,
        Field::Comm => set_text(&mut span.comm, map.next_value()?),
        Field::Language => set_text(&mut span.language, map.next_value()?),
        Field::Start => span.start_ns = map.next_value()?,
        Field::Duration => span.duration_ns = map.next_value()?,
        Field::Pause => span.pause = map.next_value()?,
        Field::Name => set_text(&mut span.name, map.next_value()?),
        Field::Description => set_text(&mut span.description, map.next_value()?),
        Field::Scope => span.pause = map.next_value::<Scope>()? == Scope::Process,
        Field::Gc => span.gc = map.next_value()?,
        Field::Fact(fact) => span.facts.read(fact, map)?,
        Field::Sequel => span.sequel = map.next_value()?,
        Field::Totals => span.totals = map.next_value()?,
    }
    Ok(())
}

fn set_text<T: Deref<Target = str> + From<String>>(text: &mut T, Str(new): Str) {
    if **text != *new {
        *text = new.into_owned().into();
    }
}
