//! What `ugc -- COMMAND` adds to programs that have no runtime, ugc's own start and exit included.

use std::{
    iter::zip,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};

use super::{
    report,
    samples::{Samples, interleave},
    setup,
};

const MOST_SLOWDOWN: f64 = 1.5;

/// A name, ugc's options, and a bash script.
const WRAPPERS: [(&str, &[&str], &str); 4] = [
    ("`find /usr`", &[], "find /usr -name nothing"),
    ("`ls -lR /usr`", &[], "ls -lR /usr"),
    ("`make -j4` of 40 files, with `-f`", &["-f"], "make -j4 -f compile.mk"),
    ("1,000 runs of `/bin/true`", &[], "for _ in {1..1000}; do /bin/true; done"),
];

pub fn measure(rounds: usize) -> Result<()> {
    report::heading("Commands without a runtime", rounds);
    report::table(&["Script", "Alone (ms)", "Under ugc (ms)", "Ratio"]);
    let mut goals = Vec::new();
    for (name, options, script) in WRAPPERS {
        // This run fills the kernel's caches.
        milliseconds(None, script)?;
        let [alone, traced] =
            interleave(rounds, &[None, Some(options)], |&options| milliseconds(options, script))?;
        let ratio = Samples::of(zip(&traced, &alone), |(traced, alone)| traced / alone);
        let [alone, traced] =
            [alone, traced].map(|times| Samples::of(times, f64::from).with_spread(0));
        report::row(name, &[alone, traced, ratio.with_spread(2)]);
        goals.push((name, ratio.median(), MOST_SLOWDOWN));
    }
    report::goals(&goals);
    Ok(())
}

/// Runs `script`, under ugc if there are `options` for that.
fn milliseconds(options: Option<&[&str]>, script: &str) -> Result<f64> {
    let mut command = Command::new(if options.is_some() { setup::ugc() } else { "bash".into() });
    if let Some(options) = options {
        command.args(options).args(["--", "bash"]).env_remove("SUDO_UID");
    }
    // Without a second command, bash would not stay as a wrapper but `exec` the first.
    command.arg("-c").arg(format!("{script} || exit; true")).current_dir(setup::source(""));
    let started = Instant::now();
    let output = command.stdout(Stdio::null()).output()?;
    let elapsed = started.elapsed();
    ensure!(
        output.status.success(),
        "`{script}` failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(elapsed.as_secs_f64() * 1e3)
}
