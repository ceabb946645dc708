//! What ugc reports. Every output is a function of these records, and as JSON Lines they are also
//! the recording that `--replay` reads, so their fields are a contract: see docs/output.md.

mod config;
mod declare;
mod facts;
mod gap;
mod memory;
mod schema;
mod span;
mod span_json;
mod stack;
mod summary;
mod totals;
pub mod units;
mod values;
mod wall_clock;

pub use self::{
    config::{Config, Setting},
    declare::{Domain, Scalar, Shown},
    facts::{Fact, Facts},
    gap::{Gap, GapCause},
    memory::{Exhaustion, ExitCause, Limit, Memory, SharedMemory},
    schema::{ClockStep, Cpu, Lost, Record, SCHEMA, Start, Tick, TracedProcess, Untraced, Usage},
    span::{Class, Samples, Scope, Span, StallKind, TimedWork},
    span_json::SpanReader,
    stack::{Frame, Stack},
    summary::{
        Advice, BottleneckSummary, Bucket, Finding, KindSummary, MemorySummary, PoolSummary,
        ReasonSummary, Summary, Transition, TriggerSummary,
    },
    totals::{Sequel, Totals},
    values::{Bottleneck, Heap, Kind, Pool, SizePool, Text},
    wall_clock::WallClock,
};
