//! Reads a length of time as people write it.

use std::time::Duration;

use jiff::{Span, civil::Date};

const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Parses `90`, `0.5`, `5m` or `1h 30m`. A bare number is multiplied by `unit` seconds. Returns
/// `None` for anything else, and for more than 100 years.
pub fn parse(text: &str, unit: f64) -> Option<Duration> {
    let time = match text.parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * unit).ok(),
        Err(_) => with_units(text),
    };
    time.filter(|&time| time <= LONGEST)
}

fn with_units(text: &str) -> Option<Duration> {
    // `jiff` would take `14:05:00` for a length of time, and `1,500ms` for 1.5 ms.
    if text.contains([':', ',']) {
        return None;
    }
    // Days, months and years have a length only from some date on.
    let length = text.trim().parse::<Span>().ok()?.to_duration(Date::ZERO).ok()?;
    length.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_bare_number_or_has_units() {
        const MS: u64 = 1_000_000;
        for (text, nanoseconds) in [
            ("10", 10 * MS),
            ("0.5", MS / 2),
            ("0s", 0),
            ("7ns", 7),
            ("500us", MS / 2),
            ("500µs", MS / 2),
            ("250 ms", 250 * MS),
            ("1.5s", 1500 * MS),
            ("2m", 120_000 * MS),
            ("2min", 120_000 * MS),
            ("1h30m", 5_400_000 * MS),
            ("1h 30m", 5_400_000 * MS),
            ("1d", 86_400_000 * MS),
            ("2weeks", 14 * 86_400_000 * MS),
        ] {
            assert_eq!(parse(text, 1e-3), Some(Duration::from_nanos(nanoseconds)), "{text}");
        }
        assert!(parse("99years", 1.0).is_some());
    }

    #[test]
    fn what_is_negative_ambiguous_or_endless_is_refused() {
        for text in ["", "-1", "-5m", "5m ago", "inf", "nan", "5x", "101y", "14:05:00", "1,500ms"] {
            assert_eq!(parse(text, 1.0), None, "{text}");
        }
    }
}
