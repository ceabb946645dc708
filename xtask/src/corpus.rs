//! Runs the programs of `tests/corpus`: to record the corpus afresh, or to try ugc's advice on them.

use std::path::Path;

use anyhow::{Result, ensure};
use nix::unistd::{getgid, getuid};
use xshell::{Shell, cmd};

use crate::{cache, dotnet, host, matrix, suites, test};

/// Besides those of the quick tests.
const PACKAGES: &[&str] = &[
    "caddy",
    "gojq",
    "gunicorn",
    "libfcgi-bin",
    "libgoogle-gson-java",
    "libsaxonhe-java",
    "node-acorn",
    "node-express",
    "node-typescript",
    "php-fpm",
    "php-parser",
    "puma",
    "python3-django",
    "tomcat10-common",
];
const TRIALS_HEAD: &str = "\
| Program | Advice | Collections before | Predicted | Measured | GC's time, predicted % | Measured | \
More MiB, predicted | Measured |\n|---|---|---|---|---|---|---|---|---|\n";

/// Records the cases whose names contain one of `filters`, or else all.
pub fn update(shell: &Shell, filters: &[String]) -> Result<()> {
    run(shell, "corpus", filters, "ugc/tests/corpus".as_ref())?;
    suites::run_unprivileged(shell, "verdicts")
}

/// Follows ugc's advice in the trials whose names contain one of `filters`, or else in all, and
/// prints what it predicted beside what was measured.
pub fn try_advice(shell: &Shell, filters: &[String]) -> Result<()> {
    let folder = host::target_dir().join("tmp/trials");
    shell.remove_path(&folder)?;
    let tried = run(shell, "advice", filters, &shell.create_dir(&folder)?);
    let rows = shell.read_dir(folder)?.into_iter().map(|file| shell.read_file(file));
    let rows = rows.collect::<Result<Vec<_>, _>>()?;
    println!("\n{TRIALS_HEAD}{}", rows.concat());
    let count = |words| rows.iter().filter(|row| row.contains(words)).count();
    let (misses, numbers) = (count("a miss"), count("about "));
    ensure!(count("outside") == 0, "a count lies outside its range");
    ensure!(misses * 10 <= numbers, "{misses} of {numbers} predictions of one number missed");
    tried
}

/// Root writes to `folder`, which then goes back to the user.
fn run(shell: &Shell, selection: &str, filters: &[String], folder: &Path) -> Result<()> {
    test::install_basic_packages(shell)?;
    host::install_debian_packages(shell, PACKAGES)?;
    matrix::install_x86_builds(shell)?;
    prepare_programs(shell)?;

    let outcome = suites::run_live(shell, selection, filters);
    let owner = format!("{}:{}", getuid(), getgid());
    host::as_root(shell, "chown").args(["--recursive", &owner]).arg(folder).run()?;
    outcome
}

fn prepare_programs(shell: &Shell) -> Result<()> {
    let (builds, programs) =
        (cache::builds_dir()?, host::workspace().join("tests/programs/corpus"));
    let compiled = shell.create_dir(builds.join("corpus"))?;
    dotnet::compile(shell, &programs.join("../keep/Keep.cs"))?;
    for source in shell.read_dir(&programs)? {
        match source.extension().and_then(|it| it.to_str()) {
            Some("cs") => dotnet::compile(shell, &source)?,
            Some("go") => cmd!(shell, "{builds}/go-1.26/bin/go build -o {compiled} {source}")
                .envs([("CGO_ENABLED", "0"), ("GOTOOLCHAIN", "local")])
                .env_remove("GOROOT")
                .run()?,
            Some("java") => {
                let libraries = "/usr/share/tomcat10/lib/*:/usr/share/java/gson.jar";
                cmd!(shell, "javac --release 11 -cp {libraries} -d {compiled} {source}")
                    .arg("-sourcepath")
                    .arg(&programs)
                    .run()?
            }
            _ => {}
        }
    }
    // For javac to compile.
    cache::install_once(shell, &builds.join("java-sources"), "java.desktop", |folder| {
        let _inside = shell.push_dir(shell.create_dir(folder)?);
        let archive = builds.join("java-25/lib/jvm/lib/src.zip");
        Ok(cmd!(shell, "jar --extract --file {archive} java.desktop").run()?)
    })
}
