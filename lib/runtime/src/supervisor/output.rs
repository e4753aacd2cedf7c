//! Carrying the agent's output to the log, to the journal and to the parser of its events.

use std::io::{ErrorKind, Read};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread;

use grid_agents::{AgentCommand, AgentEvent, RunReport};
use grid_mailbox::Journal;
use grid_model::report::Mode;
use grid_model::settings::AgentKind;
use grid_sys::Env;

use super::event::SupervisorEvent;
use super::interleave::Stream;
use super::pane::Pane;
use super::parser::OutputParser;
use super::stream_log::StreamLog;
use super::sync::{PipeThreads, lock};
use super::terminal::Terminal;
use crate::attempt::plan::{Plan, Resume};
use crate::log::{self, Lines};
use crate::redact::Redactor;

const BUFFER_BYTES: usize = 1 << 16;
/// Only an event is needed whole, so the lines of a command are cut here.
const COMMAND_LINE_BYTES: usize = 1 << 16;

/// Where an agent's output goes.
pub(super) struct Destinations<'a> {
    pub(super) plan: &'a Plan,
    /// The agent's environment, whose secrets are kept out of the output.
    pub(super) env: &'a Env,
    pub(super) log: &'a Arc<Mutex<log::Writer>>,
    pub(super) pane: Option<&'a Pane>,
    pub(super) journal: Arc<Mutex<Journal>>,
    pub(super) events: &'a Sender<SupervisorEvent>,
}

/// What the agent's output says so far.
#[derive(Default)]
pub(super) struct OutputState {
    /// Whether the agent has given its final result.
    pub(super) is_finished: bool,
    pub(super) report: RunReport,
}

/// The threads that read an agent's output.
pub(super) struct AgentOutput {
    /// Absent for an agent's own screen, which has no events.
    parser: Option<Arc<Mutex<OutputParser>>>,
    threads: PipeThreads,
    /// Whether a `NewOutput` event is on its way, so that no second one need be sent.
    is_announced: Arc<AtomicBool>,
}

impl AgentOutput {
    pub(super) fn of_terminal(to: &Destinations, terminal: Arc<Terminal>) -> Self {
        let (threads, alive) = PipeThreads::new();
        Pump::new(to, StreamLog::new(to, Stream::Out, None)).start(terminal.output(), alive);
        Self { parser: None, threads, is_announced: Arc::default() }
    }

    pub(super) fn of_pipes(to: &Destinations, child: &mut Child, resume: Option<&Resume>) -> Self {
        let (threads, alive) = PipeThreads::new();
        let plan = to.plan;
        let has_events = plan.output_format() != AgentKind::Command;
        let interleaver = has_events.then(Arc::default);
        if let Some(stderr) = child.stderr.take() {
            Pump::new(to, StreamLog::new(to, Stream::Err, interleaver.clone()))
                .start(stderr, alive.clone());
        }
        let stdout_log = StreamLog::new(to, Stream::Out, interleaver);
        let parser = Arc::new(Mutex::new(OutputParser::new(to, resume, &stdout_log)));
        let is_announced = Arc::<AtomicBool>::default();
        let handler = LineHandler {
            plan: plan.clone(),
            parser: parser.clone(),
            journal: (has_events || plan.mode == Mode::LongLived).then(|| to.journal.clone()),
            unjournalled: String::new(),
            events: to.events.clone(),
            is_announced: has_events.then(|| is_announced.clone()),
        };
        if let Some(stdout) = child.stdout.take() {
            let mut pump = Pump { handler: Some(handler), ..Pump::new(to, stdout_log) };
            if plan.has_only_protocol() {
                pump.is_logged = false;
                pump.lines = Lines::of_at_most(grid_agents::acp::MAX_LINE_BYTES);
            }
            pump.start(stdout, alive);
        }
        Self { parser: Some(parser), threads, is_announced }
    }

