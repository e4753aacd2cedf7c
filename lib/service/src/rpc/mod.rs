//! JSON-RPC 2.0, one object to a line. Request ids go no further than this module.

mod frame;
mod outlet;

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use grid_model::{Code, Problem, text};
use serde::Serialize;

use self::frame::{Caller, Fault};
use self::outlet::{Outlet, Sink};
use crate::{Request, Service, lock};

const MAX_REQUEST_BYTES: usize = 4 << 20;
/// So many requests read transcripts at once, and so many more wait before stdin does.
const READERS: usize = 4;
const WAITING: usize = 16;
/// So many requests can wait for agents.
const MOST_ERRANDS: usize = 128;

enum Input {
    Line(Vec<u8>),
    TooLong,
    End(io::Result<()>),
}

/// Where a request is carried out.
enum Lane {
    AtOnce,
    Reading,
    /// It waits for an agent, on a thread of its own. Those of one connection keep their order.
    Errand(Option<String>),
}

impl Lane {
    fn of(request: &Request) -> Self {
        use Request::*;
        match request {
            // It decides what the replies to later requests hold.
            Capabilities { .. } => Self::AtOnce,
            SendInput { connection, .. }
            | Steer { connection, .. }
            | Interrupt { connection }
            | Respond { connection, .. } => Self::Errand(Some(connection.clone())),
            Start(_) | Resume(_) | Join(_) | Close { .. } | Approvals { .. } | Resolve { .. } => {
                Self::Errand(None)
            }
            _ => Self::Reading,
        }
    }
}

struct Errand {
    connection: Option<String>,
    done: OnceLock<()>,
}

struct Server<'a, 'b> {
    service: &'a Service<'b>,
    outlet: Outlet<'a>,
    /// Wakes the loop that takes requests.
    inputs: SyncSender<Input>,
    is_over: AtomicBool,
}

/// Serves until `input` ends or `write` fails. Then it stops the runtimes that it started, and
/// answers what has been asked.
pub fn serve(service: &Service, input: impl Read + Send + 'static, write: Sink) -> Result<()> {
    let (inputs, lines) = mpsc::sync_channel(1);
    let server = Server {
        service,
        outlet: Outlet::new(write),
        inputs: inputs.clone(),
        is_over: false.into(),
    };
    // A read cannot be called off, so nobody waits for this thread.
    thread::Builder::new().spawn(move || inputs.send(Input::End(read_lines(input, &inputs))))?;
    let taken = thread::scope(|scope| {
        scope.spawn(|| server.notify());
        let taken = server.take_requests(lines);
        server.is_over.store(true, Ordering::SeqCst);
        service.notifier.wake();
        taken
    });
    server.outlet.finish().and(taken)
}

fn read_lines(input: impl Read, inputs: &SyncSender<Input>) -> io::Result<()> {
    let mut input = BufReader::new(text::decoded(input));
    loop {
        let mut line = Vec::new();
        let read =
            input.by_ref().take(MAX_REQUEST_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        let is_too_long = read > MAX_REQUEST_BYTES && !line.ends_with(b"\n");
        if read == 0
            || inputs.send(if is_too_long { Input::TooLong } else { Input::Line(line) }).is_err()
        {
            return Ok(());
        }
        if is_too_long {
            input.skip_until(b'\n')?;
        }
    }
}

impl Server<'_, '_> {
    fn take_requests(&self, lines: Receiver<Input>) -> Result<()> {
        let (queue, waiting) = mpsc::sync_channel(WAITING);
        let waiting = Mutex::new(waiting);
        let next = || lock(&waiting).recv().ok();
        thread::scope(|scope| {
            let (queue, mut errands, mut read) = (queue, Vec::<Arc<Errand>>::new(), Ok(()));
            for _ in 0..READERS {
                scope.spawn(|| {
                    std::iter::from_fn(next)
                        .for_each(|(caller, request)| self.answer(caller, request))
                });
            }
            for input in lines.iter().take_while(|_| !self.outlet.is_broken()) {
                let (caller, request) = match input {
                    Input::End(result) => {
                        read = result;
                        break;
                    }
                    Input::Line(line) if line.trim_ascii().is_empty() => continue,
                    Input::Line(line) => frame::parse(&line),
                    Input::TooLong => (
                        Caller::default(),
                        Err(Fault::new(frame::INVALID_REQUEST, "the request is larger than 4 MiB")),
                    ),
                };
                errands.retain(|errand| errand.done.get().is_none());
                let refuse = |caller: Caller, fault| drop(self.send(&caller.response(Err(fault))));
                match request.map(|request| (Lane::of(&request), request)) {
                    Err(fault) => refuse(caller, fault),
                    Ok((Lane::AtOnce, request)) => self.answer(caller, request),
                    Ok((Lane::Reading, request)) => drop(queue.send((caller, request))),
                    Ok((Lane::Errand(_), _)) if errands.len() >= MOST_ERRANDS => refuse(
                        caller,
                        Code::Busy
                            .error(format!("{MOST_ERRANDS} requests wait for agents already"))
                            .into(),
                    ),
                    Ok((Lane::Errand(connection), request)) => {
                        let before = errands
                            .iter()
                            .rfind(|one| connection.is_some() && one.connection == connection)
                            .cloned();
                        let errand = Arc::new(Errand { connection, done: OnceLock::new() });
                        errands.push(errand.clone());
                        scope.spawn(move || {
                            before.iter().for_each(|before| *before.done.wait());
                            self.answer(caller, request);
                            errand.done.set(())
                        });
                    }
                }
            }
            self.service.shut_down().and(read.context("cannot read stdin"))
        })
    }

    fn answer(&self, caller: Caller, request: Request) {
        if !self.outlet.is_broken() {
            let _ = self.service.execute(request, |reply| {
                self.send(&caller.response(reply.map_err(|error| Problem::of(&error).into())))
            });
        }
    }

    fn notify(&self) {
        while !self.is_over.load(Ordering::SeqCst) {
            let polled = self
                .service
                .poll(Instant::now(), |event| Ok(self.send(&frame::notification(event))?));
            let Ok(rest) = polled else { return };
            self.service.wait(rest);
        }
    }

    fn send(&self, frame: &impl Serialize) -> io::Result<()> {
        self.outlet.send(frame).inspect_err(|_| drop(self.inputs.try_send(Input::End(Ok(())))))
    }
}
