//! A program on a real pseudo-terminal, and the screen that a terminal would show.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use nix::sys::termios::{LocalFlags, tcgetattr};
// nix cannot resize a terminal without `unsafe`.
use rustix::termios::{Winsize, tcsetwinsize};

use super::{Station, eventually};

struct Shown {
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

pub(crate) struct Pty {
    child: Child,
    master: File,
    shown: Arc<(Mutex<Shown>, Condvar)>,
}

impl Station {
    /// Runs a command on a terminal of 80 by 24, on which `typed` is waiting already.
    pub(crate) fn pty(&self, command: &str, typed: &str) -> Pty {
        let pair = nix::pty::openpty(None, None).unwrap();
        let [mut master, slave] = [pair.master, pair.slave].map(File::from);
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        master.write_all(typed.as_bytes()).unwrap();
        let mut shell = self.command(&format!("exec setsid -c {command}"));
        shell
            .env("TERM", "xterm-256color")
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);
        let shown = Arc::new((
            Mutex::new(Shown { parser: vt100::Parser::default(), bytes: Vec::new() }),
            Condvar::new(),
        ));
        let (mut reader, shared) = (master.try_clone().unwrap(), shown.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 14];
            while let Ok(read @ 1..) = reader.read(&mut buffer) {
                let mut shown = shared.0.lock().unwrap();
                shown.parser.process(&buffer[..read]);
                shown.bytes.extend(&buffer[..read]);
                shared.1.notify_all();
            }
        });
        Pty { child: shell.spawn().unwrap(), master, shown }
    }
}

impl Pty {
    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn press(&self, keys: &str) -> &Self {
        (&self.master).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(crate) fn screen(&self) -> vt100::Screen {
        self.shown.0.lock().unwrap().parser.screen().clone()
    }

    /// All that the program has written.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.shown.0.lock().unwrap().bytes.clone()
    }

    #[track_caller]
    pub(crate) fn until(&self, what: &str, holds: impl Fn(&vt100::Screen) -> bool) -> &Self {
        let waited = self.shown.1.wait_timeout_while(
            self.shown.0.lock().unwrap(),
            Duration::from_secs(60),
            |shown| !holds(shown.parser.screen()),
        );
        let is_late = waited.unwrap().1.timed_out();
        assert!(!is_late, "gave up waiting for {what} in\n{}", self.screen().contents());
        self
    }

    #[track_caller]
    pub(crate) fn sees(&self, words: &str) -> &Self {
        self.until(words, |screen| screen.contents().contains(words))
    }

    #[track_caller]
    pub(crate) fn loses(&self, words: &str) -> &Self {
        self.until(&format!("the end of {words}"), |screen| !screen.contents().contains(words))
    }

    /// Presses Esc, which with a key right after it would be Alt, and waits for these words.
    #[track_caller]
    pub(crate) fn escape_to(&self, words: &str) -> &Self {
        self.press("\x1b").sees(words)
    }

    pub(crate) fn resize(&self, rows: u16, columns: u16) {
        self.shown
            .0
            .lock()
            .unwrap()
            .parser
            .screen_mut()
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        tcsetwinsize(
            &self.master,
            Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
    }

    /// Waits for the end, and expects the terminal to be as it was.
    #[track_caller]
    pub(crate) fn restored(&mut self) -> ExitStatus {
        eventually("the program to end", || self.child.try_wait().unwrap().is_some());
        self.until("the usual screen", |screen| {
            !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
        });
        assert!(
            tcgetattr(&self.master)
                .unwrap()
                .local_flags
                .contains(LocalFlags::ICANON | LocalFlags::ECHO)
        );
        self.child.wait().unwrap()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
