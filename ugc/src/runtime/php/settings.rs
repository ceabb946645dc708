//! Reads whether the collector is on, its threshold, `memory_limit`, and what counts against that.
//! An exported function reveals each.

use anyhow::{Context, Result, ensure};

use super::{
    functions,
    offsets::{gc_globals, mm_heap},
};
use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::{Memory, Value},
    record::Config,
};

pub const ENABLED: &str = "zend.enable_gc";
/// PHP keeps `-1` as the largest size, signed or not.
const NO_LIMIT: u64 = i64::MAX as u64;

pub fn reader(binary: &Binary) -> Result<impl Fn(&Memory) -> Option<Config> + use<>> {
    let symbol = |name| locate::symbol(binary, name);
    let started = Value::global(functions::started_flag(binary)?).byte();
    let flag = symbol("gc_enabled")?.global()?;
    let enabled = Value::global(flag).byte();

    // `gc_status()` came with the threshold, in 7.3. Its compiler may load two fields at once.
    let threshold = flag.wrapping_add(gc_globals::THRESHOLD_FROM_ENABLED);
    let reported = symbol("zend_gc_get_status").and_then(|it| it.globals()).unwrap_or_default();
    let threshold = reported.contains(&threshold).then(|| Value::global(threshold).unsigned());
    let limit = memory_limit(binary).ok();

    Ok(move |memory: &Memory| {
        memory.get(&started).filter(|&flag| flag == 1)?;
        let mut config = Config::default();
        config.set(ENABLED, Some(memory.get(&enabled)? != 0));
        config.set("threshold", threshold.as_ref().and_then(|it| memory.get(it)));
        // Under USE_ZEND_ALLOC=0 the heap holds nothing, and its limit does not apply.
        let limit = limit.as_ref().and_then(|[real_size, limit]| {
            memory.get(real_size).filter(|&bytes| bytes > 0).and(memory.get(limit))
        });
        config.heap_limit_bytes = limit.filter(|&bytes| bytes < NO_LIMIT);
        config.set("memory_limit", limit.map(|it| if it < NO_LIMIT { it as i64 } else { -1 }));
        Some(config)
    })
}

/// What `memory_get_usage()` returns.
pub fn usage(binary: &Binary) -> Result<Value> {
    let (heap, getter, _) = heap(binary)?;
    ensure!(getter.uses_fields(&[mm_heap::SIZE]), "{getter} reads other fields");
    Ok(heap.load(mm_heap::SIZE))
}

/// The heap's real size and its limit.
fn memory_limit(binary: &Binary) -> Result<[Value; 2]> {
    let (heap, getter, setter) = heap(binary)?;
    let fields = getter.decode()?.displacements().into_iter();
    let is_real_size = |&it: &i32| setter.uses_fields(&[it.saturating_add(mm_heap::LIMIT)]);
    let real_size = fields.filter(is_real_size).max().context("no limit")?;
    Ok([0, mm_heap::LIMIT].map(|offset| heap.clone().load(real_size.saturating_add(offset))))
}

/// The heap, the function that reads its sizes, and the one that writes its limit.
fn heap(binary: &Binary) -> Result<(Value, Found<'_>, Found<'_>)> {
    let getter = locate::symbol(binary, "zend_memory_usage")?;
    let setter = locate::symbol(binary, "zend_set_memory_limit")?;
    let (used, set) = (getter.globals()?, setter.globals()?);
    let heap = used.intersection(&set).copied().max().context("no heap")?;
    Ok((Value::global(heap), getter, setter))
}
