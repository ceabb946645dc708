//! `--compare`, on the cases that were recorded several times with one setup.

use crate::{
    Recording, answers,
    truth::{Label, Setup},
};

/// The setup that was repeated.
const USUAL: Setup = Setup { label: Label::Sick, is_host_busy: false, is_traffic_halved: false };
const HALVED: Setup = Setup { is_traffic_halved: true, ..USUAL };
const CURED: Setup = Setup { label: Label::Healthy, ..USUAL };

/// Compares each run of `before` with each other run of `after` in its case. At least `required` of
/// every 20 pairs must get `verdict`.
fn check(before: Setup, after: Setup, verdict: &str, required: usize) {
    let all = <Recording>::all("recordings");
    let (mut pairs, mut misses) = (0, Vec::new());
    for case in all.chunk_by(|a, b| a.case == b.case) {
        let runs = |setup| case.iter().filter(move |run| run.truth.setup == setup);
        if runs(USUAL).count() < 2 {
            continue;
        }
        for before in runs(before) {
            for after in runs(after).filter(|after| after.name != before.name) {
                pairs += 1;
                misses.extend(miss(before, after, verdict));
            }
        }
    }
    let right = pairs - misses.len();
    println!("{verdict}: {right} of {pairs} pairs");
    assert!(pairs > 0, "no case has these runs");
    assert!(right * 20 >= pairs * required, "\n{}", misses.join("\n"));
}

fn miss(before: &Recording, after: &Recording, verdict: &str) -> Option<String> {
    let arguments = ["--compare", "-", after.file.path().to_str().unwrap()];
    let comparisons = answers("comparison", &arguments, before);
    let [comparison] = &comparisons[..] else { panic!("not one service: {comparisons:?}") };
    let (given, text) = (&comparison["verdict"], &comparison["text"]);
    (given != verdict).then(|| format!("{} to {} is {given}: {text}", before.name, after.name))
}

#[test]
fn runs_of_one_setup_are_unchanged() {
    check(USUAL, USUAL, "unchanged", 19);
}

#[test]
fn half_the_traffic_is_a_different_load() {
    check(USUAL, HALVED, "different-load", 20);
}

#[test]
fn the_cure_is_better() {
    check(USUAL, CURED, "better", 20);
}

#[test]
fn undoing_the_cure_is_worse() {
    check(CURED, USUAL, "worse", 20);
}
