//! Giving text to an agent that takes input, in order, without ever blocking the supervisor.

use std::io::{self, Write};
use std::process::ChildStdin;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use grid_mailbox::OperationId;

use super::event::SupervisorEvent;
use super::sync::{PipeThreads, lock};
use super::terminal::Terminal;
use crate::log;

/// Where an agent reads its input.
pub(super) enum AgentInput {
    Pipe(ChildStdin),
    Terminal(Arc<Terminal>),
}

impl AgentInput {
    fn write_line(&mut self, text: &str) -> io::Result<()> {
        let line = text.strip_suffix('\n').unwrap_or(text);
        match self {
            Self::Pipe(pipe) => pipe.write_all(format!("{line}\n").as_bytes()),
            Self::Terminal(terminal) => terminal.enter(line),
        }
    }
}

struct QueuedText {
    operation: Option<OperationId>,
    text: String,
}

pub(super) struct StdinWriter {
    /// Absent once the input is closed, or if the agent never had one.
    queue: Option<Sender<QueuedText>>,
    thread: PipeThreads,
}

impl StdinWriter {
    pub(super) fn start(
        input: Option<AgentInput>,
        events: Sender<SupervisorEvent>,
        log: Arc<Mutex<log::Writer>>,
    ) -> Self {
        let (thread, alive) = PipeThreads::new();
        let Some(mut input) = input else { return Self { queue: None, thread } };
        let (queue, queued) = mpsc::channel();
        std::thread::spawn(move || {
            for QueuedText { operation, text } in queued {
                let written = input.write_line(&text);
                if let Some(id) = operation {
                    let _ = events.send(SupervisorEvent::Delivered(id, written));
                } else if let Err(error) = written
                    // Any other error means that the program has closed its input or has ended, and
                    // so wanted no prompt.
                    && error.kind() == io::ErrorKind::Other
                {
                    let note = format!("\n[grid: the prompt was not delivered: {error}]\n");
                    lock(&log).write(note.as_bytes());
                }
            }
            drop(alive);
        });
        Self { queue: Some(queue), thread }
    }

    /// Queues a text. If it is an operation's, the supervisor is told when it has been taken.
    pub(super) fn push(&self, operation: Option<OperationId>, text: String) {
        if let Some(queue) = &self.queue {
            let _ = queue.send(QueuedText { operation, text });
        }
    }

    /// Closes the agent's input, after what is queued.
    pub(super) fn close(&mut self) {
        self.queue = None;
    }

    /// Waits for the last deliveries. A text that made the agent exit was delivered, and its sender
    /// is still to be told so.
    pub(super) fn finish(&mut self) {
        self.close();
        self.thread.await_end();
    }
}
