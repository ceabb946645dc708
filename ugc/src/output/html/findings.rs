//! Which findings lead the page, and which are left to a service's own section.

use serde_json::{Value, json};

use crate::{
    output::summary::shared,
    record::{Finding, Summary},
};

/// A line for each healthy service would bury the sick one.
fn is_summed_up(finding: &Finding, all: &[Summary]) -> bool {
    all.len() > 1 && shared::is_shared(finding)
}

/// Each with the position of its section, or with none if it sums up several.
pub fn leading(all: &[Summary]) -> Vec<Value> {
    let own = all.iter().enumerate().flat_map(|(section, summary)| {
        let findings = summary.findings.iter().filter(|it| !is_summed_up(it, all));
        findings.map(move |finding| json!([section, finding]))
    });
    let shared = shared::findings(all).into_iter().filter(|it| is_summed_up(it, all));
    own.chain(shared.map(|finding| json!([null, finding]))).collect()
}

pub fn of_section(summary: &Summary, all: &[Summary]) -> Vec<Finding> {
    summary.findings.iter().filter(|it| is_summed_up(it, all)).cloned().collect()
}
