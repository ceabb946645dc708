//! Finds the collector's own account of each collection, and reads it.
//!
//! The offsets mirror `src/coreclr/gc/gcpriv.h`, and have not changed since .NET 6. ugc checks that
//! the build's code uses the same ones, and trusts a record only if it carries the number of the
//! collection in question.

use anyhow::{Result, bail};

use crate::{
    binary::Binary,
    code::{
        arch::Use,
        locate::{self, Found},
    },
    probe::{Block, Field, Flag, Hit, Memory, OwnCount, Probe, Value, Word},
    record::{Facts, Kind},
};

const OLDEST_GENERATION: u64 = 2;
/// The reasons for a collection, indexed by their numbers, as the runtime's event `GCStart` names
/// them.
const REASONS: [&str; 18] = [
    "AllocSmall",
    "Induced",
    "LowMemory",
    "Empty",
    "AllocLarge",
    "OutOfSpaceSOH",
    "OutOfSpaceLOH",
    "InducedNotForced",
    "Internal",
    "InducedLowMemory",
    "InducedCompacting",
    "LowMemoryHost",
    "PMFullGC",
    "LowMemoryHostBlocking",
    "BgcTuningSOH",
    "BgcTuningLOH",
    "BgcStepping",
    "InducedAggressive",
];

/// The reasons that `GC.Collect` gives. The runtime uses them for collections of its own too.
pub const INDUCED: [&str; 4] =
    ["Induced", "InducedNotForced", "InducedCompacting", "InducedAggressive"];

/// The values of `gc_pause_mode`, as `GCLatencyMode` names them.
const LATENCY_MODES: [&str; 5] =
    ["Batch", "Interactive", "LowLatency", "SustainedLowLatency", "NoGCRegion"];

/// `gc_mechanisms`, the settings of the current collection.
mod settings {
    pub const GC_INDEX: i32 = 0;
    pub const CONDEMNED_GENERATION: i32 = 8;
    pub const CONCURRENT: i32 = 0x1c;
    pub const REASON: i32 = 0x3c;
    pub const PAUSE_MODE: i32 = 0x40;
}

/// `last_recorded_gc_info`, the record of a collection that has ended.
mod record {
    pub const INDEX: usize = 0;
    pub const TOTAL_COMMITTED: usize = 8;
    pub const PROMOTED: usize = 0x10;
    /// An array for the three generations, the large objects and the pinned ones. Each item starts
    /// with `size_before`.
    pub const GEN_INFO: usize = 0x40;
    pub const GEN_INFO_ITEM_BYTES: usize = 0x20;
    pub const HEAP_SIZE: usize = 0xe0;
    pub const BYTES: usize = 0xf8;
}

const INDEX: Field<Word> = Field::new("index");
const GENERATION: Field<Word> = Field::new("generation");
const IS_BACKGROUND: Field<Flag> = Field::new("is_background");
const REASON: Field<Word> = Field::new("reason");
/// Two records each: of the last young and the last full blocking collection, and of the last two
/// background ones.
const BLOCKING: Field<Block<{ 2 * record::BYTES }>> = Field::new("blocking");
const BACKGROUND: Field<Block<{ 2 * record::BYTES }>> = Field::new("background");

/// One of the two collectors that a file holds: that for workstations, or that for servers.
pub struct Flavour<'a> {
    pub begin: Found<'a>,
    pub end: Found<'a>,
    settings: u64,
}

/// The variables that a collector has of its own, apart from the settings that it was asked for.
pub struct State {
    settings: u64,
    /// `heap_hard_limit` and `total_physical_mem`.
    limits: Option<[u64; 2]>,
}

/// The addresses of a collector's two pairs of records.
#[derive(Clone, Copy)]
pub struct Records {
    blocking: u64,
    background: u64,
}

