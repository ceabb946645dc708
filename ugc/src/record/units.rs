//! Numbers as people read them.

use super::wall_clock::WallClock;

/// `value` in the largest of `units` that keeps it at 1 or more, to four digits.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { 3 - (value.log10() as usize).min(3) };
    format!("{value:.decimals$} {}", units[unit])
}

/// `48.11 ms`, `600.0 s`, and from 1,000 s on as [`long_time`].
pub fn time(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1_000_000_000_000 => scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"]),
        _ => long_time(nanoseconds),
    }
}

/// `45 s`, `12 min`, `3.5 h`.
pub fn long_time(nanoseconds: u64) -> String {
    let seconds = nanoseconds as f64 / 1e9;
    let (length, unit) = unit_for(seconds);
    format!("{:.*} {unit}", usize::from(seconds < 9.95 * length), seconds / length)
}

/// `20 to 45 s`, `3.1 to 4.6 h`, rounded outwards.
pub fn time_range([low, high]: [f64; 2]) -> String {
    let (length, unit) = unit_for(high);
    let (decimals, scale) = if length > 1.0 && high < 10.0 * length { (1, 10.0) } else { (0, 1.0) };
    let [low, high] = [(low / length * scale).floor(), (high / length * scale).ceil()];
    format!("{:.decimals$} to {:.decimals$} {unit}", low / scale, high / scale)
}

/// The largest unit of which there are two in `seconds`, and its length.
fn unit_for(seconds: f64) -> (f64, &'static str) {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    units.into_iter().find(|(length, _)| seconds >= 2.0 * length).unwrap_or((1.0, "s"))
}

pub fn size(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

/// A rate in MiB a minute, with its sign.
pub fn per_minute(bytes_per_second: f64) -> String {
    match bytes_per_second * 60.0 / f64::from(1 << 20) {
        rate if rate.abs() < 0.05 => "0.0".into(),
        rate if rate.abs() < 1000.0 => format!("{rate:+.1}"),
        rate => format!("{rate:+.0}"),
    }
}

/// `310 times a second`, `2.5 times a minute`.
pub fn rate(per_second: f64) -> String {
    let (times, unit) = match per_second {
        0.95.. => (per_second, "second"),
        _ => (per_second * 60.0, "minute"),
    };
    format!("{times:.0$} times a {unit}", usize::from(times < 9.95))
}

/// `25 to 100%`.
pub fn ratio_range([low, high]: [f64; 2]) -> String {
    match [(low * 100.0).floor(), (high * 100.0).ceil()] {
        [low, high] if low == high => format!("{low:.0}%"),
        [low, high] => format!("{low:.0} to {high:.0}%"),
    }
}

/// `1 pause`, `2 processes`.
pub fn count(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// RFC 3339, in UTC and of constant width.
pub fn timestamp(clock: &WallClock, time_ns: u64) -> Option<String> {
    Some(format!("{:.6}", clock.time_at(time_ns)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits() {
        assert_eq!(
            [0, 999, 1234, 48_112_900, 999_000_000_000, 21_601_000_000_000].map(time),
            ["0 ns", "999 ns", "1.234 us", "48.11 ms", "999.0 s", "6.0 h"]
        );
        assert_eq!([512, 3 << 19].map(size), ["512 B", "1.500 MiB"]);
    }
}
