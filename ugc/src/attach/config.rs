//! Reads how a process is configured: its collector's settings, and its cgroup's limits. Either may
//! block, so this is a part of a look. So is reading the runtime's own count of collections.

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use lru::LruCache;

use crate::{
    collect::Counted,
    probe::{Memory, Plan},
    process::{Ids, Limits, MappedFile, Process},
    record::Config,
    sys::{clock, threads::lock},
};

/// For how long the limits of a cgroup serve all its processes. Among many cgroups they serve
/// longer, so that reading them takes a constant share of the time.
const LIMITS_LAST: Duration = Duration::from_secs(1);
const LIMITS_LAST_FOR_EACH: Duration = Duration::from_millis(100);
const MAX_CGROUPS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// A runtime's plan, and where one process has loaded its file.
pub struct LoadedPlan {
    language: &'static str,
    plan: Arc<Plan>,
    load_address: u64,
}

impl LoadedPlan {
    pub fn new(language: &'static str, plan: &Arc<Plan>, file: &MappedFile) -> Option<Self> {
        let site = plan.sites.first()?;
        let load_address = file.address_of(site.offset)?.wrapping_sub(site.address);
        Some(Self { language, plan: plan.clone(), load_address })
    }

    /// Its settings, and the bytes in use in its heap. Each is `None` if the runtime is starting or
    /// ending, or if ugc cannot read it in this build.
    fn read(&self, ids: Ids) -> (Option<Config>, Option<u64>) {
        self.with_memory(ids, |memory| {
            let settings = self.plan.config_reader.as_ref().and_then(|reader| reader(memory));
            let in_use = self.plan.heap_in_use.as_ref().and_then(|value| memory.get(value));
            (settings, in_use.filter(|&bytes| bytes > 0))
        })
    }

    pub fn count(&self, ids: Ids) -> Option<Counted> {
        let (own_count, before) = (self.plan.own_count.as_ref()?, clock::now());
        let count = self.with_memory(ids, &own_count.read)?;
        Some(Counted { count, time: before..clock::now() })
    }

    fn with_memory<T>(&self, ids: Ids, then: impl FnOnce(&Memory) -> T) -> T {
        let read = &|address, buffer: &mut [u8]| ids.read_memory(address, buffer).is_ok();
        then(&Memory { read, load_address: self.load_address })
    }
}

/// What one look has read of one runtime.
pub struct Reading {
    language: &'static str,
    settings: Option<Config>,
    pub heap_bytes: Option<u64>,
    pub limits: Limits,
    spare_bytes: Option<u64>,
}

impl Reading {
    /// The reading of `language`. Of a runtime in two files, only the one in use has the settings.
    pub fn of<'a>(all: &'a [Self], language: &str) -> Option<&'a Self> {
        all.iter().filter(|it| it.language == language).max_by_key(|it| it.settings.is_some())
    }

    /// Settings that could not be read stay as in `earlier`. So does the spare memory unless it has
    /// changed by a quarter, since it never stands still.
    pub fn config(&self, earlier: &Config) -> Config {
        let is_alike = |(old, new): (u64, u64)| old.abs_diff(new) <= old / 4;
        let stays = earlier.spare_memory_bytes.zip(self.spare_bytes).is_some_and(is_alike);
        Config {
            memory_limit_bytes: self.limits.memory_bytes,
            cpu_limit: self.limits.cpus,
            host_memory_bytes: self.limits.host_bytes,
            spare_memory_bytes: if stays { earlier.spare_memory_bytes } else { self.spare_bytes },
            ..self.settings.as_ref().unwrap_or(earlier).clone()
        }
    }
}

/// It remembers the limits of each cgroup for a moment.
pub struct ConfigReader(Mutex<LruCache<String, (Instant, Limits)>>);

impl Default for ConfigReader {
    fn default() -> Self {
        Self(LruCache::sparse(MAX_CGROUPS).into())
    }
}

impl ConfigReader {
    pub fn read(&self, process: &Process, ids: Ids, loaded: &LoadedPlan) -> Option<Reading> {
        let limits = self.limits(process)?;
        let spare_bytes = limits.spare_bytes(process.resident()?.bytes);
        let (settings, heap_bytes) = loaded.read(ids);
        Some(Reading { language: loaded.language, settings, heap_bytes, limits, spare_bytes })
    }

    fn limits(&self, process: &Process) -> Option<Limits> {
        let cgroups = process.cgroups()?;
        let known = lock(&self.0).get(&cgroups).copied();
        if let Some((_, limits)) = known.filter(|(expiry, _)| Instant::now() < *expiry) {
            return Some(limits);
        }
        let limits = process.limits(&cgroups);
        let mut all = lock(&self.0);
        let now = Instant::now();
        while all.peek_lru().is_some_and(|(_, (expiry, _))| *expiry + LIMITS_LAST < now) {
            all.pop_lru();
        }
        let expiry = now + LIMITS_LAST.max(LIMITS_LAST_FOR_EACH * all.len() as u32);
        all.put(cgroups, (expiry, limits));
        Some(limits)
    }
}
