//! The alarms that single processes of a service earn. For a service, the worst process counts.

use std::collections::BTreeMap;

use crate::record::{Finding, Summary};

/// By the finding's name.
#[derive(Default)]
pub struct ProcessAlarms(BTreeMap<&'static str, Worst>);

struct Worst {
    pid: u32,
    finding: Finding,
    /// How many processes have a finding of this name.
    processes: u64,
}

impl ProcessAlarms {
    pub fn of(pid: u32, findings: Vec<Finding>) -> Self {
        let alarms = findings.into_iter().filter(|finding| finding.alarm);
        Self(alarms.map(|finding| (finding.name, Worst { pid, finding, processes: 1 })).collect())
    }

    pub fn merge(&mut self, other: Self) {
        for (name, mut new) in other.0 {
            if let Some(old) = self.0.remove(name) {
                let processes = old.processes + new.processes;
                new = if old.finding.cost_ns >= new.finding.cost_ns { old } else { new };
                new.processes = processes;
            }
            self.0.insert(name, new);
        }
    }

    /// Adds those that the service as a whole has not earned.
    pub fn add_to(&self, findings: &mut Vec<Finding>, service: &Summary) {
        let all = service.processes.unwrap_or(1);
        for (name, Worst { pid, finding, processes }) in &self.0 {
            if findings.iter().all(|known| known.name != *name) {
                let whose = match processes {
                    1 => format!("In process {pid}, one of its {all}"),
                    _ => format!("In {processes} of its {all} processes, and worst in {pid}"),
                };
                let text = format!("{whose}: {}", finding.text);
                findings.push(Finding { text, ..finding.clone() });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::wording::alarm, *};

    #[test]
    fn the_worst_process_speaks_for_those_with_its_alarm() {
        let mut all = ProcessAlarms::default();
        for (pid, name, cost_ns) in [(1, "a", 5), (2, "a", 9), (3, "a", 7), (4, "b", 1)] {
            all.merge(ProcessAlarms::of(pid, vec![alarm(name, cost_ns, format!("{cost_ns}."))]));
        }
        let mut findings = vec![alarm("b", 2, "All.".into())];
        all.add_to(&mut findings, &Summary { processes: Some(10), ..Summary::default() });
        let texts = Vec::from_iter(findings.iter().map(|finding| &finding.text));
        assert_eq!(texts, ["All.", "In 3 of its 10 processes, and worst in 2: 9."]);
    }
}
