//! Traces a small allocating program in the first runtime that is installed.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use xshell::Shell;

use crate::host;

const PROGRAMS: [(&str, &str); 4] =
    [("node", "demo.js"), ("java", "Demo.java"), ("python3", "demo.py"), ("ruby", "demo.rb")];

pub fn run(shell: &Shell) -> Result<()> {
    let (runtime, program) = (PROGRAMS.into_iter().find(|(runtime, _)| host::has_program(runtime)))
        .context("the demo needs one of node, java, python3 and ruby: install one")?;
    let ugc = host::build_ugc(shell)?;

    // Each program allocates until its stdin closes, so it cannot outlive this one.
    let mut target = Command::new(runtime)
        .arg(host::workspace().join("xtask/demo").join(program))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let output = target.stdout.take().expect("stdout is piped");
    BufReader::new(output).lines().next().context("the demo program did not start")??;

    let pid = target.id().to_string();
    let traced = host::as_root(shell, ugc).args(["-m", "-x", "-d", "5", &pid]).run();
    target.wait()?;
    Ok(traced?)
}
