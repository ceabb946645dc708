//! Restores the lines of a server's log that a spreadsheet has saved as CSV.

use std::{collections::BTreeSet, io};

use csv::StringRecord;

use super::{
    cells::Numbers,
    line::{MIN_DECIMALS, decimals},
    server_log,
    table::{DELIMITERS, Rows, first_rows},
    text::Text,
};

/// How many rows are tried.
const MAX_ROWS: usize = 200;

pub struct Sheet {
    delimiter: u8,
    /// If each field became a cell, the columns with fractions, which have lost their last zeros.
    /// Otherwise the lines were cut only where they had the delimiter.
    decimal_columns: Option<BTreeSet<usize>>,
}

impl Sheet {
    /// The way of saving that restores the most of `head`, if any does.
    pub fn find(head: &str) -> Option<Self> {
        let mut best = (None, 0);
        for delimiter in DELIMITERS {
            let rows =
                Vec::from_iter(first_rows(head, delimiter).map(|(_, row)| row).take(MAX_ROWS));
            let is_decimal = |cell| decimals(&with_decimal_point(cell, delimiter)).is_some();
            let cells = rows.iter().flat_map(|row| row.iter().enumerate());
            let columns = cells.filter_map(|(column, cell)| is_decimal(cell).then_some(column));
            for decimal_columns in [None, Some(columns.collect())] {
                let sheet = Self { delimiter, decimal_columns };
                let found = rows.iter().filter_map(|row| server_log::is_timed(&sheet.line(row)));
                let score = found.map(|is_timed| 1 + usize::from(is_timed)).sum();
                if score > best.1 {
                    best = (Some(sheet), score);
                }
            }
        }
        best.0
    }

    pub fn lines(self, text: Text) -> impl Iterator<Item = io::Result<(usize, String)>> {
        Rows::new(text, self.delimiter)
            .map(move |row| row.map(|(line, row)| (line, self.line(&row))))
    }

    fn line(&self, row: &StringRecord) -> String {
        let cells = row.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let Some(decimal_columns) = &self.decimal_columns else {
            let delimiter = char::from(self.delimiter).to_string();
            return Vec::from_iter(cells.map(|(_, cell)| cell)).join(&delimiter);
        };
        let field = |(column, cell): (usize, &str)| {
            let cell = with_decimal_point(cell, self.delimiter);
            match cell.parse::<f64>() {
                Ok(number) if decimal_columns.contains(&column) => {
                    format!("{number:.*}", decimals(&cell).unwrap_or(0).max(MIN_DECIMALS))
                }
                _ if cell.contains(' ') && !cell.starts_with('[') => {
                    format!("\"{}\"", cell.replace(['"', '\\'], ""))
                }
                _ => cell,
            }
        };
        Vec::from_iter(cells.map(field)).join(" ")
    }
}

fn with_decimal_point(cell: &str, delimiter: u8) -> String {
    let is_number = cell.contains(',') && cell.bytes().all(|byte| b"0123456789,.".contains(&byte));
    let number = is_number.then(|| Numbers::new(delimiter).with_decimal_point(cell));
    number.and_then(Result::ok).map_or(cell.into(), String::from)
}
