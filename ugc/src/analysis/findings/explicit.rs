//! A program that calls for collections itself.

use super::{
    case::Case,
    costs::Costs,
    stops::Cause,
    wording::{alarm, share},
};
use crate::{
    analysis::{
        sums::add,
        units::{count, percent, time},
    },
    record::{Finding, Span},
    sys::text::printable,
    tuning::{GenerationOrder, Meanings},
};

#[derive(Default)]
pub struct ExplicitPauses {
    count: u64,
    total_ns: u64,
    first_reason: Option<String>,
    /// The call, if some of them were only inferred. There may then be more.
    inferred_call: Option<&'static str>,
    /// Whether the last collection of more than the youngest generation was a full one.
    follows_full: bool,
    repeated_full: u64,
}

impl ExplicitPauses {
    /// Returns whether the program asked for `pause`. One that was due anyway does not count:
    /// without the call it would only run at a worse moment.
    pub fn add(&mut self, pause: &Span, meanings: &Meanings) -> bool {
        match (pause.facts.explicit, &meanings.generation_order) {
            _ if pause.facts.due == Some(true) => return false,
            (Some(true), _) => {}
            (None, Some(order)) if pause.totals.is_none() && self.breaks(order, pause) => {
                self.inferred_call = Some(order.call);
            }
            _ => return false,
        }
        self.count += pause.count();
        add(&mut self.total_ns, pause.duration_ns);
        if self.first_reason.is_none() {
            self.first_reason = pause.facts.reason.clone();
        }
        true
    }

    /// Follows the order of the collections, and says whether `pause` is out of turn.
    fn breaks(&mut self, order: &GenerationOrder, pause: &Span) -> bool {
        let is_full = pause.name == order.full && pause.facts.reason.is_none();
        let is_repeated = is_full && self.follows_full;
        self.follows_full = is_full || (self.follows_full && pause.name == order.youngest);
        self.repeated_full += u64::from(is_repeated);
        is_repeated && self.repeated_full > order.full_at_shutdown
    }

    pub fn note_gap(&mut self) {
        self.follows_full = false;
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        add(&mut self.total_ns, other.total_ns);
        self.first_reason = self.first_reason.take().or(other.first_reason);
        self.inferred_call = self.inferred_call.or(other.inferred_call);
    }

    /// Their share of the time in pauses.
    pub fn share(&self, case: &Case) -> f64 {
        share(self.total_ns, case.summary.gc_ns).min(1.0)
    }

    pub fn find(&self, case: &Case, costs: &Costs) -> Option<Finding> {
        let of_stops = costs.blame_for_stops(&[Cause::Explicit]).map(|_| self.total_ns);
        let cost_ns = of_stops.max(costs.blame_for_cpu(true))?;
        let cost = match costs.cpu_used(case) {
            Some(cpu_used) if of_stops.is_none() => cpu_used,
            _ => costs.time_stopped(),
        };
        let pauses = count(self.count, "pause");
        let pauses = match (&self.first_reason, self.inferred_call) {
            (Some(reason), _) => format!("{pauses} with the reason {}", printable(reason)),
            (None, Some(call)) => format!("at least {pauses} from {call}"),
            (None, None) => pauses,
        };
        let caller = case.summary.triggers.iter().find(|trigger| trigger.explicit);
        let place =
            caller.map(|it| format!(" The costliest call comes from {}.", printable(&it.at)));
        let text = format!(
            "Collections are called for: {pauses} took {}, {} of the time in pauses, \
             and {cost}.{}",
            time(self.total_ns),
            percent(self.share(case)),
            place.unwrap_or_default(),
        );
        Some(alarm("explicit-gc", cost_ns, text))
    }
}

#[cfg(test)]
mod tests {
    use super::{super::wording::MILLISECOND, *};

    #[test]
    fn full_collections_out_of_turn_are_explicit_only_where_the_runtime_has_that_order() {
        let order =
            GenerationOrder { full: "2", youngest: "0", full_at_shutdown: 1, call: "collect()" };
        let ordered = Meanings { generation_order: Some(order), ..Meanings::NONE };
        let text = |names: &'static str, meanings: &Meanings| {
            let mut explicit = ExplicitPauses::default();
            for name in names.split(' ') {
                let pause = Span { name: name.into(), duration_ns: MILLISECOND, ..Span::default() };
                explicit.add(&pause, meanings);
            }
            let (case, costs) = Costs::of_stops(explicit.count, &[(Cause::Explicit, 100)]);
            Some(explicit.find(&case, &costs)?.text)
        };
        let found = text("2 2 0 2 2 2", &ordered).unwrap();
        assert!(found.contains("at least 3 pauses from collect()"), "{found}");
        assert_eq!(text("2 2 1 2 2 2", &ordered), None);
        assert_eq!(text("2 2 0 2 2 2", &Meanings::NONE), None);
    }

    #[test]
    fn a_few_cheap_calls_are_no_alarm() {
        let explicit =
            ExplicitPauses { count: 20, total_ns: 200 * MILLISECOND, ..Default::default() };
        let (case, costs) = Costs::of_stops(20, &[(Cause::Explicit, 10)]);
        assert!(explicit.find(&case, &costs).is_none());
    }
}
