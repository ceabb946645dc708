//! The table, in the layout of BCC's `ugc`. With several processes, it gains the columns PID, LANG
//! and COMM after the first two.

use std::{borrow::Cow, collections::BTreeSet};

use super::{
    encoder::{Encoder, put},
    settings::{Origin, Settings},
    summary,
};
use crate::{
    analysis::units,
    record::{Record, Span, Summary, WallClock},
    sys::text::{printable, word},
};

pub struct Table {
    settings: Settings,
    is_wide: bool,
    /// Stays empty unless rows have timestamps.
    clock: WallClock,
    /// The processes to name in the banner; `None` once that is written.
    announced: Option<BTreeSet<(u32, String)>>,
    has_started: bool,
}

impl Table {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            is_wide: true,
            clock: WallClock::default(),
            announced: Some(BTreeSet::new()),
            has_started: false,
        }
    }

    fn head(&mut self, out: &mut Vec<u8>) {
        let Some(processes) = self.announced.take().filter(|_| !self.settings.quiet) else {
            return;
        };
        let subject = match processes.first().filter(|_| !self.is_wide) {
            Some(&(pid, _)) => {
                let languages: Vec<_> =
                    processes.iter().map(|(_, language)| word(language)).collect();
                format!("{} process {pid}", languages.join(" and "))
            }
            None => {
                let pids = BTreeSet::from_iter(processes.iter().map(|(pid, _)| pid));
                units::count(pids.len() as u64, "process")
            }
        };
        match self.settings.origin == Origin::Recording {
            true if self.is_wide => put(out, format_args!("Replaying garbage collections.\n")),
            true => put(out, format_args!("Replaying garbage collections in {subject}.\n")),
            false => put(
                out,
                format_args!("Tracing garbage collections in {subject}... Ctrl-C to quit.\n"),
            ),
        }
        if self.settings.hide_rows {
            return;
        }
        let width = if self.settings.timestamps { 27 } else { 8 };
        put(
            out,
            format_args!(
                "{:<width$} TIME ({}) ",
                "START",
                if self.settings.milliseconds { "ms" } else { "us" }
            ),
        );
        if self.is_wide {
            put(out, format_args!("{:<7} {:<6} {:<15} ", "PID", "LANG", "COMM"));
        }
        out.extend(b"DESCRIPTION\n");
    }
}

impl Encoder for Table {
    fn note(&mut self, record: &Record, _: &mut Vec<u8>) {
        if self.settings.timestamps {
            self.clock.note(record);
        }
        match (record, &mut self.announced) {
            (Record::Start(start), _) => {
                (self.has_started, self.is_wide) = (true, start.is_wide());
            }
            (Record::Process(process), Some(processes)) => {
                processes.insert((process.pid, process.language.to_string()));
            }
            _ => {}
        }
    }

    fn span(&mut self, span: &Span, rows: &[Cow<str>], out: &mut Vec<u8>) {
        self.head(out);
        let hundredth = if self.settings.milliseconds { 10_000 } else { 10 };
        for description in rows {
            match units::timestamp(&self.clock, span.start_ns) {
                Some(time) => put(out, format_args!("{time} ")),
                None => decimal(span.start_ns, 1_000_000, 3, 8, out),
            }
            decimal(span.duration_ns, hundredth, 2, if self.is_wide { 9 } else { 8 }, out);
            if self.is_wide {
                let Span { pid, language, comm, .. } = span;
                put(out, format_args!("{pid:<7} {:<6} {:<15} ", word(language), word(comm)));
            }
            out.extend_from_slice(printable(description).as_bytes());
            out.push(b'\n');
        }
    }

    fn summaries(&mut self, batch: &[Summary], out: &mut Vec<u8>) -> bool {
        self.head(out);
        out.extend(summary::render(batch, self.settings.brief).as_bytes());
        true
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        // The banner of a single-process trace names the process, so it waits for that record.
        let is_nameable =
            self.is_wide || self.announced.as_ref().is_some_and(|all| !all.is_empty());
        if self.has_started && is_nameable {
            self.head(out);
        }
    }
}

/// Writes `number` as printf's `%-WIDTH.PLACESf ` would, where the last decimal place is worth
/// `unit`. It uses integers, because formatting a float takes longer than the rest of a row.
fn decimal(number: u64, unit: u64, places: usize, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number.saturating_add(unit / 2) / unit).as_bytes();
    let start = out.len();
    out.resize(start + (places + 1).saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
    out.insert(out.len() - places, b'.');
    out.resize(out.len().max(start + width) + 1, b' ');
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn decimals_are_those_of_printf(bits in 0..50u32, number: u64) {
            // A float may round an exact half either way.
            let number = (number >> (63 - bits)) & !1;
            let mut out = b"x".to_vec();
            super::decimal(number, 10, 2, 8, &mut out);
            let expected = format!("x{:<8.2} ", number as f64 / 1e3);
            prop_assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
