//! Prints results as Markdown.

pub fn heading(title: &str, rounds: usize) {
    heading_with(title, rounds, "the middle half");
}

pub fn heading_with(title: &str, rounds: usize, brackets: &str) {
    println!("\n## {title}\n\nMedians of {rounds} rounds; {brackets} is in brackets.");
}

pub fn heading_of_one_run(title: &str) {
    println!("\n## {title}");
}

pub fn table(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

/// A table of what is measured, its value, and the most that it should be.
pub fn goals(goals: &[(&str, f64, f64)]) {
    table(&["Goal", "Measured", "At most", "Met"]);
    for &(name, measured, limit) in goals {
        row(name, &[format!("{measured:.2}"), limit.to_string(), yes_or_no(measured <= limit)]);
    }
}

pub fn yes_or_no(is_met: bool) -> String {
    if is_met { "yes" } else { "**no**" }.to_owned()
}
