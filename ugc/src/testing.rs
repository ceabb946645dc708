//! Shared by the unit tests.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{
    code::arch::Memory,
    probe::{
        Block, Field, Hit, Mark, OpenSpans, Pairing, Str,
        span::Unended,
        stack::{
            Symbolizer,
            dump::{self, Dump, Ending, Entry},
        },
    },
    record::{Span, StallKind},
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
pub fn hit(time: u64, tid: u32) -> Hit<'static> {
    Hit { mark: Mark { time, tid, sample: None }, ..Hit::default() }
}

/// As in a real hit, texts and blocks must be added before other fields.
impl Hit<'static> {
    fn add(&mut self, name: &'static str, value: u64) -> usize {
        let slot = self.names.iter().position(|name| name.is_empty()).expect("a slot is free");
        (self.names[slot], self.values[slot]) = (name, Some(value));
        slot
    }

    pub fn with<T>(mut self, field: Field<T>, value: u64) -> Self {
        self.add(field.name, value);
        self
    }

    /// Texts of different lengths get different addresses.
    pub fn with_text(mut self, field: Field<Str>, text: &'static str) -> Self {
        let slot = self.add(field.name, text.len() as u64);
        self.texts[slot] = Some(text.into());
        self
    }

    pub fn with_block<const N: usize>(mut self, field: Field<Block<N>>, bytes: Vec<u8>) -> Self {
        let slot = self.add(field.name, 0);
        self.blocks[slot] = Some(bytes.leak());
        self
    }
}

/// The spans that `pairing` makes of `hits`, and the pauses that it leaves open, oldest first.
pub fn feed<P: Pairing>(
    mut pairing: P,
    hits: impl IntoIterator<Item = (P::Role, Hit<'static>)>,
) -> (Vec<Span>, Vec<Unended>) {
    let mut spans = OpenSpans::default();
    hits.into_iter().for_each(|(role, hit)| pairing.hit(role, &hit, &mut spans));
    let mut unended = Vec::from_iter(spans.unended().map(|(pause, _)| pause));
    unended.sort_by_key(|pause| pause.start_ns);
    (std::iter::from_fn(|| spans.next_finished()).collect(), unended)
}

/// The spans that `pairing` makes of `hits`.
pub fn pair<P: Pairing>(
    pairing: P,
    hits: impl IntoIterator<Item = (P::Role, Hit<'static>)>,
) -> Vec<Span> {
    feed(pairing, hits).0
}

/// After each of `hits`, the oldest pause that `pairing` has open.
pub fn unended_after_each<P: Pairing>(
    pairing: &P,
    hits: &[(P::Role, Hit<'static>)],
) -> Vec<Option<Unended>> {
    let after = |count| feed(pairing.clone(), hits[..count].to_vec()).1.into_iter().next();
    (1..=hits.len()).map(after).collect()
}

/// Each span as `START..END WHAT`, where a stall has its name first.
pub fn outline(spans: &[Span]) -> Vec<String> {
    let line = |span: &Span| {
        let stall = span.stall_kind().map(|kind| format!("{} ", kind.name())).unwrap_or_default();
        format!("{}..{} {stall}{}", span.start_ns, span.end_ns(), span.description)
    };
    spans.iter().map(line).collect()
}

/// The pauses of which `pairing` saw only the end, as `..END WHAT`, and then those of which it saw
/// only the begin, as `START.. WHAT`.
pub fn loose_ends<P: Pairing>(
    pairing: P,
    hits: impl IntoIterator<Item = (P::Role, Hit<'static>)>,
) -> Vec<String> {
    let (done, unended) = feed(pairing, hits);
    let ends = done.iter().filter(|span| span.stall_kind() == Some(StallKind::Partial));
    let ends = ends.map(|span| format!("..{} {}", span.end_ns(), span.description));
    let begins = unended.iter().map(|it| format!("{}.. {}", it.start_ns, it.description));
    ends.chain(begins).collect()
}

/// What a walk would send, with `items` of these kinds and contents.
pub fn dump_of(ending: Ending, items: &[(u32, &[u8])]) -> Vec<u8> {
    let mut dump =
        bytemuck::bytes_of(&dump::Header { comm: [0; 16], ending: ending as u64 }).to_vec();
    for &(kind, contents) in items {
        dump.extend(bytemuck::bytes_of(&[kind, contents.len() as u32]).iter().chain(contents));
        dump.resize(dump.len().next_multiple_of(8), 0);
    }
    dump
}

/// A target may have anything in its memory. This gives `symbolizer` parts made of the words that are
/// likeliest to pass for lengths, flags and encodings, and requires that it names some frames.
pub fn assert_survives_any_parts(symbolizer: &impl Symbolizer) {
    // The third is the state of a Python string of ASCII.
    let special = prop::sample::select(vec![u64::MAX, 1 << 63, 0x64, 0x64]);
    let word = prop_oneof![4 => 0..3u64, 2 => 0..0x200u64, 4 => special, 1 => any::<u64>()];
    let parts = prop::collection::vec(prop::collection::vec(word, 1..24), dump::FRAME as usize);
    let named = std::cell::Cell::new(0);
    let outcome = TestRunner::new(Config { cases: 400, ..seeded() }).run(&parts, |parts| {
        let items = (0..).zip(parts.iter().map(|words| bytemuck::cast_slice(words)));
        let bytes = dump_of(Ending::Whole, &Vec::from_iter(items.chain([(dump::FRAME, &[][..])])));
        let mut dump = Dump::parse(&bytes).unwrap();
        let Some(Entry::Frame(parts)) = dump.next_frame() else { panic!("it has a frame") };
        named.set(named.get() + usize::from(symbolizer.frames(parts).is_some()));
        Ok(())
    });
    outcome.unwrap();
    assert!(named.get() > 0, "no case got past the first check");
}

/// A file that is loaded at address 0.
pub struct Image(pub Vec<u8>);

impl Memory for Image {
    fn bytes_at(&self, address: u64, count: u64) -> Vec<u8> {
        self.0.iter().skip(address as usize).take(count as usize).copied().collect()
    }

    fn pointer_at(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes_at(address, 8).try_into().ok()?))
    }

    fn is_in_got(&self, address: u64) -> bool {
        address >= Self::GOT
    }

    fn got_base(&self) -> Option<u64> {
        Some(Self::GOT)
    }
}

impl Image {
    /// All from here on is its GOT.
    pub const GOT: u64 = 0x8000;
}