impl<'a> Flavour<'a> {
    pub fn both(binary: &'a Binary) -> Result<[Self; 2]> {
        let ends = locate::users_of(binary, "ENDGC");
        let flavour = |begin: Found<'a>| -> Result<Self> {
            let begin = begin.named("gc_heap::do_pre_gc");
            let globals = begin.globals()?;
            let is_settings = |at: &&u64| {
                use settings::*;
                [GC_INDEX, CONDEMNED_GENERATION, CONCURRENT, REASON]
                    .iter()
                    .all(|&offset| globals.contains(&at.wrapping_add(offset as u64)))
            };
            let [&settings] = Vec::from_iter(globals.iter().filter(is_settings))[..] else {
                bail!("{begin} reads its settings in an unknown way")
            };
            let uses_them = |it: &Found| it.globals().is_ok_and(|all| all.contains(&settings));
            let end = ends.clone().that("uses the same settings", uses_them).one()?;
            Ok(Self { begin, end: end.named("gc_heap::do_post_gc"), settings })
        };
        let [one, other] = locate::users_of(binary, "BEGINGC").exactly()?;
        Ok([flavour(one)?, flavour(other)?])
    }

    /// The index of the latest collection. That of the collector which is not in use stays 0. While
    /// the settings are those of a background collection, younger ones may have run since.
    pub fn own_count(both: &[Self; 2]) -> OwnCount {
        let both = both.each_ref().map(|it| Value::address(it.settings));
        OwnCount::new(move |memory| {
            let sum = both.iter().try_fold(0, |sum: u64, of_one| {
                let [index, is_background] = [settings::GC_INDEX, settings::CONCURRENT]
                    .map(|field| of_one.clone().load(field));
                let index = memory.get(&index)?;
                sum.checked_add(index).filter(|_| memory.get(&is_background.int()) == Some(0))
            });
            // A standalone collector leaves both at 0.
            sum.filter(|&sum| sum > 0)
        })
    }

    pub fn state(&self, binary: &Binary) -> State {
        State { settings: self.settings, limits: self.limits(binary) }
    }

    /// `GetMemoryInfo` is the user of the records that changes no variable. It reads the machine's
    /// memory for each of three figures, and before the second of them the hard limit.
    fn limits(&self, binary: &Binary) -> Option<[u64; 2]> {
        let limits_in = |function: &Found| {
            let code = function.decode().ok().filter(|it| it.stored_globals().is_empty())?;
            let (globals, mut read) = (function.globals().ok()?, code.variables());
            read.retain(|it| globals.contains(it));
            read.array_windows().find_map(|&[memory, limit, second, third]| {
                (limit != memory && [second, third] == [memory; 2]).then_some([limit, memory])
            })
        };
        let users = locate::users_of_global(binary, self.records().ok()?.blocking);
        limits_in(&users.that("reads the heap's limit", |it| limits_in(it).is_some()).one().ok()?)
    }

    pub fn with_settings<R>(&self, probe: Probe<R>) -> Probe<R> {
        let field = |offset| Value::address(self.settings).load(offset);
        probe
            .read(INDEX, field(settings::GC_INDEX))
            .read(GENERATION, field(settings::CONDEMNED_GENERATION).int())
            .read(IS_BACKGROUND, field(settings::CONCURRENT).int())
            .read(REASON, field(settings::REASON).int())
    }

    /// Finds the records by the addresses that the code takes. `do_post_gc` takes those of both
    /// blocking records, which are adjacent. The background records lie soon after them, and
    /// `do_pre_gc` takes their address too.
    pub fn records(&self) -> Result<Records> {
        const RECORD: u64 = record::BYTES as u64;
        let at_begin = addresses_taken(&self.begin)?;
        let (shared, own): (Vec<_>, Vec<_>) =
            addresses_taken(&self.end)?.into_iter().partition(|at| at_begin.contains(at));
        let with_background = |&blocking: &u64| {
            let follows = |at: &&u64| (2 * RECORD..3 * RECORD).contains(&at.wrapping_sub(blocking));
            Some(Records { blocking, background: *shared.iter().find(follows)? })
        };
        let blocking = own.iter().filter(|at| own.contains(&at.wrapping_add(RECORD)));
        let fields = [record::TOTAL_COMMITTED, record::PROMOTED, record::HEAP_SIZE];
        let is_laid_out = self.end.uses_fields(&fields.map(|at| at as i32));
        match Vec::from_iter(blocking.filter_map(with_background))[..] {
            [records] if is_laid_out => Ok(records),
            _ => bail!("{} keeps its records in an unknown way", self.end),
        }
    }
}

