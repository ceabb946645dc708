//! One figure in two runs.

use std::cmp::Ordering;

#[derive(Clone, Copy)]
pub struct Change {
    pub from: f64,
    pub to: f64,
}

impl Change {
    pub fn of<T>(runs: [&T; 2], figure: impl Fn(&T) -> Option<f64>) -> Option<Self> {
        Some(Self { from: figure(runs[0])?, to: figure(runs[1])? })
    }

    pub fn direction(self) -> Ordering {
        self.to.total_cmp(&self.from)
    }

    /// The larger as a multiple of the smaller.
    pub fn factor(self) -> f64 {
        if self.from == self.to { 1.0 } else { self.from.max(self.to) / self.from.min(self.to) }
    }

    pub fn difference(self) -> f64 {
        (self.to - self.from).abs()
    }

    /// Whether it has moved in `direction`, by `factor` at least.
    pub fn is(self, direction: Ordering, factor: f64) -> bool {
        self.direction() == direction && self.factor() >= factor
    }
}
