//! The collector's state, found by decoding the exported functions that read it. It is
//! `rb_objspace_t`, in `gc.c`, or from Ruby 3.4 in `gc/default/default.c`.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use ugc_common::MAX_LOADS;

use super::{
    functions::GC_START_STRING,
    probes::{DURING_MINOR_GC, MAJOR_BY, TRIGGERED_BY},
    size_pools::Layout,
};
use crate::{
    binary::{Binary, Machine},
    code::{
        arch::{Code, FlagBit, Load},
        locate,
    },
    probe::{PauseFlag, RaisedIf, Value, argument},
};

/// The releases whose layout is known, on x86-64. The code of any other must confirm it.
const KNOWN_RELEASES: RangeInclusive<(u32, u32)> = (3, 1)..=(4, 0);
/// In those, how far `profile.latest_gc_info` lies before `profile.count`.
const INFO_BEFORE_COUNT: i32 = 0x64;
/// How far `marked_slots` lies before `profile.count`, in 2.7 and from 3.4 on.
const MARKED_BEFORE_COUNT: i32 = 0xb8;
/// The bit of the collector's flags that is set during every pause.
const DURING_GC: u8 = 0x20;
/// The bit of those that `GC.disable` sets.
pub const DONT_GC: u64 = 0x08;
/// The size of the bit-field `flags`, and the offset in it of the byte with `during_minor_gc`.
const FLAGS_BYTES: i32 = 4;
const SECOND_BYTE: i32 = 1;
/// From this release `GC.config` can forbid major cycles. One that is due is then done as a minor
/// cycle, though `latest_gc_info` still names a cause for a major one.
const FIRST_TO_FORBID_MAJORS: (u32, u32) = (3, 4);
/// How far `gc_config.full_mark` then lies before `flags`.
const FULL_MARK_BEFORE_FLAGS: i32 = 4;
/// The releases whose first fields are known, on x86-64.
const WITH_KNOWN_START: RangeInclusive<(u32, u32)> = (2, 7)..=(4, 0);
/// The offsets of `flags` and `profile.count` in 3.4, by which its modular collector is recognised.
const OFFSETS_IN_3_4: (i32, i32) = (0x14, 0x3f0);

const DURING_GC_GETTER: &str = "rb_during_gc";

fn last_load(binary: &Binary, accessor: &str) -> Result<Load> {
    let load = locate::symbol(binary, accessor)?.decode()?.loads().pop();
    load.with_context(|| format!("{accessor} reads no field"))
}

pub struct Objspace<'a> {
    binary: &'a Binary,
    /// `None` if its layout must be confirmed by the code.
    release: Option<(u32, u32)>,
    /// The release whose fields it has, including those that no code confirms.
    fields_of: Option<(u32, u32)>,
    /// The accessor of `during_gc`, and the function that has `latest_gc_info` put into words.
    getter: &'static str,
    describer: &'static str,
    pointer: Value,
    flags: i32,
    count: i32,
}

impl<'a> Objspace<'a> {
    pub fn locate(binary: &'a Binary, release: Option<(u32, u32)>) -> Result<Self> {
        let (flags, count) =
            (last_load(binary, DURING_GC_GETTER)?, last_load(binary, "rb_gc_count")?);
        let pointer =
            flags.structure.context("rb_during_gc does not read the collector's state itself")?;
        ensure!(
            count.structure.is_none_or(|other| other == pointer),
            "rb_gc_count reads another structure"
        );
        let (getter, describer) = (DURING_GC_GETTER, "rb_gc_latest_gc_info");
        let (flags, count) = (flags.offset, count.offset);
        Self { binary, release, fields_of: release, getter, describer, pointer, flags, count }
            .checked()
    }

    /// The state of a modular collector, which `pointer` leads to. Its accessors take that as their
    /// argument. It may have been compiled apart from Ruby, so no release says how it is laid out.
    pub fn modular(binary: &'a Binary, pointer: Value) -> Result<Self> {
        let (getter, describer) = ("rb_gc_impl_during_gc_p", "rb_gc_impl_latest_gc_info");
        let (flags, count) =
            (last_load(binary, getter)?, last_load(binary, "rb_gc_impl_gc_count")?);
        ensure!(
            [&flags, &count].iter().all(|load| load.structure == Some(argument(0))),
            "it is not Ruby's default collector"
        );
        let (flags, count) = (flags.offset, count.offset);
        let fields_of = ((flags, count) == OFFSETS_IN_3_4).then_some((3, 4));
        Self { binary, release: None, fields_of, getter, describer, pointer, flags, count }
            .checked()
    }

    fn checked(self) -> Result<Self> {
        ensure!(
            (0..self.count.saturating_sub(INFO_BEFORE_COUNT)).contains(&self.flags),
            "the collector's state has an unknown layout"
        );
        // Every probe reads this state. A chain of pointers that is too long for a probe must fail
        // here, where that loses only the facts, and not later, where it would fail the whole plan.
        ensure!(
            self.pointer.loads.len() < MAX_LOADS,
            "the collector's state is behind too many pointers"
        );
        Ok(self)
    }

