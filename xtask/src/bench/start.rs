//! A tracer's life with nothing to trace: time to attach, time to exit and peak memory.

use anyhow::Result;

use super::{
    report,
    samples::{Samples, interleave},
    target::Target,
    tracer::{Tool, Tracer},
};

pub const COLUMNS: [&str; 4] =
    ["Tracer", "Start to probes live (ms)", "Ctrl-C to exit (ms)", "Peak memory (MiB)"];

pub struct Life {
    start_ms: f64,
    exit_ms: f64,
    peak_mib: f64,
}

impl Life {
    /// Ends `tracer`.
    pub fn of(mut tracer: Tracer) -> Result<Self> {
        let peak_mib = tracer.peak_mib()?;
        let exit_ms = tracer.interrupt()?.as_secs_f64() * 1e3;
        Ok(Self { start_ms: tracer.time_to_live.as_secs_f64() * 1e3, exit_ms, peak_mib })
    }
}

pub struct Lives {
    pub start: Samples,
    pub exit: Samples,
    pub memory: Samples,
}

impl Lives {
    pub fn new(lives: Vec<Life>) -> Self {
        Self {
            start: Samples::of(&lives, |life| life.start_ms),
            exit: Samples::of(&lives, |life| life.exit_ms),
            memory: Samples::of(&lives, |life| life.peak_mib),
        }
    }

    pub fn print(&self, name: &str) {
        report::row(name, &[&self.start, &self.exit, &self.memory].map(|of| of.with_spread(1)));
    }
}

pub fn measure(rounds: usize) -> Result<()> {
    let jvm = Target::java(&["Collect", "0"])?;
    let without_usdt = Target::java_without_usdt(17, &["Collect", "0"])?;
    let node = Target::script("node", "allocate.node.cjs")?;
    // Its file takes next to no time to analyse, so this shows what every start costs.
    let python = Target::python("collect.py")?;
    let variants = [
        ("ugc, JVM", Tool::Ugc(&[]), &jvm),
        ("ugc, JVM without USDT", Tool::Ugc(&[]), &without_usdt),
        ("ugc, Node", Tool::Ugc(&[]), &node),
        ("ugc, Python", Tool::Ugc(&[]), &python),
        ("ugc -s, JVM", Tool::Ugc(&["-s"]), &jvm),
        ("javagc, JVM", Tool::Javagc, &jvm),
        ("BCC, JVM", Tool::Bcc("java"), &jvm),
    ];
    let lives = interleave(rounds, &variants, |(_, tool, target)| Life::of(tool.attach(target)?))?
        .map(Lives::new);

    report::heading("Start, exit and memory", rounds);
    report::table(&COLUMNS);
    for ((name, ..), lives) in variants.iter().zip(&lives) {
        lives.print(name);
    }
    let [on_jvm, without_usdt, on_node, _, _, javagc, _] = lives;
    let start = |ugc: &Lives| ugc.start.median() / javagc.start.median();
    let memory = |ugc: &Lives| ugc.memory.median() / javagc.memory.median();
    report::goals(&[
        ("Start on a JVM ÷ javagc's", start(&on_jvm), 0.6),
        ("Start on a JVM without USDT ÷ javagc's", start(&without_usdt), 0.8),
        ("Start on Node ÷ javagc's", start(&on_node), 0.8),
        ("Exit ÷ javagc's", on_jvm.exit.median() / javagc.exit.median(), 0.5),
        ("Peak memory on a JVM ÷ javagc's", memory(&on_jvm), 0.8),
        ("Peak memory on a JVM without USDT ÷ javagc's", memory(&without_usdt), 0.8),
        ("Peak memory on Node ÷ javagc's", memory(&on_node), 0.8),
    ]);
    Ok(())
}
