//! One plan at work in one process.

use std::rc::Rc;

use crate::{
    binary::Elf,
    bpf::{Delivery, Links},
    process::FileId,
    record::Collection,
    runtime::{Pair, Plan, Runtime},
};

pub struct Attachment {
    pub pid: u32,
    pub runtime: &'static dyn Runtime,
    pub language: Rc<str>,
    pub file: FileId,
    pub plan: Rc<Plan>,
    pub links: Links,
    /// For the strings that the kernel could not read.
    pub literals: Option<Elf>,
    /// Probes go in one by one. Only from this time on are all sure to fire.
    pub live_since: u64,
    pub losses: u32,
    pub pair: Pair,
}

impl Attachment {
    pub fn receive(&mut self, delivery: &Delivery, done: &mut Vec<Collection>) {
        let index = delivery.cookie().site() as usize;
        let Some(site) = self.plan.sites.get(index) else { return };
        if delivery.time() < self.live_since {
            return;
        }
        // What was open may have ended in the gap, and the next end be another's.
        if delivery.losses().wrapping_sub(self.losses) as i32 > 0 {
            (self.losses, self.pair) = (delivery.losses(), self.plan.new_pair());
        }
        (self.pair)(index, &delivery.decode(site, self.literals.as_ref()), done);
    }
}
