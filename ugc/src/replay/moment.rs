//! The times of `--since` and `--until`, as people type them.

use std::{env, ops::RangeInclusive, str::FromStr, time::Duration};

use anyhow::{Context, Result, ensure};
use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};

use crate::{record::WallClock, sys::duration};

const FORMS: &str = "give a local time such as 03:12 or '2027-01-02 03:12', a time ago such as -2h, \
    a time with its zone such as 2027-01-02T03:12:00Z, seconds since 1970 after an @, or a time from \
    the recording's start such as 90 or 5m";
/// A time of day that is typed for a recording may be a little before its start.
const LEAD: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    At(Timestamp),
    /// From the recording's start.
    After(Duration),
    /// In the local zone, on a day that the recording decides.
    TimeOfDay(Time),
}

#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, now) = (text.trim(), Timestamp::now());
        let ago = text.strip_prefix('-').or(text.strip_suffix("ago"));
        let ago = ago.or((text == "now").then_some("0"));
        let absolute = match (ago, text.strip_prefix('@')) {
            (Some(ago), _) => duration::parse(ago, 1.0).map(|ago| now - ago),
            (_, Some(seconds)) => {
                duration::parse(seconds, 1.0).map(|it| Timestamp::UNIX_EPOCH + it)
            }
            _ => text.parse().ok(),
        };
        let after = duration::parse(text, 1.0).map(Self::After);
        if let Some(moment) = absolute.map(Self::At).or(after) {
            return Ok(moment);
        }
        let time_of_day = |text| {
            ["%H:%M", "%H:%M:%S%.f"].into_iter().find_map(|form| Time::strptime(form, text).ok())
        };
        let zone = local_zone()?;
        let today = zone.to_datetime(now).date();
        let local = match text.split_once(' ').map(|(day, time)| (day, time_of_day(time.trim()))) {
            None if let Some(time) = time_of_day(text) => return Ok(Self::TimeOfDay(time)),
            Some(("today", Some(time))) => Ok(today.to_datetime(time)),
            Some(("yesterday", Some(time))) => today.yesterday().map(|day| day.to_datetime(time)),
            Some((day, Some(time))) => day.parse().map(|day| DateTime::from_parts(day, time)),
            _ => text.parse(),
        };
        local.and_then(|local| zone.to_timestamp(local)).map(Self::At).map_err(|_| FORMS.into())
    }
}

/// A machine without a zone, such as an empty image, is in UTC. A zone that is set must be known.
fn local_zone() -> Result<TimeZone, String> {
    TimeZone::try_system().or_else(|_| match env::var("TZ") {
        Ok(name) if !name.is_empty() && name != "UTC" => Err(format!(
            "the time zone TZ={name} is not known: add the time's offset, as in +01:00"
        )),
        _ => Ok(TimeZone::UTC),
    })
}

impl Moment {
    /// A time of day becomes the first such time after `earliest`.
    fn dated(self, earliest: Timestamp) -> Self {
        let Self::TimeOfDay(time) = self else { return self };
        let zone = local_zone().unwrap_or(TimeZone::UTC);
        let days = zone.to_datetime(earliest).date().series(jiff::Span::new().days(1));
        let mut times = days.map_while(|day| zone.to_timestamp(day.to_datetime(time)).ok());
        Self::At(times.find(|&time| time > earliest).unwrap_or(Timestamp::MAX))
    }
}

impl Bounds {
    pub fn are_given(&self) -> bool {
        self.since.or(self.until).is_some()
    }

    /// Gives each time of day its date: `since` comes after `earliest`, and `until` after `since`.
    pub fn dated(self, earliest: Timestamp) -> Self {
        let since = self.since.map(|since| since.dated(earliest));
        let earliest = if let Some(Moment::At(since)) = since { since } else { earliest };
        Self { since, until: self.until.map(|until| until.dated(earliest)) }
    }

    fn dated_by(self, clock: &WallClock) -> Self {
        let earliest = clock.time_at(0).and_then(|epoch| epoch.checked_sub(LEAD).ok());
        earliest.map_or(self, |earliest| self.dated(earliest))
    }

    /// Fails if they cannot choose any time in a recording that has this clock.
    pub fn check(&self, clock: &WallClock) -> Result<()> {
        let (Self { since, until }, epoch) = (self.dated_by(clock), clock.time_at(0));
        let offset = |moment| {
            let offset = match moment {
                Moment::After(time) => Some(time.as_nanos() as i128),
                Moment::At(time) => epoch.map(|epoch| time.duration_since(epoch).as_nanos()),
                Moment::TimeOfDay(_) => None,
            };
            offset.context(
                "it has no `start` record with its time: give --since and --until as times from \
                 its start, such as 90s",
            )
        };
        let since = since.map_or(Ok(0), offset)?;
        let until = until.map_or(Ok(i128::MAX), offset)?;
        let at = epoch.map(|time| format!(", at {time:.3}")).unwrap_or_default();
        ensure!(until > 0, "--until is before the recording starts{at}");
        ensure!(since < until, "--since must be before --until");
        Ok(())
    }

    /// In nanoseconds from the recording's start. A later step of the clock moves only a bound that
    /// has not been reached.
    pub fn resolve(&self, clock: &WallClock) -> RangeInclusive<u64> {
        let offset = |moment| match moment {
            Moment::After(time) => time.as_nanos() as u64,
            Moment::At(time) => clock.first_reaches(time).unwrap_or(u64::MAX),
            Moment::TimeOfDay(_) => u64::MAX,
        };
        let Self { since, until } = self.dated_by(clock);
        since.map_or(0, offset)..=until.map_or(u64::MAX, offset)
    }
}
