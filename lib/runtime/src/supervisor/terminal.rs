//! A terminal of the agent's own, relayed to and from the pane that the supervisor runs in.
//!
//! The relay lets the supervisor keep the output, and tell whether typed text was really read.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use grid_model::text;
use grid_sys::os;
use memchr::memmem;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;
use nix::sys::termios::{self, LocalFlags, SetArg};
use rustix::termios::{tcgetwinsize, tcsetwinsize};

const PAUSE: Duration = Duration::from_millis(25);
/// A terminal that collects lines drops whatever goes past this in one line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
const PASTE_ON: &[u8] = b"\x1b[?2004h";
const PASTE_OFF: &[u8] = b"\x1b[?2004l";
/// The flag `TIOCPKT_FLUSHREAD` of packet mode.
const INPUT_DISCARDED: u8 = 1;

pub(super) struct Terminal {
    master: File,
    /// Opened only for a moment at a time: the output ends when nobody has this side open.
    slave: PathBuf,
    /// Whether the program has thrown away input that was waiting for it.
    has_discarded: AtomicBool,
    /// Whether no process is left to read what is typed.
    is_abandoned: AtomicBool,
    /// Whether the program has asked for pasted text to be marked.
    wants_paste: AtomicBool,
}

impl Terminal {
    /// Makes a terminal for `command`, and starts passing the pane's keys to it.
    pub(super) fn open(command: &mut Command) -> Result<Arc<Self>> {
        let pair = nix::pty::openpty(None, None)?;
        os::report_discarded_input(pair.master.as_fd())?;
        command
            .stdin(pair.slave.try_clone()?)
            .stdout(pair.slave.try_clone()?)
            .stderr(pair.slave.try_clone()?);
        // The copies, unlike the originals, are closed when a program starts.
        let master = File::from(pair.master.try_clone()?);
        let slave = nix::unistd::ttyname(&pair.slave)?;
        // A write that sleeps for room is not woken when the program ends.
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let terminal = Arc::new(Self {
            master,
            slave,
            has_discarded: false.into(),
            is_abandoned: false.into(),
            wants_paste: false.into(),
        });
        terminal.resize();
        let mut pane = termios::tcgetattr(io::stdin())?;
        termios::cfmakeraw(&mut pane);
        termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &pane)?;
        let keys = terminal.clone();
        thread::spawn(move || {
            let mut buffer = [0; 1024];
            while let Ok(read @ 1..) = io::stdin().read(&mut buffer) {
                let _ = keys.write_keys(&buffer[..read]);
            }
        });
        Ok(terminal)
    }

    /// Gives the terminal the pane's size.
    pub(super) fn resize(&self) {
        if let Ok(size) = tcgetwinsize(io::stdin()) {
            let _ = tcsetwinsize(&self.master, size);
        }
    }

    pub(super) fn output(self: Arc<Self>) -> impl Read {
        TerminalOutput { terminal: self }
    }

    /// Types Ctrl-C. It never waits: a program that reads nothing must not hold its supervisor up.
    pub(super) fn interrupt(&self) -> io::Result<()> {
        (&self.master).write_all(b"\x03").map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::other("the terminal's input is full"),
            _ => error,
        })
    }

    /// Says that no process is left to read what is typed.
    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, SeqCst);
    }

    /// Writes keys, waiting for room as long as a process may still read them.
    fn write_keys(&self, mut keys: &[u8]) -> io::Result<()> {
        while !keys.is_empty() {
            match (&self.master).write(keys) {
                Ok(written) => keys = &keys[written..],
                Err(_) if self.is_abandoned.load(SeqCst) => return Err(unread_error()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(PAUSE),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Types text and Enter, and returns when the program has read them.
    pub(super) fn enter(&self, text: &str) -> io::Result<()> {
        let text = text::inert(text);
        let collects_lines =
            termios::tcgetattr(&self.master)?.local_flags.contains(LocalFlags::ICANON);
        if collects_lines && text.lines().any(|line| line.len() > LONGEST_LINE) {
            return Err(io::Error::other(format!(
                "the terminal takes no line of more than {LONGEST_LINE} bytes"
            )));
        }
        if self.wants_paste.load(SeqCst) && !collects_lines {
            // An Enter that came with the paste would be taken for a part of it.
            self.type_and_confirm(&format!("\x1b[200~{text}\x1b[201~"))?;
            return self.type_and_confirm("\r");
        }
        self.type_and_confirm(&(text.replace('\n', "\r") + "\r"))
    }

    /// Writes keys, and returns when the program has read them.
    fn type_and_confirm(&self, keys: &str) -> io::Result<()> {
        self.has_discarded.store(false, SeqCst);
        self.write_keys(keys.as_bytes())?;
        // Keys take a moment to arrive, and so does the news that they were thrown away.
        let mut empty_looks = 0;
        while empty_looks < 3 {
            thread::sleep(PAUSE);
            if self.has_discarded.load(SeqCst) {
                return Err(io::Error::other("the program threw its waiting input away"));
            }
            let is_abandoned = self.is_abandoned.load(SeqCst);
            let slave = open(
                &self.slave,
                OFlag::O_RDONLY | OFlag::O_NOCTTY | OFlag::O_CLOEXEC,
                Mode::empty(),
            )?;
            empty_looks = if rustix::io::ioctl_fionread(slave)? == 0 { empty_looks + 1 } else { 0 };
            if is_abandoned && empty_looks == 0 {
                return Err(unread_error());
            }
        }
        Ok(())
    }
}

fn unread_error() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the program ended without reading it")
}

/// What the program writes. Reading it also shows it in the pane.
struct TerminalOutput {
    terminal: Arc<Terminal>,
}

impl Read for TerminalOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut master = &self.terminal.master;
        loop {
            poll(&mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
            let read = match master.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                read => read?,
            };
            // The terminal is in packet mode: a read gives a zero and then data, or one byte of flags.
            match &buffer[..read] {
                [] => return Ok(0),
                [0, data @ ..] if !data.is_empty() => {
                    self.show(data);
                    buffer.copy_within(1..read, 0);
                    return Ok(read - 1);
                }
                [flags, ..] => {
                    self.terminal.has_discarded.fetch_or(flags & INPUT_DISCARDED != 0, SeqCst);
                }
            }
        }
    }
}

impl TerminalOutput {
    fn show(&self, data: &[u8]) {
        let last_on = memmem::rfind(data, PASTE_ON);
        let last_off = memmem::rfind(data, PASTE_OFF);
        if last_on != last_off {
            self.terminal.wants_paste.store(last_on > last_off, SeqCst);
        }
        let _ = io::stdout().write_all(data).and_then(|()| io::stdout().flush());
    }
}
