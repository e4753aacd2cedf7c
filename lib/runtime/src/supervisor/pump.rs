//! Carrying the agent's output to the log and to its reader.

use std::io::{ErrorKind, Read};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use grid_agents::{Reader, Report};
use grid_core::Env;
use grid_core::record::Usage;
use grid_core::settings::AgentKind;

use super::pane::Pane;
use super::terminal::Terminal;
use super::weave::{Stream, Weave};
use super::{Event, Supervisor};
use crate::log::Lines;
use crate::redact::Redactor;

/// Once the agent's processes are gone, only a stranger who was handed a pipe keeps it open.
pub(super) const DRAIN: Duration = Duration::from_secs(5);

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Pumps {
    /// An agent's own screen has no events to read.
    reader: Option<Arc<Mutex<Box<dyn Reader>>>>,
    /// Disconnected once every pump has ended.
    running: Receiver<()>,
    /// Whether the supervisor has been told of lines that it has not yet listened to.
    is_told: Arc<AtomicBool>,
}

impl Pumps {
    pub(super) fn start(
        supervisor: &Supervisor,
        child: &mut Child,
        terminal: Option<Arc<Terminal>>,
        reader: Box<dyn Reader>,
    ) -> Self {
        let ((alive, running), is_told) = (mpsc::channel(), Arc::<AtomicBool>::default());
        if let Some(terminal) = terminal {
            pump(supervisor, terminal.output(), None, alive, None::<fn(&str)>);
            return Self { reader: None, running, is_told };
        }
        let has_events = supervisor.attempt.plan.agent != AgentKind::Command;
        let weave = has_events.then(Arc::<Mutex<Weave>>::default);
        let woven = |stream| weave.clone().map(|weave| (weave, stream));
        if let Some(stderr) = child.stderr.take() {
            pump(supervisor, stderr, woven(Stream::Err), alive.clone(), None::<fn(&str)>);
        }
        let reader = Arc::new(Mutex::new(reader));
        let (shared, events, told) = (reader.clone(), supervisor.events.0.clone(), is_told.clone());
        let read = move |line: &str| {
            lock(&shared).line(line);
            if has_events && !told.swap(true, Ordering::SeqCst) {
                let _ = events.send(Event::Heard);
            }
        };
        if let Some(stdout) = child.stdout.take() {
            pump(supervisor, stdout, woven(Stream::Out), alive, Some(read));
        }
        Self { reader: Some(reader), running, is_told }
    }

    /// Whether the agent has said its last word, and what it has used.
    pub(super) fn listen(&self, env: &Env) -> (bool, Option<Usage>) {
        self.is_told.store(false, Ordering::SeqCst);
        let Some(mut reader) = self.reader.as_ref().map(|reader| lock(reader)) else {
            return (false, None);
        };
        reader.consult(env);
        (reader.is_finished(), reader.report().usage)
    }

    pub(super) fn finish(self, env: &Env) -> Report {
        let _ = self.running.recv_timeout(DRAIN);
        self.listen(env);
        self.reader.map(|reader| lock(&reader).report()).unwrap_or_default()
    }
}

fn pump(
    supervisor: &Supervisor,
    mut from: impl Read + Send + 'static,
    weave: Option<(Arc<Mutex<Weave>>, Stream)>,
    alive: Sender<()>,
    mut each_line: Option<impl FnMut(&str) + Send + 'static>,
) {
    let (log, mut redactor) = (supervisor.log.clone(), Redactor::new(supervisor.env.secrets()));
    let pane = supervisor.pane.clone();
    // Only an event is needed whole.
    let mut lines = if weave.is_some() { Lines::default() } else { Lines::of_at_most(1 << 16) };
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        let write = |bytes: &[u8]| lock(&log).write(bytes);
        let mut pass_on = |bytes: Vec<u8>| {
            match &weave {
                Some((weave, stream)) => lock(weave).feed(*stream, &bytes, write),
                None => write(&bytes),
            }
            pane.iter().for_each(Pane::refresh);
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
        weave.iter().for_each(|(weave, _)| lock(weave).finish(write));
        each_line.into_iter().for_each(|each| lines.finish(each));
        drop(alive);
    });
}
