//! The totals of collections that are alike. Models are fitted to these, and never to single ones,
//! so they need no memory that grows with the trace.

use crate::record::{Fact, Kind, Scalar, Span};

/// Bounds memory. A JVM has eight.
const MAX_POOLS: usize = 16;

/// The collections that have one name, kind, generation and reason.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub name: String,
    pub kind: Option<Kind>,
    pub generation: Option<u32>,
    /// The most telling one: see [`Facts::root_reason`](crate::record::Facts::root_reason).
    pub reason: Option<String>,
    pub pause: bool,
    pub is_explicit: bool,
    /// How many collections began in it. The steps of one cycle count once, with the first.
    pub collections: u64,
    /// The length of each of its spans.
    pub durations: Stat,
    /// By how much the heap had grown since the pause before.
    pub allocated: Stat,
    /// The time in those that freed nothing.
    pub futile_ns: u64,
    /// The time in those of a thread with a heap of its own, other than the process's first thread.
    pub side_heaps_ns: u64,
    facts: Vec<(Fact, Stat)>,
    /// The bytes in use before and after.
    pools: Vec<(String, [Stat; 2])>,
    /// Of each size pool: the size of a slot, the slots, and the new objects.
    pub size_pools: Vec<[Stat; 3]>,
}

/// The values that one figure has had.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stat {
    pub count: u64,
    pub sum: u64,
    pub max: u64,
    pub last: u64,
}

impl Stat {
    /// Where only the sum of several values is known, their mean stands for each.
    pub fn of(sum: u64, count: u64) -> Self {
        let mean = if count > 1 { sum / count } else { sum };
        Self { count, sum, max: mean, last: mean }
    }

    #[cfg(test)]
    pub fn add(&mut self, value: u64) {
        self.merge(Self::of(value, 1));
    }

    pub fn merge(&mut self, other: Self) {
        if other.count > 0 {
            self.count += other.count;
            self.sum = self.sum.saturating_add(other.sum);
            (self.max, self.last) = (self.max.max(other.max), other.last);
        }
    }

    pub fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }
}

impl Group {
    /// An empty group, of which `span` would be a member.
    pub fn like(span: &Span, is_explicit: bool) -> Self {
        Self {
            name: span.name.to_string(),
            kind: span.facts.kind,
            generation: span.facts.generation,
            reason: span.facts.root_reason().map(String::from),
            pause: span.pause,
            is_explicit,
            ..Self::default()
        }
    }

    /// What its members have in common.
    pub fn key(&self) -> (Option<Kind>, Option<u32>, [bool; 2], &str, Option<&str>) {
        let flags = [self.pause, self.is_explicit];
        (self.kind, self.generation, flags, &self.name, self.reason.as_deref())
    }

    pub fn fits(&self, span: &Span, is_explicit: bool) -> bool {
        let (facts, flags) = (&span.facts, [span.pause, is_explicit]);
        self.key() == (facts.kind, facts.generation, flags, &span.name, facts.root_reason())
    }

    pub fn has_reason(&self, reasons: &[&str]) -> bool {
        self.reason.as_deref().is_some_and(|reason| reasons.contains(&reason))
    }

    pub fn total_ns(&self) -> u64 {
        self.durations.sum
    }

    /// The values of a fact that is a whole number. True counts as 1, and false as 0.
    pub fn stat(&self, fact: Fact) -> Stat {
        self.facts.iter().find(|(known, _)| *known == fact).map(|it| it.1).unwrap_or_default()
    }

    /// The bytes in use before and after, in the first pool whose name `is_wanted`.
    pub fn pool(&self, is_wanted: impl Fn(&str) -> bool) -> Option<[Stat; 2]> {
        self.pools.iter().find(|(name, _)| is_wanted(name)).map(|it| it.1)
    }

    pub fn add(&mut self, span: &Span) {
        let count = span.count();
        let stat = |sum| Stat::of(sum, count);
        self.durations.merge(Stat { max: span.longest_ns(), ..stat(span.duration_ns) });
        if span.is_in_side_heap() {
            self.side_heaps_ns = self.side_heaps_ns.saturating_add(span.duration_ns);
        }
        span.facts.for_each_scalar(|fact, scalar| match scalar {
            // It is in the key, and totals do not add it up.
            Scalar::Integer(_) if fact == Fact::Generation => {}
            Scalar::Integer(sum) => self.stat_mut(fact).merge(stat(sum)),
            Scalar::Boolean(is_true) => self.stat_mut(fact).merge(stat(u64::from(is_true) * count)),
            _ => {}
        });
        for pool in &span.facts.pools {
            if let Some([before, after]) = self.pool_mut(&pool.name) {
                before.merge(stat(pool.used_before_bytes));
                after.merge(stat(pool.used_after_bytes));
            }
        }
        let size_pools = span.facts.size_pools.iter();
        self.merge_size_pools(
            size_pools.map(|it| [it.slot_bytes, it.slots, it.new_objects].map(stat)),
        );
    }

    pub fn merge(&mut self, other: &Self) {
        self.collections += other.collections;
        self.durations.merge(other.durations);
        self.allocated.merge(other.allocated);
        self.futile_ns = self.futile_ns.saturating_add(other.futile_ns);
        self.side_heaps_ns = self.side_heaps_ns.saturating_add(other.side_heaps_ns);
        for &(fact, stat) in &other.facts {
            self.stat_mut(fact).merge(stat);
        }
        for (name, [other_before, other_after]) in &other.pools {
            if let Some([before, after]) = self.pool_mut(name) {
                before.merge(*other_before);
                after.merge(*other_after);
            }
        }
        self.merge_size_pools(other.size_pools.iter().copied());
    }

    fn merge_size_pools(&mut self, others: impl Iterator<Item = [Stat; 3]>) {
        for (position, other) in others.take(MAX_POOLS).enumerate() {
            match self.size_pools.get_mut(position) {
                Some(own) => own.iter_mut().zip(other).for_each(|(own, other)| own.merge(other)),
                None => self.size_pools.push(other),
            }
        }
    }

    fn stat_mut(&mut self, fact: Fact) -> &mut Stat {
        match self.facts.iter().position(|(known, _)| *known == fact) {
            Some(position) => &mut self.facts[position].1,
            None => &mut self.facts.push_mut((fact, Stat::default())).1,
        }
    }

    fn pool_mut(&mut self, name: &str) -> Option<&mut [Stat; 2]> {
        match self.pools.iter().position(|(known, _)| known == name) {
            Some(position) => Some(&mut self.pools[position].1),
            None if self.pools.len() < MAX_POOLS => {
                Some(&mut self.pools.push_mut((name.into(), Default::default())).1)
            }
            None => None,
        }
    }
}
