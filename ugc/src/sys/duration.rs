//! Reads a length of time as people write it.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Parses `90`, `0.5` or `5m`. A bare number is multiplied by `unit` seconds. Returns `None` for
/// anything else, and for more than 100 years.
pub fn parse(text: &str, unit: f64) -> Option<Duration> {
    let time = match text.parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * unit).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|&time| time <= LONGEST)
}