    pub(super) fn state(&self, env: &Env) -> OutputState {
        self.is_announced.store(false, Ordering::SeqCst);
        let Some(parser) = &self.parser else { return OutputState::default() };
        let reader = &mut lock(parser).reader;
        reader.read_transcript_usage(env);
        OutputState { is_finished: reader.is_finished(), report: reader.report() }
    }

    pub(super) fn spends_silently(&self) -> bool {
        self.parser.as_ref().is_some_and(|parser| lock(parser).reader.spends_silently())
    }

    /// What the agent's protocol makes of a command of grid's.
    pub(super) fn encode(&self, command: AgentCommand) -> Vec<AgentEvent> {
        let Some(parser) = &self.parser else { return Vec::new() };
        lock(parser).encode(command)
    }

    /// Waits for the end of the output, and returns all that it says.
    pub(super) fn finish(&self, env: &Env) -> RunReport {
        self.threads.await_end();
        if let Some(parser) = &self.parser {
            lock(parser).reader.read_final_usage(env);
        }
        self.state(env).report
    }
}

/// Takes the lines of stdout.
struct LineHandler {
    plan: Plan,
    parser: Arc<Mutex<OutputParser>>,
    /// Absent where only the log keeps the output.
    journal: Option<Arc<Mutex<Journal>>>,
    /// The readable form of the lines that are not in the journal yet.
    unjournalled: String,
    events: Sender<SupervisorEvent>,
    /// Absent where lines are not events.
    is_announced: Option<Arc<AtomicBool>>,
}

impl LineHandler {
    fn take_line(&mut self, line: &str) {
        let events = lock(&self.parser).parse(line, |kept| {
            if self.journal.is_some() {
                self.plan.show_into(&mut self.unjournalled, kept);
            }
        });
        // A turn's output comes before its result.
        if !events.is_empty() {
            self.flush();
        }
        for event in events {
            let _ = self.events.send(event);
        }
    }

    fn flush(&mut self) {
        if let Some(journal) = &self.journal
            && !self.unjournalled.is_empty()
        {
            lock(journal).output(std::mem::take(&mut self.unjournalled));
        }
        if let Some(is_announced) = &self.is_announced
            && !is_announced.swap(true, Ordering::SeqCst)
        {
            let _ = self.events.send(SupervisorEvent::NewOutput);
        }
    }
}

/// Moves one stream of the agent's, in a thread of its own.
struct Pump {
    redactor: Redactor,
    log: StreamLog,
    is_logged: bool,
    lines: Lines,
    handler: Option<LineHandler>,
}

impl Pump {
    fn new(to: &Destinations, log: StreamLog) -> Self {
        let has_events = log.interleaver.is_some();
        Self {
            redactor: Redactor::new(to.env.secrets()),
            log,
            is_logged: true,
            lines: if has_events {
                Lines::default()
            } else {
                Lines::of_at_most(COMMAND_LINE_BYTES)
            },
            handler: None,
        }
    }

    fn start(mut self, mut from: impl Read + Send + 'static, alive: Sender<()>) {
        thread::spawn(move || {
            let mut buffer = vec![0; BUFFER_BYTES];
            loop {
                match from.read(&mut buffer) {
                    Ok(read @ 1..) => {
                        let redacted = self.redactor.feed(&buffer[..read]);
                        self.pass_on(&redacted);
                    }
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => break,
                }
            }
            self.finish();
            drop(alive);
        });
    }

    fn pass_on(&mut self, bytes: &[u8]) {
        if self.is_logged {
            self.log.write(bytes);
        }
        if let Some(handler) = &mut self.handler {
            self.lines.feed(bytes, |line| handler.take_line(line));
            // A protocol cannot do without any of its lines, so it is told of a cut one at once.
            if !self.is_logged && self.lines.is_cut() {
                self.lines.finish(|line| handler.take_line(line));
            }
            handler.flush();
        }
    }

    /// Passes on all that is held back.
    fn finish(mut self) {
        let rest = self.redactor.finish();
        self.pass_on(&rest);
        self.log.finish();
        if let Some(handler) = &mut self.handler {
            self.lines.finish(|line| handler.take_line(line));
            handler.flush();
        }
    }
}