    fn is_known(&self) -> bool {
        self.binary.machine() == Machine::X86_64
            && self.release.is_some_and(|release| KNOWN_RELEASES.contains(&release))
    }

    fn field(&self, offset: i32) -> Value {
        self.pointer.clone().load(offset)
    }

    pub fn count(&self) -> Value {
        self.field(self.count)
    }

    pub fn flags(&self) -> Value {
        self.field(self.flags).byte()
    }

    /// Whether `function` is known to have the state where a probe at its entry would read it.
    pub fn is_known_in(&self, function: &locate::Found) -> bool {
        let reads_flags = |code: Code| code.loaded_values().contains(&self.field(self.flags));
        self.pointer != argument(0) || function.decode().is_ok_and(reads_flags)
    }

    /// The release, if its first fields are known.
    fn known_start(&self) -> Option<(u32, u32)> {
        let is_x86_64 = self.binary.machine() == Machine::X86_64;
        self.fields_of.filter(|release| is_x86_64 && WITH_KNOWN_START.contains(release))
    }

    /// The flags, where [`DONT_GC`] is known to be among them.
    pub fn known_flags(&self) -> Option<Value> {
        self.known_start().map(|_| self.flags())
    }

    /// What `GC.config` calls `rgengc_allow_full_mark`.
    pub fn allows_majors(&self) -> Option<Value> {
        let may_forbid = self.known_start()? >= FIRST_TO_FORBID_MAJORS;
        may_forbid.then(|| self.field(self.flags - FULL_MARK_BEFORE_FLAGS).byte())
    }

    /// `malloc_params.increase`, which follows its limit. In 4.0 it is `malloc_counters.increase`.
    pub fn malloc_increase(&self) -> Option<Value> {
        Some(self.field(if self.known_start()? < (4, 0) { 8 } else { 0 }))
    }

    pub fn marked_slots(&self) -> Option<Value> {
        let has_one_more_field = ((3, 1)..=(3, 3)).contains(&self.known_start()?);
        Some(self.field(self.count - MARKED_BEFORE_COUNT - 8 * i32::from(has_one_more_field)))
    }

    pub fn size_pools(&self) -> Option<(Layout, Value)> {
        Some((Layout::of(self.known_start()?)?, self.pointer.clone()))
    }

    pub fn during_gc(&self) -> Result<FlagBit> {
        let is_confirmed = self.is_known()
            || locate::symbol(self.binary, self.getter)?.decode()?.extracted_bit()
                == Some(DURING_GC);
        ensure!(is_confirmed, "{} reads another flag than ugc expects", self.getter);
        Ok(FlagBit { offset: self.flags.try_into()?, mask: DURING_GC })
    }

    /// No Ruby code runs during a pause, so no child can be forked with the flag set.
    pub fn pause_flag(&self) -> Option<PauseFlag> {
        let raised_if = RaisedIf::HasAnyBitOf(self.during_gc().ok()?.mask.into());
        Some(PauseFlag { value: self.field(self.flags), raised_if, may_be_inherited: false })
    }

    /// `latest_gc_info`, and the byte that has `during_minor_gc` if that is needed beside it.
    pub fn latest_info(&self) -> Result<(Value, Option<Value>)> {
        let offset =
            if self.is_known() { self.count - INFO_BEFORE_COUNT } else { self.find_info()? };
        let may_forbid_majors =
            self.release.is_none_or(|release| release >= FIRST_TO_FORBID_MAJORS);
        if may_forbid_majors && !self.is_known() {
            let flag =
                FlagBit { offset: (self.flags + SECOND_BYTE).try_into()?, mask: DURING_MINOR_GC };
            let setter = locate::raisers_of(self.binary, flag).using(GC_START_STRING).one();
            setter.context("it marks minor cycles in a way that ugc does not know")?;
        }
        let more_flags = may_forbid_majors.then(|| self.field(self.flags + SECOND_BYTE).byte());
        Ok((self.field(offset).unsigned(), more_flags))
    }

    /// The function that puts `latest_gc_info` into words loads it first of all.
    fn find_info(&self) -> Result<i32> {
        let has_the_words = |it: &locate::Found| {
            let strings = it.strings();
            MAJOR_BY
                .iter()
                .chain(&TRIGGERED_BY)
                .all(|(_, word)| strings.iter().any(|it| it == word))
        };
        let callees = locate::symbol(self.binary, self.describer)?.callees();
        let decoder = callees.that("names the known reasons", has_the_words).one()?;
        let loads = decoder.named("gc_info_decode").decode()?.loads();
        let first = loads.iter().find(|load| load.structure == Some(argument(0)));
        let offset = first
            .map(|load| load.offset)
            .filter(|at| (self.flags + FLAGS_BYTES..self.count).contains(at));
        offset.context("gc_info_decode does not show where the reasons are")
    }
}
