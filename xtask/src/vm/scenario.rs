//! Judges the files that each scenario of `xtask/vm/init` left.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

/// The target, `xtask/vm/collector.c`, is called the collector here. Asked to collect, it does
/// three generations on each of two threads.
const COLLECTIONS: usize = 6;
/// Asked to contend, it does 128 collections on each of 16 threads.
const CONTENDED_COLLECTIONS: usize = 16 * 128;

pub struct Scenario {
    /// The function of `xtask/vm/init` that runs it is `scenario_NAME`.
    pub name: &'static str,
    check: fn(&Results) -> Result<()>,
}

/// On a kernel without multi links, ugc must choose perf uprobes.
pub const PID_BY_PERF: Scenario =
    Scenario { name: "pid", check: |results| results.traces_by("perf uprobes") };
pub const PID_BY_MULTI: Scenario =
    Scenario { name: "pid", check: |results| results.traces_by("multi links") };
/// The target calls `exec` twice: from a second thread, which ends its probes, and then to set off
/// its tripwire.
pub const RESTARTED: Scenario = Scenario {
    name: "restarted",
    check: |results| {
        results.expect("semaphores_at_copy", &["0 0"])?;
        let mut stderr = results.lines("stderr")?;
        // On a busy host, an emulated guest is slow enough to cause this warning too.
        stderr.retain(|line| !line.contains("are slow to read"));
        ensure!(stderr.len() == 3, "not one warning for the trip, and one for each gap");
        results.agrees_with_log()?;
        results.restores_semaphores()
    },
};
pub const KILLED: Scenario = Scenario {
    name: "killed",
    check: |results| {
        results.expect("status", &["137"])?;
        results.restores_semaphores()
    },
};
pub const KILLED_AT_EXIT: Scenario = Scenario {
    name: "killed_at_exit",
    check: |results| {
        results.expect("leaks", &[])?;
        results.restores_semaphores()
    },
};
pub const COMMAND: Scenario = Scenario { name: "command", check: Results::agrees_with_log };
pub const UNLIMITED: Scenario =
    Scenario { name: "unlimited", check: |results| results.blames("gc-work") };
pub const THROTTLED: Scenario =
    Scenario { name: "throttled", check: |results| results.blames("cpu-throttled") };
