//! Whether a quiet process's long pauses get through, beside processes that flood the ring buffer.

use anyhow::Result;

use super::{report, target::Target, tracer::Tool};

const FLOODERS: usize = 12;
const PAUSES: usize = 40;

pub fn measure(rounds: usize) -> Result<()> {
    println!("\n## {FLOODERS} Pythons that collect nonstop, beside a quiet one");
    report::table(&["Round", "Long pauses", "Of those, lost"]);
    let mut lost = 0;
    for round in 1..=rounds {
        let missing = PAUSES.abs_diff(rows_of_quiet_one()?);
        report::row(&round.to_string(), &[PAUSES, missing].map(|count| count.to_string()));
        lost += missing;
    }
    report::goals(&[("Long pauses lost", lost as f64, 0.0)]);
    Ok(())
}

fn rows_of_quiet_one() -> Result<usize> {
    let flooders = (0..FLOODERS).map(|_| Target::python("collect.py"));
    let mut targets = flooders.collect::<Result<Vec<_>>>()?;
    targets.push(Target::python("long_pause.py")?);
    let mut ugc = Tool::Ugc(&["-M", "100"]).attach_to_all(&targets)?;
    let mut quiet = targets.pop().expect("it was just added");
    targets.iter_mut().try_for_each(|flooder| flooder.order(usize::MAX))?;
    quiet.work(PAUSES)?;
    drop(targets);
    ugc.interrupt()?;
    ugc.rows_of(&quiet)
}
