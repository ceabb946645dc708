//! One piece of a target's work, timed under a tracer or without.

use anyhow::Result;

use super::{
    target::Target,
    tracer::{Tool, Tracer},
};

pub struct Run {
    pub seconds: f64,
    pub rows: usize,
}

impl Run {
    pub fn of(target: &mut Target, amount: usize, tool: Option<Tool>) -> Result<Self> {
        let tracer = tool.map(|tool| tool.attach(target)).transpose()?;
        let seconds = target.work(amount)?.as_secs_f64();
        Ok(Self { seconds, rows: tracer.map_or(Ok(0), Tracer::finish)? })
    }
}
