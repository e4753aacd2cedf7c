//! Giving text to an agent that takes input, in order, without ever blocking the supervisor.

use std::io::{self, Write};
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use grid_mailbox::{Answer, OperationId, Outcome};
use grid_model::Code;

use super::terminal::Terminal;
use super::{Event, Supervisor};

type Deliver = Box<dyn FnMut(&str) -> io::Result<()> + Send>;

pub(super) struct Feed {
    /// Absent once the input is closed, or where there never was one.
    queue: Option<Sender<(Option<OperationId>, String)>>,
    /// Disconnected once all that was queued is told of.
    running: Receiver<()>,
}

impl Feed {
    pub(super) fn start(
        supervisor: &Supervisor,
        pipe: Option<ChildStdin>,
        terminal: Option<Arc<Terminal>>,
    ) -> Self {
        let (alive, running) = mpsc::channel();
        let mut deliver: Deliver = match (pipe, terminal) {
            (Some(mut pipe), _) => {
                Box::new(move |line| pipe.write_all(format!("{line}\n").as_bytes()))
            }
            (_, Some(terminal)) => Box::new(move |line| terminal.enter(line)),
            _ => return Self { queue: None, running },
        };
        let (queue, queued) = mpsc::channel::<(Option<OperationId>, String)>();
        let (events, log) = (supervisor.events.0.clone(), supervisor.log.clone());
        std::thread::spawn(move || {
            for (id, text) in queued {
                match (id, deliver(text.strip_suffix('\n').unwrap_or(&text))) {
                    (Some(id), delivered) => {
                        drop(events.send(Event::Delivered(id, answer(delivered))))
                    }
                    // A program that has closed its input, or has ended, wanted no prompt.
                    (None, Err(error)) if error.kind() == io::ErrorKind::Other => {
                        super::pump::lock(&log).write(
                            format!("\n[grid: the prompt was not delivered: {error}]\n").as_bytes(),
                        );
                    }
                    _ => {}
                }
            }
            drop(alive);
        });
        Self { queue: Some(queue), running }
    }

    /// The supervisor is told when the text of an operation has been taken.
    pub(super) fn push(&self, id: Option<OperationId>, text: String) {
        self.queue.as_ref().map(|queue| queue.send((id, text)));
    }

    /// What is queued is given first.
    pub(super) fn close(&mut self) {
        self.queue = None;
    }

    /// Text that made the agent exit was delivered, and its sender is still to be told so.
    pub(super) fn finish(&mut self) {
        self.close();
        let _ = self.running.recv_timeout(super::pump::DRAIN);
    }
}

pub(super) fn answer(delivered: io::Result<()>) -> Answer {
    let failed = |error| {
        Answer::trouble(
            Outcome::Failed,
            Code::NotDelivered,
            format!("it was not delivered: {error}"),
        )
    };
    delivered.map_or_else(failed, |()| Answer::done())
}
