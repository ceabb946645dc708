//! Breakpoints where ugc would put its own, with no program behind them. They cost the target only
//! their traps, which any tracer of the same instructions pays for.

use std::ffi::CString;

use anyhow::{Context, Result, ensure};
use perf_event::{Builder, Counter, events::Dynamic};

use super::{target::Target, tracer::Tool};

pub struct BareProbes(Vec<Probe>);

struct Probe {
    file: CString,
    offset: u64,
    semaphore: u64,
}

impl BareProbes {
    /// Those that `ugc -v` lists for `target`.
    pub fn of(target: &Target) -> Result<Self> {
        let mut ugc = Tool::Ugc(&["-v"]).attach(target)?;
        ugc.interrupt()?;
        let (listing, mut file, mut probes) = (ugc.complaints(), None, Vec::new());
        for line in listing.lines() {
            if line.contains("probe plan for") {
                file = line.rsplit_once(", in ").map(|(_, path)| path.trim_end_matches(':'));
            } else if line.starts_with("  0x") {
                let file = CString::new(file.context("a probe comes before its file's name")?)?;
                let offset = number_after("  0x", line).context("a probe has no offset")?;
                let semaphore = number_after("semaphore 0x", line).unwrap_or(0);
                probes.push(Probe { file, offset, semaphore });
            }
        }
        ensure!(!probes.is_empty(), "ugc listed no probe");
        Ok(Self(probes))
    }

    /// An event that is never enabled still keeps its breakpoint in place.
    pub fn attach(&self, target: &Target) -> Result<Vec<Counter>> {
        let attach = |probe: &Probe| {
            let mut uprobe = Dynamic::builder("uprobe")?;
            uprobe.field("retprobe", 0)?.field("ref_ctr_offset", probe.semaphore)?;
            let mut event = Builder::new(uprobe.build()?);
            let attributes = event.attrs_mut();
            attributes.uprobe_path = probe.file.as_ptr() as u64;
            attributes.probe_offset = probe.offset;
            Ok(event.observe_pid(target.pid().parse()?).build()?)
        };
        self.0.iter().map(attach).collect()
    }
}

fn number_after(opening: &str, line: &str) -> Option<u64> {
    let digits = line.split_once(opening)?.1.split([' ', ',']).next()?;
    u64::from_str_radix(digits, 16).ok()
}
