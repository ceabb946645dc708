//! Runs a runtime with one of its files replaced: by a stripped copy, or by one that claims to be
//! of another release.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;
use tempfile::TempDir;

use crate::{Child, altered_copy, command, run, scratch, ugc};

/// The runtime `program`, which finds a copy in the place of its file `original`.
pub struct Substitute {
    program: PathBuf,
    original: PathBuf,
    dir: TempDir,
}

impl Substitute {
    fn new(program: &Path, original: &Path) -> Self {
        let this = Self {
            program: program.into(),
            original: original.canonicalize().unwrap(),
            dir: scratch(),
        };
        let enter = r#"mount --bind "$0" "$1" && shift && exec "$@""#;
        let (copy, original) = (this.copy(), &this.original);
        let script = format!(
            "#!/bin/sh\nexec unshare --mount sh -c '{enter}' {copy:?} {original:?} {program:?} \"$@\"\n"
        );
        fs::write(this.launcher(), script).unwrap();
        fs::set_permissions(this.launcher(), fs::Permissions::from_mode(0o755)).unwrap();
        this
    }

    /// The copy has no symbols, no USDT probes, and no link to a file of debug symbols.
    pub fn stripped(program: &Path, original: &Path) -> Self {
        let this = Self::new(program, original);
        let sections = [".note.stapsdt", ".note.gnu.build-id", ".gnu_debuglink", ".gnu_debugdata"];
        let removals = sections.map(|section| format!("--remove-section={section}"));
        run(command!("strip", original, "-o", this.copy()).args(removals));
        this
    }

    pub fn altered(program: &Path, original: &Path, from: &str, to: &str) -> Self {
        let this = Self::new(program, original);
        altered_copy(original, &this.copy(), from, to);
        this
    }

    pub fn replaced(program: &Path, original: &Path, replacement: &Path) -> Self {
        let this = Self::new(program, original);
        fs::copy(replacement, this.copy()).unwrap();
        this
    }

    /// The copy has the symbol of `function` on `decoy`, which is called elsewhere but never runs.
    /// Its code is unchanged, so to ugc it is as if the function had been inlined where it matters.
    pub fn hiding(program: &Path, original: &Path, function: &str, decoy: &str) -> Self {
        let this = Self::new(program, original);
        let swap = [(function, decoy), (decoy, function)];
        let swap = swap.map(|(old, new)| format!("--redefine-sym={old}={new}"));
        run(command!("objcopy", original, this.copy()).args(swap));
        this
    }

    pub fn and_altered(self, from: &str, to: &str) -> Self {
        altered_copy(&self.copy(), &self.copy(), from, to);
        self
    }

    fn copy(&self) -> PathBuf {
        self.dir.path().join("copy")
    }

    /// Takes the place of the program, and becomes it.
    pub fn launcher(&self) -> PathBuf {
        self.dir.path().join("launcher")
    }

    /// Requires each function that ugc finds in a stripped copy to be the one that the original's
    /// symbols name so, and the probes to be the same as by those symbols. That leaves out the
    /// roles `probed_otherwise`. `start` gives the command that runs a program of the runtime.
    pub fn assert_probed_as_by_symbols(
        &self,
        start: impl Fn(&Path) -> Command,
        probed_otherwise: &[&str],
    ) {
        let named = Plan::of(&mut start(&self.program));
        assert!(named.is_by_code || named.found.is_empty(), "a needless search: {:?}", named.found);
        let Plan { probes: by_code, found, .. } = Plan::of(&mut start(&self.launcher()));
        let symbols = run(&mut command!("nm", "--demangle", "--defined-only", &self.original));
        for (names, address) in &found {
            let there =
                symbols.lines().filter(|line| line.starts_with(&format!("{address:016x} ")));
            let there: Vec<String> = there.map(|line| plain_name(&line[19..])).collect();
            let is_right = names.split(" or ").any(|name| there.iter().any(|it| it == name));
            assert!(is_right, "{names} is not at {address:#x}, where the symbols have {there:?}");
        }

        let compared = |mut probes: BTreeSet<Probe>| {
            probes
                .retain(|probe| !probed_otherwise.iter().any(|role| probe.role.starts_with(role)));
            probes
        };
        let (by_code, by_symbols) = (compared(by_code), compared(named.probes));
        assert!(!by_code.is_empty(), "no probe is left to compare");
        let (extra, missing) = (&by_code - &by_symbols, &by_symbols - &by_code);
        assert!(extra.is_empty() && missing.is_empty(), "extra {extra:#x?}, missing {missing:#x?}");
        println!("{:?}: {} names and {} probes agree", self.original, found.len(), by_code.len());
    }
}

/// What ugc would probe for every fact.
struct Plan {
    is_by_code: bool,
    probes: BTreeSet<Probe>,
    /// The names and addresses that the locator says it has found.
    found: Vec<(String, u64)>,
}

impl Plan {
    fn of(program: &mut Command) -> Self {
        let target = Child::ready(program);
        let options = format!("--ebpf -v --format json --concurrent --why {}", target.pid());
        let finished = Child::spawn(&mut ugc(&options)).finish().succeeded();
        let number = |digits| u64::from_str_radix(digits, 16).unwrap();

        let site = Regex::new(r"(?m)^ *0x([0-9a-f]{8}) .* as ([A-Z].*)$").unwrap();
        let probes = site.captures_iter(&finished.stdout).map(|site| {
            let [offset, role] = site.extract().1;
            Probe { offset: number(offset), role: role.to_owned() }
        });
        let find = Regex::new(r": found (.*) at 0x([0-9a-f]+)").unwrap();
        let found = find.captures_iter(&finished.stderr).map(|find| {
            let [name, address] = find.extract().1;
            (name.to_owned(), number(address))
        });
        let is_by_code = finished.stdout.contains(", by code, ");
        Self { is_by_code, probes: probes.collect(), found: found.collect() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Probe {
    offset: u64,
    /// The probe's role, followed by all that it reads.
    role: String,
}

/// A demangled symbol as the source names it: without parameters, V8's namespace, or a clone's
/// suffix.
fn plain_name(symbol: &str) -> String {
    let name = symbol.split(['(', '.']).next().unwrap().trim_start_matches("v8::internal::");
    match name.split_once("CollectGarbage") {
        Some(_) if symbol.contains("::operator()") => "Heap::CollectGarbage::{lambda}".to_owned(),
        _ => name.to_owned(),
    }
}

/// The one file under `folder` whose name starts with `prefix`, links aside.
pub fn file_in(folder: &Path, prefix: &str) -> PathBuf {
    let found = run(&mut command!("find", folder, "-type", "f", "-name", format!("{prefix}*")));
    let [file] = found.lines().collect::<Vec<_>>()[..] else { panic!("{prefix}: {found:?}") };
    file.into()
}
