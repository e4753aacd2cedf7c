//! Giving text to an agent that takes input, in order, without ever blocking the supervisor.

use std::io::{self, Write};
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use grid_core::Code;
use grid_mailbox::{Answer, Ticket};

use super::Supervisor;
use super::terminal::Terminal;

type Deliver = Box<dyn FnMut(&str) -> io::Result<()> + Send>;

pub(super) struct Feed {
    queue: Sender<(Ticket, String)>,
    /// Disconnected once all that was queued is answered.
    running: Receiver<()>,
}

impl Feed {
    /// Gives `first` before anything else. There is no feed where the agent takes no input.
    pub(super) fn start(
        supervisor: &Supervisor,
        pipe: Option<ChildStdin>,
        terminal: Option<Arc<Terminal>>,
        first: Option<String>,
    ) -> Option<Self> {
        let mut deliver: Deliver = match (pipe, terminal) {
            (Some(mut pipe), _) => {
                Box::new(move |line| pipe.write_all(format!("{line}\n").as_bytes()))
            }
            (_, Some(terminal)) => Box::new(move |line| terminal.enter(line)),
            _ => return None,
        };
        let mut deliver = move |text: &str| deliver(text.strip_suffix('\n').unwrap_or(text));
        let (queue, queued) = mpsc::channel::<(Ticket, String)>();
        let (mailbox, log) = (supervisor.mailbox.clone(), supervisor.log.clone());
        let (alive, running) = mpsc::channel();
        std::thread::spawn(move || {
            // A program that has closed its input, or has ended, wanted no prompt.
            if let Some(error) = first
                .and_then(|prompt| deliver(&prompt).err())
                .filter(|error| error.kind() == io::ErrorKind::Other)
            {
                super::pump::lock(&log)
                    .write(format!("\n[grid: the prompt was not delivered: {error}]\n").as_bytes());
            }
            for (ticket, text) in queued {
                let _ = mailbox.answer(&ticket, &answer(deliver(&text)));
            }
            drop(alive);
        });
        Some(Self { queue, running })
    }

    pub(super) fn push(&self, ticket: Ticket, text: String) {
        let _ = self.queue.send((ticket, text));
    }

    /// Text that made the agent exit was delivered, and its sender is still to be told so.
    pub(super) fn finish(self) {
        drop(self.queue);
        let _ = self.running.recv_timeout(super::pump::DRAIN);
    }
}

pub(super) fn answer(delivered: io::Result<()>) -> Answer {
    delivered.map_or_else(
        |error| {
            Answer::refused(Code::NotDelivered.name(), format!("it was not delivered: {error}"))
        },
        |()| Answer::Done,
    )
}
