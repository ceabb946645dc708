//! Lays out tables and paragraphs for people. Every line is indented.

use crate::sys::text::printable;

const LINE_WIDTH: usize = 100;

pub type Grid = Vec<Vec<String>>;

pub fn new(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Grid {
    [head.iter().map(|&title| title.to_owned()).collect()].into_iter().chain(rows).collect()
}

/// Formats `value`, or gives `-` if it is unknown.
pub fn known<T>(value: Option<T>, format: fn(T) -> String) -> String {
    value.map_or_else(|| "-".into(), format)
}

/// Aligns the columns in `text_columns` left, and the others right.
pub fn aligned(grid: &Grid, text_columns: &[usize]) -> String {
    let width = |column: usize| {
        let widest = grid.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
        // The formatter panics if it is asked to pad to more than this.
        widest.unwrap_or(0).min(u16::MAX.into())
    };
    let widths: Vec<usize> = (0..grid.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match text_columns
                .contains(&column)
            {
                true => format!("  {cell:<width$}"),
                false => format!("  {cell:>width$}"),
            });
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    grid.iter().map(line).collect()
}

/// `label` and `text`, wrapped. The lines after the first are indented further.
pub fn paragraph(label: &str, text: &str) -> String {
    let options = textwrap::Options::new(LINE_WIDTH)
        .initial_indent("  ")
        .subsequent_indent("    ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&printable(&format!("{label}{text}")), options) + "\n"
}
