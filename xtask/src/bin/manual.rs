//! Writes ugc's man page and shell completions into a folder, for `cargo xtask dist`.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory, builder::Resettable};
use clap_complete::Shell::{Bash, Fish, Zsh};
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};
use ugc::cli::Arguments;

fn main() -> Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).context("name the folder to write to")?);
    let completions = folder.join("completions");
    fs::create_dir_all(&completions)?;
    fs::write(folder.join("ugc.1"), man_page()?)?;
    for kind in [Bash, Fish, Zsh] {
        clap_complete::generate_to(kind, &mut visible_options(), "ugc", &completions)?;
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
