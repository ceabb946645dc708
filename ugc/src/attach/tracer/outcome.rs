//! Takes over what a look has found and done.

use std::{mem, path::PathBuf, sync::Arc, time::Instant};

use anyhow::Error;

use super::Tracer;
use crate::{
    attach::{
        look::{Look, Started},
        target::Target,
    },
    collect::{Reader, Source},
    launch::{Stop, Verdict},
    process::{CpuTime, Process},
    record::{Gap, GapCause, Record},
    runtime::Declined,
    sys::clock,
};

/// What a look at a process changed.
pub struct Outcome {
    pub process: Arc<Process>,
    /// The runtimes that have just got probes. One whose lost probes were only replaced is left
    /// out.
    pub attached: Vec<&'static str>,
    pub was_held: bool,
    /// Whether `--match` or a full pool has left it out.
    pub is_passed_over: bool,
    pub failures: Vec<Error>,
    /// The runtimes that it has newly loaded, and that ugc does not trace, each with its file.
    pub declined: Vec<(&'static Declined, PathBuf)>,
    /// Why ugc waits for a process that the user has named, and that has no runtime yet.
    pub awaited: Option<String>,
    /// The process stands still until these are resumed, with `verdict`.
    pub stops: Vec<Stop>,
    pub verdict: Verdict,
}

impl Tracer {
    /// Completes when a look does, and never while there is none.
    pub async fn next_outcome(&mut self) -> Outcome {
        loop {
            let Some(look) = self.looks.next().await else { return std::future::pending().await };
            let target = self.targets.get(&look.process.pid());
            if !target.is_some_and(|target| Arc::ptr_eq(&target.process, &look.process)) {
                self.discard(look);
                continue;
            }
            let (pid, is_unchanged) = (look.process.pid(), look.is_unchanged);
            let outcome = self.adopt(look);
            if self.targets[&pid].next_stops.is_some() {
                self.start_look(pid, false);
            }
            if !is_unchanged {
                return outcome;
            }
        }
    }

    fn adopt(&mut self, look: Look) -> Outcome {
        let Look { process, seen, comm, started, ended, erased, identity, failures, .. } = look;
        let pid = process.pid();
        let target = self.targets.get_mut(&pid).expect("the caller has found it");
        (target.seen, target.looked_at) = (Some(seen), Instant::now());
        target.comm = comm.unwrap_or(target.comm.clone());
        target.starting_since =
            look.is_starting.then(|| target.starting_since.unwrap_or_else(Instant::now));
        let stale: Vec<_> =
            target.attachments.extract_if(.., |(old, _)| ended.contains(&old.id)).collect();
        for (attachment, _) in &target.attachments {
            self.reader.rename(attachment.id, &target.comm);
        }

        let was_held = target.stops.last().is_some_and(|stop| stop.held().is_still_stopped());
        let was_erased = stale.iter().any(|(old, it)| erased.contains(&old.id) && it.are_live());
        let main_files = started.iter().filter(|new| !new.attachment.plan.serves_main_file);
        let languages = main_files.map(|new| new.attachment.runtime.language());
        let (resumed, attached): (Vec<_>, Vec<_>) =
            languages.partition(|language| target.has_gap_in(language));
        target.has_lost_probes &=
            started.is_empty() && (failures.is_empty() || target.shortage().is_some());
        self.detach(pid, stale);

        let target = self.targets.get_mut(&pid).expect("the caller has found it");
        let live_since = started.into_iter().map(|new| Self::open(&mut self.reader, target, new));
        let live_since = live_since.last();
        if let Some(identity) = identity {
            let time = live_since.unwrap_or_else(clock::now);
            target.announce(&identity, &look.configs, time, &mut self.records);
        }
        target.note_configs(&look.configs, &mut self.records);
        for (attachment, counted) in look.counts {
            self.reader.add_count(attachment, counted);
        }
        target.is_awaited = (target.is_awaited || look.awaited.is_some())
            && !target.was_traced()
            && failures.is_empty()
            && look.declined.is_empty();
        // Warn only now that the new probes are live, so that "until now" is true.
        if was_erased {
            self.records.push(interruption(
                pid,
                "has lost its breakpoints, as it does when a debugger restores its code: its \
                 collections from then until now were missed",
            ));
        } else if !resumed.is_empty() && !was_held {
            self.records.push(interruption(
                pid,
                "has started a program, and is traced again: its collections until now were missed",
            ));
        }

        let verdict = if look.awaits_collector {
            Verdict::PartOfRuntime
        } else if target.runs_probed_code() || look.left_out.is_some() {
            Verdict::Runtime
        } else if look.has_no_runtime {
            Verdict::NoRuntime
        } else {
            Verdict::Unknown
        };
        let stops = mem::take(&mut target.stops);
        target.is_left_out = false;
        if let Some((pool, ids)) = look.left_out {
            target.pool = Some(pool);
            if target.was_traced() {
                self.evict(pid);
            } else {
                target.cpu_time = CpuTime::of(ids);
                self.selection.leave_out(target);
            }
        }
        let is_passed_over = look.is_passed_over || look.left_out.is_some();
        let Look { declined, awaited, .. } = look;
        Outcome {
            process,
            attached,
            was_held,
            is_passed_over,
            failures,
            declined,
            awaited,
            stops,
            verdict,
        }
    }

    /// Returns the time from which the hits of `started` are taken.
    fn open(reader: &mut Reader, target: &mut Target, started: Started) -> u64 {
        let Started { attachment, probes, source } = started;
        let live_since = reader.open(attachment.id, Source { comm: target.comm.clone(), ..source });
        (target.cpu_time, target.pool) = (CpuTime::of(attachment.ids), Some(attachment.slot.pool));
        target.attachments.push((attachment, probes));
        target.warn_of_debugger();
        live_since
    }

    /// Says that `languages` ran in process `pid` for a while before they got probes.
    pub fn report_late_attach(&mut self, pid: u32, languages: &str) {
        let what = format!("loaded {languages} late: collections before this moment were missed");
        self.records.push(interruption(pid, &what));
    }
}

/// Warns that process `pid` was without probes for a while, and returns the record of that.
fn interruption(pid: u32, what: &str) -> Record {
    let warning = format!("process {pid} {what}");
    log::warn!("{warning}");
    let text = format!("{warning}. Trace it again");
    Record::Gap(Gap::new(GapCause::Interruption, Some(pid), text))
}
