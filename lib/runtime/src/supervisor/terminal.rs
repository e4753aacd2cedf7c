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
use rustix::termios::{self, LocalModes, OptionalActions};

const PAUSE: Duration = Duration::from_millis(25);
/// A terminal that collects lines drops whatever goes past this in one line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
const PASTE_ON: &[u8] = b"\x1b[?2004h";
const PASTE_OFF: &[u8] = b"\x1b[?2004l";

pub(super) struct Terminal {
    master: File,
    /// Opened only for a moment at a time: the output ends when nobody has this side open.
    slave: PathBuf,
    has_discarded: AtomicBool,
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
        let (master, slave) =
            (File::from(pair.master.try_clone()?), nix::unistd::ttyname(&pair.slave)?);
        // A write that sleeps for room is not woken when the program ends.
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let terminal = Arc::new(Self {
            master,
            slave,
            has_discarded: false.into(),
            is_abandoned: false.into(),
            wants_paste: false.into(),
        });
        terminal.fit();
        let mut pane = termios::tcgetattr(io::stdin())?;
        pane.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &pane)?;
        let keys = terminal.clone();
        thread::spawn(move || {
            let mut buffer = [0; 1024];
            while let Ok(read @ 1..) = io::stdin().read(&mut buffer) {
                let _ = keys.press(&buffer[..read]);
            }
        });
        Ok(terminal)
    }

    /// Gives the terminal the pane's size.
    pub(super) fn fit(&self) {
        let _ = termios::tcgetwinsize(io::stdin())
            .and_then(|size| termios::tcsetwinsize(&self.master, size));
    }

    pub(super) fn output(self: Arc<Self>) -> impl Read {
        Output(self)
    }

    /// Never waits: a program that reads nothing must not hold its supervisor up.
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

    fn press(&self, mut keys: &[u8]) -> io::Result<()> {
        while !keys.is_empty() {
            match (&self.master).write(keys) {
                Ok(written) => keys = &keys[written..],
                Err(_) if self.is_abandoned.load(SeqCst) => return Err(unread()),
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
            termios::tcgetattr(&self.master)?.local_modes.contains(LocalModes::ICANON);
        if collects_lines && text.lines().any(|line| line.len() > LONGEST_LINE) {
            return Err(io::Error::other(format!(
                "the terminal takes no line of more than {LONGEST_LINE} bytes"
            )));
        }
        if self.wants_paste.load(SeqCst) && !collects_lines {
            // An Enter that came with the paste would be taken for a part of it.
            self.type_in(&format!("\x1b[200~{text}\x1b[201~"))?;
            return self.type_in("\r");
        }
        self.type_in(&(text.replace('\n', "\r") + "\r"))
    }

    fn type_in(&self, keys: &str) -> io::Result<()> {
        self.has_discarded.store(false, SeqCst);
        self.press(keys.as_bytes())?;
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
                return Err(unread());
            }
        }
        Ok(())
    }
}

fn unread() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the program ended without reading it")
}

/// What the program writes. Reading it also shows it in the pane.
struct Output(Arc<Terminal>);

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            poll(&mut [PollFd::new(self.0.master.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
            let read = match (&self.0.master).read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                read => read?,
            };
            match &buffer[..read] {
                [] => return Ok(0),
                [0, data @ ..] if !data.is_empty() => {
                    let (on, off) = (memmem::rfind(data, PASTE_ON), memmem::rfind(data, PASTE_OFF));
                    if on != off {
                        self.0.wants_paste.store(on > off, SeqCst);
                    }
                    let _ = io::stdout().write_all(data).and_then(|()| io::stdout().flush());
                    buffer.copy_within(1..read, 0);
                    return Ok(read - 1);
                }
                [flags, ..] => drop(self.0.has_discarded.fetch_or(flags & 1 != 0, SeqCst)),
            }
        }
    }
}
