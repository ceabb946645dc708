//! Reads a log of requests, as a server writes it or a spreadsheet saves it.
//!
//! ```text
//!          .-> table ---------------.
//! text ----+                        +-> logged -> entries
//!          '-> (sheet) -> server_log'
//! ```
//!
//! `formats` knows what each server means by its times and durations, and `logged` settles what a
//! format leaves open, or names the doubt.

mod cells;
mod formats;
mod line;
mod logged;
mod server_log;
mod sheet;
mod sizes;
mod table;
mod text;

use std::io::Read;

use anyhow::Result;

pub use self::logged::{Entry, Log};
use self::{sheet::Sheet, table::Columns, text::Text};

pub fn read(input: impl Read) -> Result<Log> {
    let (head, text) = Text::open(input)?;
    let columns = Columns::find(&head)?;
    let header = columns.as_ref().and_then(Columns::declaration);
    // Under a header of just two names may be their columns, or a server's log.
    let logged = match columns {
        Some(columns) if header.is_none() => table::read(text, columns)?,
        _ if head.lines().any(|line| server_log::is_timed(line).is_some()) => {
            server_log::read(text, header)?
        }
        _ if let Some(sheet) = Sheet::find(&head) => server_log::read(sheet.lines(text), header)?,
        Some(columns) => table::read(text, columns)?,
        // A server's first request may come after any number of other lines.
        None => server_log::read(text, None)?,
    };
    logged.into_log()
}
