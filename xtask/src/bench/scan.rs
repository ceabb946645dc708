//! ugc without a PID, among processes that have no runtime. Each runs a file of its own, so every
//! runtime is asked about each.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    report,
    samples::{Samples, interleave},
    setup,
    tracer::Tracer,
};

/// The variable that names the ugc to compare with. Without it, the two rows show the noise.
pub const OTHER_UGC: &str = "UGC_BENCH_OTHER";

const PROCESSES: usize = 200;
const IDLE_TIME: Duration = Duration::from_secs(3);
/// Each waits for its stdin.
const PROGRAMS: [&str; 10] = [
    "bash",
    "cat",
    "git hash-object --stdin",
    "grep x",
    "jq .",
    "make --file -",
    "perl",
    "sed -n p",
    "sort",
    "xz --stdout",
];

pub fn measure(rounds: usize) -> Result<()> {
    let folder = tempfile::tempdir_in(setup::built(""))?;
    let programs = PROGRAMS.iter().cycle().take(PROCESSES).enumerate();
    let _idlers: Vec<Child> = (programs
        .map(|(n, line)| start_copy(line, &folder.path().join(n.to_string()))))
    .collect::<Result<_>>()?;

    let other = env::var_os(OTHER_UGC).map_or_else(setup::ugc, PathBuf::from);
    let lives = interleave(rounds, &[setup::ugc(), other], |ugc| {
        let tracer = Tracer::of_namespace(ugc)?;
        Ok([tracer.time_to_live.as_secs_f64() * 1e3, tracer.idle_percent(IDLE_TIME)?])
    })?;
    let [this, other] = lives.map(|lives| [0, 1].map(|n| Samples::of(&lives, |life| life[n])));

    report::heading(&format!("{PROCESSES} processes without a runtime"), rounds);
    report::table(&["Tracer", "Start (ms)", "Idle CPU (%)"]);
    for (name, [start, idle]) in [("This ugc", &this), ("The other", &other)] {
        report::row(name, &[start.with_spread(1), idle.with_spread(3)]);
    }
    let [start, idle] = [0, 1].map(|n| this[n].median() / other[n].median());
    report::goals(&[("Start ÷ the other's", start, 1.1), ("Idle CPU ÷ the other's", idle, 1.1)]);
    Ok(())
}

/// It ends when its stdin closes.
fn start_copy(line: &str, folder: &Path) -> Result<Child> {
    let mut words = line.split(' ');
    let name = words.next().context("the line is empty")?;
    fs::create_dir(folder)?;
    fs::copy(Path::new("/usr/bin").join(name), folder.join(name))?;
    let mut command = Command::new(folder.join(name));
    Ok(command
        .args(words)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?)
}
