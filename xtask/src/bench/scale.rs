//! ugc without a PID, in a PID namespace that holds only what this measure starts.

use std::{process::Command, time::Duration};

use anyhow::Result;

use super::{
    report,
    samples::interleave,
    setup,
    start::{self, Life, Lives},
    target::Target,
    tracer::{Tool, Tracer},
};

const CROWD: usize = 200;
const IDLE_TIME: Duration = Duration::from_secs(10);
const BATCHES: usize = 25;
const BATCH: usize = 200;
const PYTHONS_IN_BATCH: usize = 10;

pub fn measure(rounds: usize) -> Result<()> {
    let variants: [fn() -> Result<Life>; 3] = [
        || Life::of(Crowd::traced(1)?.ugc),
        || Life::of(Crowd::traced(CROWD)?.ugc),
        || Life::of(Tool::Javagc.attach(&Target::java(&["Collect", "0"])?)?),
    ];
    let [one, crowd, javagc] = interleave(rounds, &variants, |live| live())?.map(Lives::new);
    report::heading("Many processes", rounds);
    report::table(&start::COLUMNS);
    one.print("ugc, 1 Python");
    crowd.print(&format!("ugc, {CROWD} Pythons"));
    javagc.print("javagc, 1 JVM");

    let mut lasting = Crowd::traced(CROWD)?;
    report::table(&["ugc, measured once", "Idle CPU (%)", "Memory (MiB)", "Descriptors"]);
    let idle_percent = lasting.print_at_rest(&format!("With {CROWD} Pythons"))?;
    lasting.churn()?;
    let (all, pythons) = (BATCHES * BATCH, BATCHES * PYTHONS_IN_BATCH);
    lasting
        .print_at_rest(&format!("After {all} short-lived processes, {pythons} of them traced"))?;

    report::goals(&[
        ("Start ÷ that for one", crowd.start.median() / one.start.median(), 10.0),
        ("Peak memory ÷ that for one", crowd.memory.median() / one.memory.median(), 3.0),
        ("Exit ÷ javagc's for one", crowd.exit.median() / javagc.exit.median(), 1.0),
        ("Idle CPU (% of a core)", idle_percent, 1.0),
    ]);
    Ok(())
}

/// Idle Python processes, and ugc on all of them.
struct Crowd {
    ugc: Tracer,
    pythons: Vec<Target>,
}

impl Crowd {
    fn traced(size: usize) -> Result<Self> {
        let pythons = start_pythons(size)?;
        let mut ugc = Tracer::of_namespace(&setup::ugc())?;
        ugc.wait_until(|ugc| Ok(ugc.records("process")? == size))?;
        Ok(Self { ugc, pythons })
    }

    /// Returns the share of a core that ugc used meanwhile, in percent.
    fn print_at_rest(&self, name: &str) -> Result<f64> {
        let percent = self.ugc.idle_percent(IDLE_TIME)?;
        let (memory, descriptors) = (self.ugc.resident_mib()?, self.ugc.descriptors()?);
        report::row(
            name,
            &[format!("{percent:.2}"), format!("{memory:.1}"), descriptors.to_string()],
        );
        Ok(percent)
    }

    /// Each Python lives until ugc has attached to it, so that there is something to leak.
    fn churn(&mut self) -> Result<()> {
        for batch in 1..=BATCHES {
            let _visitors = start_pythons(PYTHONS_IN_BATCH)?;
            for _ in PYTHONS_IN_BATCH..BATCH {
                Command::new("true").status()?;
            }
            let seen = self.pythons.len() + batch * PYTHONS_IN_BATCH;
            self.ugc.wait_until(|ugc| Ok(ugc.records("process")? == seen))?;
        }
        self.ugc.wait_until(|ugc| Ok(ugc.records("exit")? == BATCHES * PYTHONS_IN_BATCH))
    }
}

fn start_pythons(count: usize) -> Result<Vec<Target>> {
    (0..count).map(|_| Target::python("collect.py")).collect()
}
