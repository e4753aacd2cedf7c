//! Taking over the terminal, and giving it back whatever happens.

use std::io::{self, Stdout, stdout};

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::terminal::{
    self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen,
};
use ratatui::crossterm::{cursor, execute};

/// Nothing here flushes the input or asks the terminal a question, so keys that were typed ahead stay.
pub(crate) struct Screen(
    pub(crate) std::mem::ManuallyDrop<Terminal<CrosstermBackend<io::BufWriter<Stdout>>>>,
);

fn restore() {
    let _ = execute!(stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

impl Screen {
    pub(crate) fn enter() -> io::Result<Self> {
        static HOOKED: std::sync::Once = std::sync::Once::new();
        HOOKED.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
                // The other threads would go on drawing on a terminal that is no longer theirs.
                std::process::abort();
            }));
        });
        // Its own drop would print, and so panic, on a terminal that has gone.
        let screen = Self(std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(
            io::BufWriter::with_capacity(1 << 16, stdout()),
        ))?));
        terminal::enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}
