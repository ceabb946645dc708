//! Records the corpus afresh, and then judges ugc's verdicts on it.

use anyhow::Result;
use nix::unistd::{getgid, getuid};
use xshell::{Shell, cmd};

use crate::{cache, dotnet, host, matrix, suites, test};

/// Besides those of the quick tests.
const PACKAGES: &[&str] = &[
    "caddy",
    "gunicorn",
    "libfcgi-bin",
    "node-express",
    "php-fpm",
    "puma",
    "python3-django",
    "tomcat10-common",
];
const BUILDS: &[&str] = &["dotnet-6", "dotnet-10", "go-1.26", "java-25", "node-24", "php-8.5"];

/// Records the cases whose names contain one of `filters`, or else all.
pub fn update(shell: &Shell, filters: &[String]) -> Result<()> {
    test::install_basic_packages(shell)?;
    host::install_debian_packages(shell, PACKAGES)?;
    BUILDS.iter().try_for_each(|name| matrix::install_one(shell, name).map(drop))?;
    prepare_programs(shell)?;

    let recorded = suites::run_live(shell, "corpus", filters);
    // Root has made the folders, in which git must be able to write.
    let owner = format!("{}:{}", getuid(), getgid());
    host::as_root(shell, "chown").args(["--recursive", &owner, "ugc/tests/corpus"]).run()?;
    recorded?;
    suites::run_unprivileged(shell, "verdicts")
}

fn prepare_programs(shell: &Shell) -> Result<()> {
    let (builds, programs) =
        (cache::builds_dir()?, host::workspace().join("tests/programs/corpus"));
    let compiled = shell.create_dir(builds.join("corpus"))?;
    for source in shell.read_dir(programs)? {
        match source.extension().and_then(|it| it.to_str()) {
            Some("cs") => dotnet::compile(shell, &source)?,
            Some("go") => cmd!(shell, "{builds}/go-1.26/bin/go build -o {compiled} {source}")
                .envs([("CGO_ENABLED", "0"), ("GOTOOLCHAIN", "local")])
                .env_remove("GOROOT")
                .run()?,
            Some("java") => {
                let tomcat = "/usr/share/tomcat10/lib/*";
                cmd!(shell, "javac --release 17 -cp {tomcat} -d {compiled} {source}").run()?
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
