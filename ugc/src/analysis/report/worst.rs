//! The longest pauses and stalls of all.

use std::cmp::Reverse;

use crate::{
    analysis::{
        directory::{Directory, Owner},
        group::Group,
    },
    record::Span,
};

const COUNT: usize = 10;

/// Longest first.
#[derive(Default)]
pub struct Worst(Vec<LongStop>);

pub struct LongStop {
    pub group: Group,
    pub owner: Owner,
    pub span: Span,
}

impl LongStop {
    /// Its description, without the heap's sizes.
    pub fn what(&self) -> String {
        let description = self.span.full_description();
        let sizes = self.owner.meanings.sizes_in_description.and_then(|it| description.find(it));
        description[..sizes.unwrap_or(description.len())].into()
    }
}

impl Worst {
    pub fn add(&mut self, span: &Span, group: &Group, directory: &Directory) {
        let is_long = self.0.get(COUNT - 1).is_none_or(|it| span.duration_ns > it.span.duration_ns);
        if !(is_long && span.blocks_program() && span.has_ended()) {
            return;
        }
        let owner = directory.owner(span.pid, &span.comm, &span.language);
        self.0.push(LongStop { group: group.clone(), owner, span: span.clone() });
        self.0.sort_by_key(|stop| Reverse(stop.span.duration_ns));
        self.0.truncate(COUNT);
    }

    pub fn iter(&self) -> impl Iterator<Item = &LongStop> {
        self.0.iter()
    }
}
