//! The full-screen view. A thread of its own has the terminal, because a write to one may block.

mod columns;
mod frame;

use std::{
    io::{self, Stdout},
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use ratatui::{
    Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor,
        event::{self, Event, KeyCode, KeyModifiers},
        execute, terminal,
    },
};

use self::frame::draw;
use crate::{
    analysis::{By, directory::Directory, top::Board},
    record::Record,
    sys::{
        diagnostics,
        threads::{self, lock},
    },
};

const REDRAW: Duration = Duration::from_millis(500);
/// How soon the terminal's thread notices that the trace has ended.
const POLL: Duration = Duration::from_millis(50);
/// How long a stalled terminal may delay the end of ugc.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Top {
    shared: Arc<Shared>,
    /// Gives the outcome of the terminal's thread, once that has started.
    outcome: Option<Receiver<io::Result<()>>>,
}

struct Shared {
    board: Mutex<Board>,
    /// False when a command has the keyboard.
    takes_keys: bool,
    is_over: AtomicBool,
}

impl Top {
    pub fn new(takes_keys: bool, by: By) -> Self {
        let board = Board::new(by).into();
        Self {
            shared: Arc::new(Shared { board, takes_keys, is_over: false.into() }),
            outcome: None,
        }
    }

    pub fn was_quit(&self) -> bool {
        self.shared.is_over.load(Relaxed)
    }

    pub fn record(&mut self, record: &Record, directory: &Directory) {
        lock(&self.shared.board).record(record, directory);
    }

    /// Sets the time that the view shows. The first call takes the terminal.
    pub fn refresh(&mut self, now: u64) -> Result<()> {
        let mut board = lock(&self.shared.board);
        board.advance_to(now);
        for bound in mem::take(&mut board.reached) {
            diagnostics::warn_once(bound.to_string());
        }
        drop(board);
        if let Some(outcome) = &self.outcome {
            return Ok(outcome.try_recv().unwrap_or(Ok(()))?);
        }
        let (shared, (sender, outcome)) = (self.shared.clone(), mpsc::channel());
        threads::spawn("ugc-top", move || sender.send(shared.show()))?;
        self.outcome = Some(outcome);
        Ok(())
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
        let ended = self.outcome.as_ref().map(|outcome| outcome.recv_timeout(EXIT_TIMEOUT));
        if let Some(Err(RecvTimeoutError::Timeout)) = ended {
            let _ = terminal::disable_raw_mode();
            diagnostics::release();
        }
    }
}

impl Shared {
    fn show(&self) -> io::Result<()> {
        let mut screen = Screen::enter(self.takes_keys)?;
        let mut next_frame = Instant::now();
        while !self.is_over.load(Relaxed) {
            if Instant::now() >= next_frame {
                // The frame is written after the closure has returned, so without the lock.
                screen.terminal.draw(|frame| draw(&lock(&self.board), frame, self.takes_keys))?;
                next_frame = Instant::now() + REDRAW;
            }
            if !self.takes_keys {
                thread::sleep(POLL);
            } else if event::poll(POLL)? {
                let quits = match event::read()? {
                    Event::Key(key) if key.modifiers == KeyModifiers::CONTROL => {
                        key.code == KeyCode::Char('c')
                    }
                    Event::Key(key) => matches!(key.code, KeyCode::Char('q') | KeyCode::Esc),
                    _ => {
                        next_frame = Instant::now();
                        false
                    }
                };
                self.is_over.fetch_or(quits, Relaxed);
            }
        }
        Ok(())
    }
}

/// Owns the terminal, and restores it when dropped, even by a panic.
struct Screen {
    terminal: Terminal<CrosstermBackend<Stdout>>,
}

impl Screen {
    fn enter(takes_keys: bool) -> io::Result<Self> {
        let screen = Self { terminal: Terminal::new(CrosstermBackend::new(io::stdout()))? };
        diagnostics::hold();
        // What was logged earlier belongs on the screen that the user will return to.
        diagnostics::flush(POLL);
        if takes_keys {
            terminal::enable_raw_mode()?;
        }
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All)
        )?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // If these fail, the terminal is gone.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
        diagnostics::release();
    }
}
