//! The threads that work for a collector, beside the one that hits a probe.

#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// How their names begin. The kernel keeps 15 bytes of a name. Some releases give none.
    pub names: &'static [&'static str],
    /// Whether the program's own threads take part in a pause too, if only to come to a stop.
    pub include_program: bool,
    /// The position, from the oldest thread, of one that only watches the others. It wakes often and
    /// does next to nothing, so its waits for a CPU would outweigh theirs.
    pub monitor: Option<usize>,
    pub concurrency: Concurrency,
}

/// How to tell what they do for the collector while the program runs.
#[derive(Clone, Copy, Debug)]
pub enum Concurrency {
    /// They do nothing.
    None,
    /// They do nothing else, but for those with these names, which work for it only in pauses.
    Dedicated { except: &'static [&'static str] },
    /// They have other jobs too. They mark until the pause of a major collection, which shows in
    /// stalls meanwhile, and then sweep.
    Shared,
    /// Any thread may do it, and the runtime times it: see [`TimedWork`](crate::record::TimedWork).
    Timed,
}

impl Workers {
    /// Any thread of the process may be one.
    pub const ANY: Self = Self::named(&[]).and_program();

    pub const fn named(names: &'static [&'static str]) -> Self {
        Self { names, include_program: false, monitor: None, concurrency: Concurrency::None }
    }

    pub const fn and_program(self) -> Self {
        Self { include_program: true, ..self }
    }

    pub const fn with(self, concurrency: Concurrency) -> Self {
        Self { concurrency, ..self }
    }

    pub fn has_name(&self, thread_name: &[u8]) -> bool {
        starts_with_any(thread_name, self.names)
    }

    /// Whether all the CPU time of a thread with this name is the collector's.
    pub fn is_dedicated(&self, thread_name: &[u8]) -> bool {
        matches!(self.concurrency, Concurrency::Dedicated { except }
            if self.has_name(thread_name) && !starts_with_any(thread_name, except))
    }

    pub fn has_dedicated(&self) -> bool {
        matches!(self.concurrency, Concurrency::Dedicated { .. })
    }
}

fn starts_with_any(thread_name: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| thread_name.starts_with(name.as_bytes()))
}
