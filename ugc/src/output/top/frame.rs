//! One frame of the full-screen view: two lines of title, the table, and the latest warning.

use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::Stylize,
    text::{Line, Text},
};

use super::columns;
use crate::{
    analysis::{
        top::{Board, SECOND, WINDOW},
        units,
    },
    sys::{
        diagnostics,
        text::{printable, word},
    },
};

pub fn draw(board: &Board, frame: &mut Frame, takes_keys: bool) {
    let [head, body, foot] =
        Layout::vertical([Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)])
            .areas(frame.area());
    let lines =
        vec![Line::from(title(board, takes_keys)), Line::from(current_pauses(board)).bold()];
    frame.render_widget(Text::from(lines), head);
    let notice = diagnostics::latest_held().unwrap_or_default();
    frame.render_widget(Line::from(printable(notice.trim_end()).into_owned()), foot);
    let entries = board.ranked(body.height.into());
    frame.render_widget(columns::table(&entries, board.by, body.width, board.now), body);
}

fn title(board: &Board, takes_keys: bool) -> String {
    let quit = if takes_keys { "q quits" } else { "Ctrl-C goes to the command" };
    let untraced = match board.untraced {
        0 => String::new(),
        processes => format!(" and {processes} left out"),
    };
    format!(
        "ugc: {} traced{untraced}, {} s, {} events lost. Shares and GC/s cover {WINDOW} s. {quit}",
        board.traced(),
        board.now / SECOND,
        board.lost
    )
}

fn current_pauses(board: &Board) -> String {
    let describe =
        |(pid, comm, length)| format!("{pid} ({}) for {}", word(comm), units::time(length));
    let paused = Vec::from_iter(board.current_pauses().map(describe));
    if paused.is_empty() { String::new() } else { format!("In a pause now: {}", paused.join(", ")) }
}
