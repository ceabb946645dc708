//! Sums that saturate, because a recording may hold any number.

pub fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

/// The sum of those that are known.
pub fn of_known(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).reduce(u64::saturating_add)
}

/// The sum, if both are known.
pub fn of_both(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    Some(one?.saturating_add(other?))
}
