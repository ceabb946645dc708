use ugc_tests::{cases, command, runtimes::go, stacks, trace};

use crate::prebuilt;

pub fn check(release: &str) {
    go::check(&format!("Go {release}"), release, &prebuilt(&format!("collect-{release}")));
}

cases! {
    v1_19 => check("1.19");
    v1_21_walks => stacks::check_compiled_go(&prebuilt("stacks-1.21"));
    v1_26 => check("1.26");
    v1_26_walks => stacks::check_compiled_go(&prebuilt("stacks-1.26"));
}

#[test]
fn v1_19_has_no_stacks_and_still_tells_what_was_explicit() {
    let (trace, log) = trace(&mut command!(prebuilt("stacks-1.19")), "--stack");
    assert!(trace.stderr.contains("no stack: before 1.21"), "{}", trace.stderr);
    let cycles = go::named(&trace, "sweep termination");
    assert!(cycles.iter().all(|pause| pause.get("stack").is_none()));
    let explicit = cycles.iter().filter(|pause| pause["explicit"] == true).count();
    assert_eq!(explicit, log.stderr.matches("explicit\t").count());
    assert!((1..cycles.len()).contains(&explicit), "{explicit} of {}", cycles.len());
}
