//! Shared by the unit tests.

use proptest::test_runner::{Config, RngSeed};

use crate::{
    hit::{Hit, Mark},
    record::Collection,
    runtime::Pairing,
};

/// Property tests try the same cases on every run.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(0x75_67_63),
        cases: 1000,
        failure_persistence: None,
        ..Config::default()
    }
}

/// A hit at `time` on thread `tid`.
pub fn hit(time: u64, tid: u32, values: &[u64]) -> Hit<'static> {
    let values = std::array::from_fn(|i| values.get(i).copied());
    Hit { mark: Mark { time, tid, sample: None }, values, ..Hit::default() }
}

impl Hit<'static> {
    pub fn with_texts(self, texts: &[&'static str]) -> Self {
        Self { texts: std::array::from_fn(|i| texts.get(i).map(|&text| text.into())), ..self }
    }
}

/// The collections that `pairing` makes of `hits`.
pub fn pair<P: Pairing>(
    mut pairing: P,
    hits: impl IntoIterator<Item = (P::Role, Hit<'static>)>,
) -> Vec<Collection> {
    let mut done = Vec::new();
    hits.into_iter().for_each(|(role, hit)| pairing.hit(role, &hit, &mut done));
    done
}
