//! Which runs make up a case, and where they are kept.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use serde::Serialize;

use crate::{
    labels,
    program::Program,
    run::{Outcome, Run},
    truth::{Label, Setup, Truth},
};

/// How many more times a case that is compared runs with its first setup.
const REPEATS: usize = 4;

pub struct Case {
    program: Program,
    runs: Vec<Run<'static>>,
    /// The findings that its sick runs must have. `a|b` stands for either.
    required: &'static [&'static str],
    forbidden: &'static [&'static str],
    /// What the findings of its sick runs must say.
    phrases: &'static [&'static str],
}

impl Case {
    /// A program with the settings that make it sick and those that cure it, each on a quiet host
    /// and on a busy one.
    pub fn twins(
        program: Program,
        sick: &'static str,
        cured: &'static str,
        required: &'static [&'static str],
    ) -> Self {
        let quiet = [Run::new(Label::Sick, sick), Run::new(Label::Healthy, cured)];
        let busy = quiet.map(|run| Run { setup: Setup { is_host_busy: true, ..run.setup }, ..run });
        Self { program, runs: [quiet, busy].concat(), required, forbidden: &[], phrases: &[] }
    }

    /// An incident from a public report, and its twin with the cure that worked there. The findings
    /// must have each of `phrases`, which name the cause and the cure.
    pub fn incident(
        program: Program,
        sick: &'static str,
        cured: &'static str,
        phrases: &'static [&'static str],
    ) -> Self {
        let runs = vec![Run::new(Label::Sick, sick), Run::new(Label::Healthy, cured)];
        Self { program, runs, required: &[], forbidden: &[], phrases }
    }

    pub fn saying(self, phrases: &'static [&'static str]) -> Self {
        Self { phrases, ..self }
    }

    /// Names findings that no run may get.
    pub fn never(self, forbidden: &'static [&'static str]) -> Self {
        Self { forbidden, ..self }
    }

    /// A program that might be taken for sick, with the findings that it must not get.
    pub fn healthy(
        program: Program,
        settings: &'static str,
        forbidden: &'static [&'static str],
    ) -> Self {
        Self {
            program,
            runs: vec![Run::new(Label::Healthy, settings)],
            required: &[],
            forbidden,
            phrases: &[],
        }
    }

    pub fn unseen(program: Program, settings: &'static str) -> Self {
        let runs = vec![Run::new(Label::Unseen, settings)];
        Self { program, runs, required: &[], forbidden: &[], phrases: &[] }
    }

    /// Adds what `--compare` is judged on: the first run again, and at half the traffic.
    pub fn compared(mut self) -> Self {
        let first = self.runs[0];
        self.runs.extend((1..=REPEATS).map(|repeat| Run { repeat, ..first }));
        self.runs.push(Run { setup: Setup { is_traffic_halved: true, ..first.setup }, ..first });
        self
    }

    /// Gives the sick runs a CPU quota of 3%.
    pub fn throttled(mut self) -> Self {
        let sick = self.runs.iter_mut().filter(|run| run.setup.label == Label::Sick);
        sick.for_each(|run| run.cpu_limit = Some(0.03));
        self
    }

    /// Gives all runs a quota of so many CPUs, once they have started.
    pub fn with_cpu_limit(mut self, cpus: f64) -> Self {
        self.runs.iter_mut().for_each(|run| run.cpu_limit = Some(cpus));
        self
    }

    /// Replaces the case's folder with the runs whose logs bear out their labels.
    pub fn record(self, name: &str) {
        let folder = empty_folder("recordings", name);
        let has_sick_twin = self.runs.iter().any(|run| run.setup.label == Label::Sick);
        let mut objections = Vec::new();
        for run in &self.runs {
            let Outcome { recording, log, usage } = run.record(name, &self.program);
            let figures = self.program.log.figures(&log, &usage);
            println!("{:20} {figures}", run.name());
            let is_sick = run.setup.label == Label::Sick;
            let if_sick = |words| if is_sick { words } else { &[][..] };
            let [required, forbidden, phrases] =
                [if_sick(self.required), self.forbidden, if_sick(self.phrases)]
                    .map(|words| words.iter().map(ToString::to_string).collect());
            let truth = Truth { setup: run.setup, figures, required, forbidden, phrases };
            match labels::objection(&truth, &recording, has_sick_twin) {
                Some(objection) => objections.push(format!("{}: {objection}", run.name())),
                None => save(&folder.join(run.name()), &recording, &truth),
            }
        }
        assert!(objections.is_empty(), "\n{}", objections.join("\n"));
    }
}

/// The folder of the case `name` in that `part` of the corpus.
pub fn empty_folder(part: &str, name: &str) -> PathBuf {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../ugc/tests/corpus");
    let folder = corpus.join(part).join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn save(run: &Path, recording: &str, truth: &impl Serialize) {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(recording.as_bytes()).unwrap();
    fs::write(run.with_extension("jsonl.gz"), gzip.finish().unwrap()).unwrap();
    let truth = serde_json::to_string_pretty(truth).unwrap();
    fs::write(run.with_extension("json"), truth + "\n").unwrap();
}
