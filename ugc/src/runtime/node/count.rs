//! Reads V8's own count of the collections in the main thread's heap.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{functions::internal, heap::heap_in_isolate, platform::Platform};
use crate::{
    binary::Binary,
    code::{arch::Addition, locate::Found},
    probe::{OwnCount, Value},
    runtime::v8::MEANINGS,
};

/// The name of the trace event in `Heap::GarbageCollectionPrologueInSafepoint`.
const PROLOGUE_EVENT: &str = "V8.GC_HEAP_PROLOGUE_SAFEPOINT";

/// `collector` is `Heap::PerformGarbageCollection`.
pub fn own_count(binary: &Binary, collector: &Found) -> Result<OwnCount> {
    let prologue = match internal(binary, "4Heap36GarbageCollectionPrologueInSafepointEv") {
        Ok(prologue) => prologue,
        Err(_) if collector.uses(PROLOGUE_EVENT) => collector.clone(),
        Err(_) => collector.callees().using(PROLOGUE_EVENT).one()?,
    };
    // `Heap::gc_count_` is the only field that it increments.
    let additions = prologue.decode()?.additions().into_iter();
    let fields = BTreeSet::from_iter(additions.filter_map(|(_, addition)| match addition {
        Addition::OneTo(field) if field.as_address().is_none() => Some(field.displacement as i32),
        _ => None,
    }));
    let [field] = Vec::from_iter(fields)[..] else { bail!("{prologue} does not count once") };
    let (platform, offset) =
        (Platform::find(binary)?, heap_in_isolate(binary)?.wrapping_add(field));
    let count = OwnCount::new(move |memory| {
        let isolate = platform.main_isolate(memory, platform.address(memory)?)?;
        memory.get(&Value::constant(isolate as i64).load(offset).unsigned())
    });
    Ok(count.of_pauses(|pause| !MEANINGS.auxiliary_pauses.contains(&&*pause.name)))
}
