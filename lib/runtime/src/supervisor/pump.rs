//! Carrying the agent's output to the log, to the journal and to those who read its events.

use std::io::{ErrorKind, Read};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use grid_agents::{AgentCommand, AgentEvent, OutputReader, Protocol, RunReport};
use grid_mailbox::Journal;
use grid_model::settings::AgentKind;
use grid_sys::Env;

use super::pane::Pane;
use super::terminal::Terminal;
use super::weave::{Stream, Weave};
use super::{Event, Supervisor};
use crate::log::Lines;
use crate::plan::{Mode, Plan};
use crate::redact::Redactor;

/// Once the agent's processes are gone, only a stranger who was handed a pipe keeps it open.
pub(super) const DRAIN: Duration = Duration::from_secs(5);

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What follows an agent's events.
pub(super) struct Ear {
    pub(super) reader: Box<dyn OutputReader>,
    pub(super) protocol: Option<Box<dyn Protocol>>,
}

/// Takes the lines of stdout.
struct Listener {
    ear: Arc<Mutex<Ear>>,
    /// Absent where only the log keeps the output.
    journal: Option<(Arc<Mutex<Journal>>, Plan)>,
    events: Sender<Event>,
    /// Absent where lines are not events.
    is_told: Option<Arc<AtomicBool>>,
    shown: String,
}

impl Listener {
    fn line(&mut self, line: &str) {
        self.shown.extend(
            self.journal.as_ref().and_then(|(_, plan)| plan.show(line)).map(|shown| shown + "\n"),
        );
        let mut ear = lock(&self.ear);
        let Ear { reader, protocol } = &mut *ear;
        reader.line(line);
        let heard =
            protocol.as_mut().map(|protocol| protocol.line(line, &**reader)).unwrap_or_default();
        let told: Vec<_> = heard
            .into_iter()
            .map(|heard| Event::Told(heard.into(), reader.report().failure))
            .collect();
        drop(ear);
        // A turn's output comes before its result.
        if !told.is_empty() {
            self.flush();
        }
        told.into_iter().for_each(|event| drop(self.events.send(event)));
    }

    fn flush(&mut self) {
        if let Some((journal, _)) = self.journal.as_ref().filter(|_| !self.shown.is_empty()) {
            lock(journal).output(&std::mem::take(&mut self.shown));
        }
        if self.is_told.as_ref().is_some_and(|is_told| !is_told.swap(true, Ordering::SeqCst)) {
            let _ = self.events.send(Event::Heard);
        }
    }
}

pub(super) struct Pumps {
    /// An agent's own screen has no events to read.
    ear: Option<Arc<Mutex<Ear>>>,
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
        ear: Ear,
    ) -> Self {
        let ((alive, running), is_told) = (mpsc::channel(), Arc::<AtomicBool>::default());
        if let Some(terminal) = terminal {
            pump(supervisor, terminal.output(), None, alive, None);
            return Self { ear: None, running, is_told };
        }
        let plan = &supervisor.attempt.plan;
        let has_events = plan.voice() != AgentKind::Command;
        let weave = has_events.then(Arc::<Mutex<Weave>>::default);
        let woven = |stream| weave.clone().map(|weave| (weave, stream));
        if let Some(stderr) = child.stderr.take() {
            pump(supervisor, stderr, woven(Stream::Err), alive.clone(), None);
        }
        let ear = Arc::new(Mutex::new(ear));
        let listener = Listener {
            ear: ear.clone(),
            journal: (has_events || plan.mode == Mode::LongLived)
                .then(|| (supervisor.desk.shared_journal(), plan.clone())),
            events: supervisor.events.0.clone(),
            is_told: has_events.then(|| is_told.clone()),
            shown: String::new(),
        };
        if let Some(stdout) = child.stdout.take() {
            pump(supervisor, stdout, woven(Stream::Out), alive, Some(listener));
        }
        Self { ear: Some(ear), running, is_told }
    }

    /// Whether the agent has said its last word, and all that its output tells so far.
    pub(super) fn listen(&self, env: &Env) -> (bool, RunReport) {
        self.is_told.store(false, Ordering::SeqCst);
        let Some(mut ear) = self.ear.as_ref().map(|ear| lock(ear)) else {
            return Default::default();
        };
        ear.reader.read_transcript_usage(env);
        (ear.reader.is_finished(), ear.reader.report())
    }

    /// What a live agent's protocol makes of something that grid has to say.
    pub(super) fn say(&self, said: AgentCommand) -> Vec<AgentEvent> {
        self.ear
            .as_ref()
            .and_then(|ear| Some(lock(ear).protocol.as_mut()?.send(said)))
            .unwrap_or_default()
    }

    pub(super) fn finish(&self, env: &Env) -> RunReport {
        let _ = self.running.recv_timeout(DRAIN);
        self.listen(env).1
    }
}

fn pump(
    supervisor: &Supervisor,
    mut from: impl Read + Send + 'static,
    weave: Option<(Arc<Mutex<Weave>>, Stream)>,
    alive: Sender<()>,
    mut listener: Option<Listener>,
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
            if let Some(listener) = &mut listener {
                lines.feed(&bytes, |line| listener.line(line));
                listener.flush();
            }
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
        if let Some(mut listener) = listener {
            lines.finish(|line| listener.line(line));
            listener.flush();
        }
        drop(alive);
    });
}
