//! One piece of a target's work, timed under a tracer or without.

use anyhow::{Result, ensure};

use super::{target::Target, tracer::Tool};

pub struct Run {
    pub seconds: f64,
    pub rows: usize,
}

impl Run {
    pub fn of(target: &mut Target, amount: usize, tool: Option<Tool>) -> Result<Self> {
        let tracer = tool.map(|tool| tool.attach(target)).transpose()?;
        let seconds = target.work(amount)?.as_secs_f64();
        let Some(mut tracer) = tracer else { return Ok(Self { seconds, rows: 0 }) };
        tracer.interrupt()?;
        let rows = tracer.rows()?;
        ensure!(rows > 0 || !matches!(tool, Some(Tool::Ugc(_))), "ugc showed no collection");
        Ok(Self { seconds, rows })
    }
}
