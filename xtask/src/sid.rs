//! Checks ugc against the runtimes of Debian unstable, which show what the next releases will break.
//! They change from day to day, so this is apart from the matrix, and CI does not run it.

use anyhow::Result;
use xshell::Shell;

use crate::{cache, debian::Runtimes, suites, test};

const SID: Runtimes = Runtimes {
    suite: "sid",
    architecture: "amd64",
    programs: &[
        ("gjs", "gjs", "bin/gjs"),
        ("go", "golang-1.27-go", "lib/go-1.27/bin/go"),
        ("java-26", "openjdk-26-jre-headless", "lib/jvm/java-26-openjdk-amd64/bin/java"),
        ("java-27", "openjdk-27-jre-headless", "lib/jvm/java-27-openjdk-amd64/bin/java"),
        ("java-28", "openjdk-28-jre-headless", "lib/jvm/java-28-openjdk-amd64/bin/java"),
        ("node", "nodejs", "bin/node"),
        ("php", "php8.4-cli", "bin/php8.4"),
        ("python", "python3.15", "bin/python3.15"),
        ("racket", "racket", "bin/racket"),
        ("ruby", "ruby", "bin/ruby"),
    ],
};

#[derive(clap::Args)]
pub struct Options {
    /// Download today's packages, in place of those in the cache
    #[arg(long)]
    refresh: bool,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    test::install_basic_packages(shell)?;
    let builds = cache::builds_dir()?;
    if options.refresh {
        shell.remove_path(builds.join(SID.suite))?;
    }
    cache::unpack_once(shell, &builds, &SID)?;
    suites::run_live(shell, "sid", &options.filters)
}
