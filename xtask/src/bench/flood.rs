//! Whether a quiet process's long pauses get through, beside processes that flood the ring buffer.

use anyhow::Result;

use super::{report, target::Target, tracer::Tool};

const FLOODERS: usize = 12;
const PAUSES: usize = 40;

pub fn measure(rounds: usize) -> Result<()> {
    let mut targets = vec![Target::python("long_pause.py")?];
    for _ in 0..FLOODERS {
        targets.push_mut(Target::python("collect.py")?).order(usize::MAX)?;
    }
    println!("\n## {FLOODERS} Pythons that collect nonstop, beside a quiet one");
    report::table(&["Round", "Long pauses", "Of those, lost"]);
    let mut lost = 0;
    for round in 1..=rounds {
        let mut ugc = Tool::Ugc(&["-M", "100"]).attach_to_all(&targets)?;
        targets[0].work(PAUSES)?;
        ugc.interrupt()?;
        let missing = PAUSES.abs_diff(ugc.rows_of(&targets[0])?);
        report::row(&round.to_string(), &[PAUSES, missing].map(|count| count.to_string()));
        lost += missing;
    }
    report::goals(&[("Long pauses lost", lost as f64, 0.0)]);
    Ok(())
}
