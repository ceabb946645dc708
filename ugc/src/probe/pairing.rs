//! The part of a runtime that matches the hit at each begin with the hit at its end.

use std::{any::Any, fmt, sync::OnceLock};

use super::{Hit, OpenSpans, Site};

/// Is shown each hit that a pairing gets. ugc sets none: `tests/hits` records through it.
pub static HIT_OBSERVER: OnceLock<fn(&Site, &Hit)> = OnceLock::new();

/// Turns the hits of one process into spans.
///
/// A missed hit must never cause a wrong duration. Hits are missed before the attach, and when the
/// ring buffer is full; after such a gap the pairing starts again from a fresh copy.
pub trait Pairing: Clone + Send + Sync + 'static {
    /// What a probe means to this runtime.
    type Role: Copy + fmt::Debug + Send + Sync + 'static;

    /// Begins, ends and reports in `spans` whatever `hit` calls for.
    fn hit(&mut self, role: Self::Role, hit: &Hit, spans: &mut OpenSpans);
}

/// The pairing of one process, whatever its runtime.
pub trait ActivePairing: Send {
    fn hit(&mut self, site: &Site, hit: &Hit, spans: &mut OpenSpans);
}

pub struct Active<P>(pub P);

impl<P: Pairing> ActivePairing for Active<P> {
    fn hit(&mut self, site: &Site, hit: &Hit, spans: &mut OpenSpans) {
        if let Some(observe) = HIT_OBSERVER.get() {
            observe(site, hit);
        }
        let role: &dyn Any = &*site.role;
        let role = role.downcast_ref().expect("all plans of a runtime have one type of role");
        self.0.hit(*role, hit, spans);
        if site.is_shared_exit {
            spans.drop_unseen_ends();
        }
    }
}
