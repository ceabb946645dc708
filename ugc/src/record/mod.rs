//! What ugc reports. Every output is a function of these records, and as JSON Lines they are also
//! the recording that `--replay` reads, so their fields are a contract: see docs/output.md.

mod declare;
mod facts;
mod meanings;
mod schema;
mod span;
mod span_json;
mod stack;
mod summary;
mod values;
mod wall_clock;

pub use self::{
    declare::{Domain, Scalar, Shown},
    facts::{Fact, Facts},
    meanings::{GenerationOrder, Meanings, MeaningsByLanguage},
    schema::{
        ClockStep, Cpu, Gap, GapCause, Lost, Memory, Record, SCHEMA, Start, TracedProcess,
        Untraced, Usage,
    },
    span::{Class, Samples, Scope, Span, StallKind, TimedWork},
    span_json::SpanReader,
    stack::{Frame, Stack},
    summary::{
        BottleneckSummary, Bucket, Finding, KindSummary, PoolSummary, Summary, Transition,
        TriggerSummary,
    },
    values::{Bottleneck, Heap, Kind, Pool, Text},
    wall_clock::WallClock,
};
