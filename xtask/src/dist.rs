//! Makes a tarball for each CPU, whose binary needs no library, to copy into any container or host.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::{Command, CommandFactory, builder::Resettable};
use clap_complete::Shell::{Bash, Fish, Zsh};
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};
use ugc::cli::Arguments;
use xshell::{Shell, cmd};

use crate::{
    cross::{ARM64, Cpu, X86_64},
    host, smoke,
};

pub fn run(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, &["binutils"])?;
    let dist = host::target_dir().join("dist");
    shell.remove_path(&dist)?;
    [X86_64, ARM64].into_iter().try_for_each(|cpu| make_tarball(shell, &dist, cpu))
}

fn make_tarball(shell: &Shell, dist: &Path, cpu: Cpu) -> Result<()> {
    let name = format!("ugc-{}-{}-linux", env!("CARGO_PKG_VERSION"), cpu.name);
    let contents = shell.create_dir(dist.join(&name))?;
    let ugc = cpu.build_ugc(shell)?;
    cmd!(shell, "cp {ugc} README.md LICENSE-APACHE LICENSE-MIT {contents}").run()?;
    let headers = cmd!(shell, "readelf --program-headers --dynamic {ugc}").read()?;
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "not static:\n{headers}");
    // `cargo xtask vm arm64` tests the very binary of the other tarball.
    if cpu.is_native() {
        check_traces(shell, &contents.join("ugc"))?;
    }
    shell.write_file(contents.join("ugc.1"), man_page()?)?;
    let completions = shell.create_dir(contents.join("completions"))?;
    for kind in [Bash, Fish, Zsh] {
        clap_complete::generate_to(kind, &mut visible_options(), "ugc", &completions)?;
    }

    let tarball = dist.join(format!("{name}.tar.gz"));
    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
    cmd!(shell, "tar --create --gzip {anonymous...} --file {tarball} -C {dist} {name}").run()?;
    println!("{}", tarball.display());
    Ok(())
}

fn check_traces(shell: &Shell, ugc: &Path) -> Result<()> {
    smoke::check_traces(shell, ugc, &[])?;
    // Under sudo ugc looks its user up, for which even a static glibc may load the host's NSS
    // modules. The first of these is in /etc/passwd; the second is not.
    for id in [65534, 54321] {
        smoke::check_traces(shell, ugc, &[format!("SUDO_UID={id}"), format!("SUDO_GID={id}")])?;
    }
    Ok(())
}

/// clap_complete would offer the hidden options too.
fn visible_options() -> Command {
    let all = Arguments::command();
    let visible = all.get_arguments().filter(|argument| !argument.is_hide_set());
    // Their conflicts may name a hidden one, and their requirements a group.
    let visible = visible.map(|argument| {
        argument.clone().conflicts_with(Resettable::Reset).requires(Resettable::Reset)
    });
    // ugc declares `--help` and `--version` itself.
    Command::new("ugc")
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_flag(true)
        .disable_version_flag(true)
        .args(visible)
}

fn man_page() -> Result<Vec<u8>> {
    // The synopsis that clap_mangen makes lacks the `--` before a command.
    let command = Arguments::command().override_usage("ugc [OPTIONS] [PID]... [-- COMMAND...]");
    let examples = command.get_before_help().context("--help has no examples")?.to_string();
    let mut page = Vec::new();
    Man::new(command).render(&mut page)?;

    // clap_mangen leaves out what precedes the help.
    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]);
    for line in examples.lines().skip(1) {
        let (call, purpose) = (line.trim().split_once("  "))
            .with_context(|| format!("no two spaces between call and purpose: {line}"))?;
        section.control("TP", []).text([bold(call)]).text([roman(purpose.trim())]);
    }
    section.to_writer(&mut page)?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn completions_offer_no_hidden_option() {
        for kind in [Bash, Fish, Zsh] {
            let mut script = Vec::new();
            clap_complete::generate(kind, &mut visible_options(), "ugc", &mut script);
            let script = String::from_utf8(script).unwrap();
            assert!(script.contains("minimum") && script.contains("version"), "{script}");
            assert!(!script.contains("ebpf") && !script.contains("attach"), "{script}");
        }
    }

    #[test]
    fn the_man_page_has_the_examples_and_no_hidden_option() {
        let page = String::from_utf8(man_page().unwrap()).unwrap();
        let (options, examples) = page.split_once(".SH EXAMPLES").unwrap();
        assert!(options.contains(r"\-\-minimum") && !options.contains(r"\-\-ebpf"));
        assert!(options.contains(r"[\-\- COMMAND...]"));
        assert!(examples.contains(r"\fBugc \-\-top\fR"));
    }
}
