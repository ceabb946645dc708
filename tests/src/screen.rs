//! A real terminal, which is tmux.

use std::{fs::File, os::unix::fs::OpenOptionsExt, process::Command};

use nix::{
    libc,
    sys::termios::{FlowArg, tcflow},
};
use tempfile::TempDir;

use crate::{command, namespace::child_of, run, scratch, wait_until};

/// A terminal, with a tmux server of its own.
pub struct Screen(TempDir);

impl Screen {
    /// Runs `command`, and then shows its status and the terminal's settings.
    pub fn running(command: &Command) -> Self {
        let screen = Self(scratch());
        let script = "trap : INT; unset SUDO_UID; \"$@\"; s=$?; stty -a | grep -o -- '-*icanon'; echo status $s; read -r _";
        let mut tmux = screen.tmux("new-session -d -x 100 -y 12 sh -c");
        run(tmux.args([script, "-"]).arg(command.get_program()).args(command.get_args()));
        screen
    }

    pub fn tmux(&self, arguments: &str) -> Command {
        let mut tmux =
            command!("tmux", "-u", "-f", "/dev/null", "-S", self.0.path().join("socket"));
        tmux.args(arguments.split(' '));
        tmux
    }

    pub fn press(&self, key: &str) {
        run(&mut self.tmux(&format!("send-keys {key}")));
    }

    pub fn type_line(&self, line: &str) {
        run(self.tmux("send-keys -l").arg(format!("{line}\n")));
    }

    pub fn wait_until(&self, what: &str, test: impl Fn(&str) -> bool) -> String {
        wait_until(what, || {
            Some(run(&mut self.tmux("capture-pane -p"))).filter(|shown| test(shown))
        })
    }

    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |shown| shown.contains(text))
    }

    fn show(&self, format: &str) -> String {
        run(&mut self.tmux(&format!("display-message -p {format}"))).trim().into()
    }

    pub fn command_pid(&self) -> u32 {
        child_of(self.show("#{pane_pid}").parse().unwrap())
    }

    /// Makes every write to the terminal wait, as a dead SSH connection does.
    pub fn stall(&self) {
        let mut options = File::options();
        let terminal =
            options.write(true).custom_flags(libc::O_NOCTTY).open(self.show("#{pane_tty}"));
        tcflow(terminal.unwrap(), FlowArg::TCOOFF).unwrap();
    }

    pub fn assert_restored(&self) {
        let shown = self.wait_for("status 0");
        assert!(shown.starts_with("icanon\n"), "{shown}");
        assert_eq!(self.show("#{alternate_on},#{cursor_flag}"), "0,1");
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.tmux("kill-server").status();
    }
}
