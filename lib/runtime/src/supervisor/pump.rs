//! Carrying the agent's output to the log, to its reader and, under tmux, to the pane.

use std::io::{self, ErrorKind, Read, Write};
use std::process::Child;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use grid_agents::{Reader, Report};
use grid_core::settings::ProviderKind;

use super::terminal::Terminal;
use super::{Event, Supervisor};
use crate::log::Lines;
use crate::redact::Redactor;

/// Once the agent's processes are gone, only a stranger who was handed a pipe keeps it open.
const DRAIN: Duration = Duration::from_secs(2);

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Pumps {
    /// An agent's own screen has no events to read.
    reader: Option<Arc<Mutex<Box<dyn Reader>>>>,
    /// Disconnected once every pump has ended.
    running: Receiver<()>,
}

impl Pumps {
    pub(super) fn start(
        supervisor: &Supervisor,
        child: &mut Child,
        terminal: Option<Arc<Terminal>>,
        reader: Box<dyn Reader>,
    ) -> Self {
        let (alive, running) = mpsc::channel();
        if let Some(terminal) = terminal {
            pump(supervisor, terminal.output(), alive, None::<fn(&str)>);
            return Self { reader: None, running };
        }
        let plan = &supervisor.attempt.plan;
        let pane = (plan.provider == ProviderKind::Tmux).then(|| plan.clone());
        let show = move |line: &str| {
            if let Some(shown) = pane.as_ref().and_then(|plan| plan.show(line)) {
                let _ = writeln!(io::stdout(), "{shown}");
            }
        };
        if let Some(stderr) = child.stderr.take() {
            pump(
                supervisor,
                stderr,
                alive.clone(),
                (plan.provider == ProviderKind::Tmux).then(|| show.clone()),
            );
        }
        let reader = Arc::new(Mutex::new(reader));
        let (shared, events, mut was_finished) =
            (reader.clone(), supervisor.events.0.clone(), false);
        let read = move |line: &str| {
            let mut reader = lock(&shared);
            reader.line(line);
            if reader.is_finished() != was_finished {
                was_finished = !was_finished;
                let _ = events.send(Event::Finished(was_finished));
            }
            drop(reader);
            show(line);
        };
        if let Some(stdout) = child.stdout.take() {
            pump(supervisor, stdout, alive, Some(read));
        }
        Self { reader: Some(reader), running }
    }

    pub(super) fn finish(self) -> Report {
        let _ = self.running.recv_timeout(DRAIN);
        self.reader.map(|reader| lock(&reader).report()).unwrap_or_default()
    }
}

fn pump(
    supervisor: &Supervisor,
    mut from: impl Read + Send + 'static,
    alive: Sender<()>,
    mut each_line: Option<impl FnMut(&str) + Send + 'static>,
) {
    let (log, mut redactor) = (supervisor.log.clone(), Redactor::new(supervisor.env.secrets()));
    thread::spawn(move || {
        let (mut buffer, mut lines) = (vec![0; 1 << 16], Lines::default());
        let mut pass_on = |bytes: Vec<u8>| {
            lock(&log).write(&bytes);
            each_line.iter_mut().for_each(|each| lines.feed(&bytes, each));
        };
        loop {
            match from.read(&mut buffer) {
                Ok(read @ 1..) => pass_on(redactor.feed(&buffer[..read])),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => break,
            }
        }
        pass_on(redactor.finish());
        each_line.into_iter().for_each(|each| lines.finish(each));
        drop(alive);
    });
}