fn addresses_taken(function: &Found) -> Result<Vec<u64>> {
    let taken = function.decode()?.uses(Use::Pointer);
    let is_taken = |global: &u64| taken.iter().any(|(_, address)| address == global);
    Ok(function.globals()?.into_iter().filter(is_taken).collect())
}

impl State {
    /// A collector sets the reason to `Empty` once it has worked out its heaps and their limits. The
    /// reason becomes 0 again only for a collection.
    pub fn has_started(&self, memory: &Memory) -> bool {
        [settings::GC_INDEX, settings::REASON].into_iter().any(|at| self.int(memory, at) > Some(0))
    }

    pub fn latency_mode(&self, memory: &Memory) -> Option<&'static str> {
        LATENCY_MODES.get(self.int(memory, settings::PAUSE_MODE)? as usize).copied()
    }

    /// `GCMemoryInfo.TotalAvailableMemoryBytes`. `GCConfig` lacks it in .NET 6, and is not told what
    /// `GC.RefreshMemoryLimit` finds.
    pub fn heap_limit(&self, memory: &Memory) -> Option<u64> {
        let [limit, machine] = self.limits?.map(|at| memory.get(&Value::global(at)));
        [limit?, machine?].into_iter().find(|&bytes| bytes > 0)
    }

    fn int(&self, memory: &Memory, offset: i32) -> Option<u64> {
        memory.get(&Value::address(self.settings).load(offset).unsigned())
    }
}

impl Records {
    pub fn read_by<R>(&self, probe: Probe<R>) -> Probe<R> {
        (probe.read(BLOCKING, Value::address(self.blocking)))
            .read(BACKGROUND, Value::address(self.background))
    }
}

/// Whether the collection that begins or ends at `hit` runs in the background. One that begins as a
/// background collection may still end as a blocking one.
pub fn is_background(hit: &Hit) -> bool {
    hit.get(IS_BACKGROUND) == Some(true)
}

/// The facts of the collection that begins or ends at `hit`. Its sizes are known only at its end.
pub fn facts(hit: &Hit) -> Facts {
    let (index, generation) = (hit.get(INDEX), hit.get(GENERATION));
    let kind = |generation| if generation < OLDEST_GENERATION { Kind::Minor } else { Kind::Major };
    let records = if is_background(hit) { hit.get(BACKGROUND) } else { hit.get(BLOCKING) };
    let word = |record: &[u8], at: usize| bytemuck::pod_read_unaligned::<u64>(&record[at..at + 8]);
    let record = records.and_then(|records| {
        records
            .chunks_exact(record::BYTES)
            .find(|record| Some(word(record, record::INDEX)) == index)
    });
    let size = |at| record.map(|record| word(record, at));
    Facts {
        kind: generation.map(kind),
        generation: generation.map(|generation| generation as u32),
        reason: hit.get(REASON).and_then(|reason| Some(REASONS.get(reason as usize)?.to_string())),
        cycle: index,
        heap_before_bytes: (record::GEN_INFO..record::HEAP_SIZE)
            .step_by(record::GEN_INFO_ITEM_BYTES)
            .try_fold(0, |sum, at| size(at)?.checked_add(sum)),
        heap_after_bytes: size(record::HEAP_SIZE),
        total_after_bytes: size(record::TOTAL_COMMITTED),
        promoted_bytes: size(record::PROMOTED),
        ..Facts::default()
    }
}

#[cfg(test)]
pub fn hit_of(hit: Hit<'static>, index: u64, generation: u64, is_background: bool) -> Hit<'static> {
    hit.with(INDEX, index).with(GENERATION, generation).with(IS_BACKGROUND, is_background.into())
}
