//! Taking over the terminal, and giving it back whatever happens.

use std::io::{self, BufWriter, Stdout, stdout};
use std::mem::ManuallyDrop;
use std::sync::Once;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::terminal::{
    self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen,
};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

/// The terminal in raw mode, until this is dropped.
///
/// Nothing here flushes the input or asks the terminal a question, so keys that were typed ahead stay.
pub(crate) struct Screen {
    /// Dropping ratatui's terminal would print, and so panic, once the real one has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

impl Screen {
    pub(crate) fn enter() -> io::Result<Self> {
        static PANIC_HOOK: Once = Once::new();
        PANIC_HOOK.call_once(restore_on_panic);
        let output = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, stdout());
        let terminal = Terminal::new(CrosstermBackend::new(output))?;
        // The screen is made first, so that its drop undoes these steps if one of them fails.
        let screen = Self { terminal: ManuallyDrop::new(terminal) };
        terminal::enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)?;
        Ok(screen)
    }

    pub(crate) fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(render)?;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    let _ = execute!(stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
        // The other threads would go on drawing on a terminal that is no longer theirs.
        std::process::abort();
    }));
}
