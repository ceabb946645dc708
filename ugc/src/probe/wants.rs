//! What a plan is asked for.

/// What the chosen output shows. A fact that it does not show gets no probe.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    /// Reasons, sizes and all else that `-x` prints.
    pub facts: bool,
    /// The size of the heap, which Java's row for a pause shows without `-x`.
    pub heap: bool,
    pub pools: bool,
    pub concurrent: bool,
    /// The scheduler's counters at both ends of a pause or stall.
    pub samples: bool,
    /// The other facts of `--why`, which need no such counters.
    pub why: bool,
    /// Stops of the world that are not the collector's.
    pub all_stops: bool,
    pub stacks: bool,
    /// Whether only the collections that the program asked for are shown.
    pub explicit_only: bool,
    /// Whether the plan is only for `--list`, and will not be attached.
    pub only_listed: bool,
}

impl Wants {
    pub const EVERYTHING: Self = Self {
        facts: true,
        heap: true,
        pools: true,
        concurrent: true,
        samples: true,
        why: true,
        all_stops: true,
        stacks: true,
        explicit_only: false,
        only_listed: false,
    };

    /// Whether to probe the calls by which a program asks for a collection. That costs further
    /// hits.
    pub fn requests(self) -> bool {
        self.stacks || self.explicit_only
    }
}