pub const LIMITS: Scenario = Scenario {
    name: "limits",
    check: |results| {
        results.mentions("records", r#""memory_limit_bytes":104857600,"cpu_limit":0.5,"#)
    },
};
pub const ENDINGS: Scenario = Scenario {
    name: "endings",
    check: |results| {
        let endings = [
            ("oom-killed", r#""signal":9"#),
            ("signal", r#""signal":9"#),
            ("exited", r#""status":0"#),
        ];
        for (cause, rest) in endings {
            results.expect(&format!("{cause}/kills"), &["oom_kill 1"])?;
            results
                .mentions(&format!("{cause}/records"), &format!(r#""cause":"{cause}",{rest}"#))?;
        }
        results.mentions("oom-killed/records", r#""findings":[{"name":"oom-killed""#)
    },
};
/// The kernel counts the sleep of the collector's other threads as a wait for a CPU.
pub const MOVED_SLEEPERS: Scenario =
    Scenario { name: "moved_sleepers", check: Results::is_mostly_blocked };
pub const WORKERS: Scenario = Scenario { name: "workers", check: Results::counts_the_work };
/// Kernels allow a million steps, but each costs time at ugc's start.
pub const VERIFIER: Scenario =
    Scenario { name: "verifier", check: |results| results.was_verified_within(20_000) };
pub const PROGRAMS: Scenario = Scenario {
    name: "programs",
    check: |results| {
        results.has_nothing_per_cpu(&[
            "ugc_sampled_hit",
            "ugc_tripwire",
            "ugc_calibrate",
            "ugc_list",
        ])
    },
};
pub const PREEMPTED_MULTI: Scenario = Scenario {
    name: "preempted_multi",
    check: |results| results.survives_preemption("multi links"),
};
pub const PREEMPTED_PERF: Scenario = Scenario {
    name: "preempted_perf",
    check: |results| results.survives_preemption("perf uprobes"),
};
/// Each runtime's walker must pass this kernel's verifier, and work.
pub const STACKS: Scenario = Scenario {
    name: "stacks",
    check: |results| {
        ["go", "java", "php", "python", "ruby"].iter().try_for_each(|runtime| {
            Results { dir: results.dir.join(runtime) }.has_logged_stacks().context(*runtime)
        })
    },
};
/// A walk takes most of these processes' time, so that is where they are preempted.
pub const PREEMPTED_WALKS: Scenario = Scenario {
    name: "preempted_walks",
    check: |results| {
        results.has_nothing_per_cpu(&["ugc_walk"])?;
        results.has_logged_stacks()
    },
};
pub const TOO_OLD: Scenario =
    Scenario { name: "too_old", check: |results| results.refuses(&["too old", "Linux 5.15"]) };
pub const PARANOID: Scenario = Scenario {
    name: "paranoid",
    check: |results| results.refuses(&["perf_event_paranoid is 3", "sudo"]),
};
/// A guest must run this last, because it cannot be undone.
pub const LOCKDOWN: Scenario = Scenario {
    name: "lockdown",
    check: |results| results.refuses(&["lockdown forbids", "lockdown=integrity"]),
};

impl Scenario {
    /// `dir` holds a guest's results. A failure ends with ugc's last words.
    pub fn judge(&self, dir: &Path) -> Result<()> {
        let results = Results { dir: dir.join(self.name) };
        (self.check)(&results).map_err(|error| {
            let mut stderr = results.lines("stderr").unwrap_or_default();
            // The indented lines are the listings of `-v`.
            stderr.retain(|line| !line.starts_with(' '));
            anyhow!("{error:#}\n{}", stderr[stderr.len().saturating_sub(20)..].join("\n"))
        })
    }
}

/// The files that one scenario left.
struct Results {
    dir: PathBuf,
}

impl Results {
    fn lines(&self, file: &str) -> Result<Vec<String>> {
        let text = fs::read_to_string(self.dir.join(file))
            .with_context(|| format!("the guest left no {file}"))?;
        Ok(text.lines().map(str::to_owned).collect())
    }

    fn expect(&self, file: &str, expected: &[&str]) -> Result<()> {
        let lines = self.lines(file)?;
        ensure!(lines == expected, "{file} is {lines:#?}, not {expected:#?}");
        Ok(())
    }

    fn mentions(&self, file: &str, words: &str) -> Result<()> {
        ensure!(self.lines(file)?.iter().any(|line| line.contains(words)), "{file} lacks {words}");
        Ok(())
    }

    fn collections(&self) -> Result<Vec<Value>> {
        let lines = self.lines("records")?;
        let mut records: Vec<Value> =
            lines.iter().map(|line| serde_json::from_str(line)).collect::<Result<_, _>>()?;
        records.retain(|record| record["type"] == "gc");
        Ok(records)
    }

    fn agrees_with_log(&self) -> Result<()> {
        let traced: Vec<String> = self.collections()?.iter().map(as_logged).collect();
        let logged = self.lines("log")?;
        ensure!(logged.len() == COLLECTIONS, "the target logged {logged:#?}");
        ensure!(traced == logged, "traced {traced:#?}, but the target logged {logged:#?}");
        self.expect("status", &["0"])
    }

    /// Each explicit collection has one of the stacks that the target logged, and none is left out.
    /// The deepest are compared only as far as ugc takes them.
    fn has_logged_stacks(&self) -> Result<()> {
        let log = self.lines("log")?;
        let logged = log.iter().filter_map(|line| line.strip_prefix("explicit\t"));
        let logged =
            Vec::from_iter(logged.map(|it| Vec::from_iter(it.split('\t').take(60)).join("\t")));
        let explicit = self.collections()?.into_iter().filter(|gc| gc["explicit"] == true);
        let traced = Vec::from_iter(explicit.map(|gc| stack_as_logged(&gc)));
        ensure!(!logged.is_empty(), "the target logged {log:#?}");
        let missing = logged.iter().find(|&logged| !traced.iter().any(|it| it.contains(logged)));
        let wrong = traced.iter().find(|traced| !logged.iter().any(|it| traced.contains(it)));
        ensure!((missing, wrong) == (None, None), "not traced: {missing:?}; not logged: {wrong:?}");
        Ok(())
    }

    fn is_mostly_blocked(&self) -> Result<()> {
        let pauses = self.collections()?;
        let blocked = pauses.iter().filter(|pause| pause["bottleneck"] == "blocked").count();
        ensure!(blocked * 2 > pauses.len(), "too few are blocked: {pauses:?}");
        Ok(())
    }

    /// Each pause has at least the CPU time that its worker logged.
    fn counts_the_work(&self) -> Result<()> {
        let (pauses, log) = (self.collections()?, self.lines("log")?);
        let worked = log.iter().filter_map(|line| line.strip_prefix("worked ")?.parse().ok());
        let worked: Vec<u64> = worked.collect();
        ensure!(!worked.is_empty() && pauses.len() == worked.len(), "{pauses:?} for {log:?}");
        for (pause, worked) in pauses.iter().zip(worked) {
            ensure!(pause["cpu_ns"].as_u64() >= Some(worked * 9 / 10), "{worked} ns for {pause}");
        }
        Ok(())
    }

    /// The limit is for all of ugc's programs together.
    fn was_verified_within(&self, limit: u64) -> Result<()> {
        self.mentions("steps", "ugc_sampled_hit:")?;
        let lines = self.lines("steps")?;
        let counts = lines.iter().filter_map(|line| line.strip_prefix("ugc_")?.split(' ').nth(1));
        let steps = counts.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        ensure!((1..limit).contains(&steps), "the verifier took {steps} steps: {lines:?}");
        Ok(())
    }

    /// The collector reads both semaphores before, during and after the trace.
    fn restores_semaphores(&self) -> Result<()> {
        self.expect("semaphores", &["0 0", "1 1", "0 0"])
    }

    fn traces_by(&self, links: &str) -> Result<()> {
        self.mentions("stderr", &format!("attaching with {links}"))?;
        self.agrees_with_log()?;
        self.restores_semaphores()
    }

    /// One message with all of `words`, no data, and a target that is as it was.
    fn refuses(&self, words: &[&str]) -> Result<()> {
        let stderr = self.lines("stderr")?;
        let has_words = |message: &str| words.iter().all(|word| message.contains(word));
        ensure!(matches!(&stderr[..], [only] if has_words(only)), "not one message with {words:?}");
        self.expect("records", &[])?;
        self.expect("semaphores", &["0 0", "0 0"])?;
        self.expect("status", &["1"])
    }

    fn blames(&self, bottleneck: &str) -> Result<()> {
        self.agrees_with_log()?;
        for gc in self.collections()? {
            ensure!(gc["bottleneck"] == bottleneck, "expected {bottleneck}: {gc}");
        }
        Ok(())
    }

    /// No program but the control has a per-CPU stack or map. That the control is seen to have
    /// both shows that `list_programs` can recognise them on this kernel.
    fn has_nothing_per_cpu(&self, loaded: &[&str]) -> Result<()> {
        loaded.iter().try_for_each(|name| self.mentions("programs", &format!("{name}:")))?;
        let mut per_cpu = self.lines("programs")?;
        per_cpu.retain(|line| !line.ends_with(": per_cpu_stack=0 per_cpu_maps=0"));
        ensure!(
            per_cpu == ["control: per_cpu_stack=1 per_cpu_maps=1"],
            "the control, and only it, must have a per-CPU stack and map: {per_cpu:#?}"
        );
        Ok(())
    }

    /// Every hit is intact, although threads took one CPU from each other inside the program.
    fn survives_preemption(&self, links: &str) -> Result<()> {
        self.mentions("preemption", "(full)")?;
        self.mentions("stderr", &format!("attaching with {links}"))?;
        let collections = self.collections()?;
        let mut traced: Vec<String> = collections.iter().map(as_logged).collect();
        let mut logged = self.lines("log")?;
        ensure!(logged.len() == CONTENDED_COLLECTIONS, "the target logged {}", logged.len());
        // A thread can also be preempted between its probe and its line in the log.
        traced.sort();
        logged.sort();
        ensure!(
            traced == logged,
            "of {} collections in the log, {} were not traced as logged; {} were traced",
            logged.len(),
            logged.iter().filter(|line| traced.binary_search(line).is_err()).count(),
            traced.len()
        );

        // The program reads the clock first and sends the hit last. So on one CPU, a hit arrives
        // after a later one only if its thread was preempted inside the program.
        let end = |gc: &Value| Some(gc["start_ns"].as_u64()? + gc["duration_ns"].as_u64()?);
        let ends: Vec<u64> =
            collections.iter().map(end).collect::<Option<_>>().context("no time")?;
        ensure!(!ends.is_sorted(), "no thread was preempted inside the program");
        self.restores_semaphores()?;
        self.expect("status", &["0"])
    }
}

/// A collection as the collector logs it.
fn as_logged(gc: &Value) -> String {
    let fields = ["pid", "tid", "generation", "collected_objects"];
    fields.map(|field| format!("{field}={}", gc[field])).join(" ")
}

fn stack_as_logged(gc: &Value) -> String {
    let frames = gc["stack"].as_array().into_iter().flatten().map(|frame| {
        let [function, file] =
            ["function", "file"].map(|it| frame[it].as_str().unwrap_or_default());
        format!(
            "{function}|{file}|{}",
            frame["line"].as_u64().map(|it| it.to_string()).unwrap_or_default()
        )
    });
    Vec::from_iter(frames).join("\t")
}
