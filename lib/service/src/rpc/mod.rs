//! JSON-RPC 2.0, with one object on each line. No other module knows about request ids.
//!
//! One thread reads lines, one routes the requests, and one sends notifications. A [`Lane`] says on
//! which thread a request is carried out.

mod frame;
mod parse;
mod writer;

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Scope};
use std::time::Instant;

use anyhow::{Context, Result};
use grid_model::{Code, Problem, text};
use serde::Serialize;

use self::frame::{INVALID_REQUEST, NotificationFrame, RequestHeader, ResponseFrame, RpcError};
use self::parse::parse_request;
use self::writer::{FrameWriter, Sink};
use crate::lock::lock;
use crate::request::Request;
use crate::service::Service;

const MAX_REQUEST_BYTES: usize = 4 << 20;
/// How many requests can read transcripts at once.
const POOL_THREADS: usize = 4;
/// How many more can wait for the pool before the server stops reading its input.
const POOL_QUEUE: usize = 16;
/// How many requests can wait for agents at once.
const MAX_AGENT_CALLS: usize = 128;

enum Input {
    Line(Vec<u8>),
    LineTooLong,
    End(io::Result<()>),
}

struct Call {
    header: RequestHeader,
    request: Request,
}

/// Where a request is carried out.
enum Lane {
    /// On the routing thread, before any later request.
    Immediate,
    /// On the pool of threads that read transcripts.
    Pool,
    /// On a thread of its own, since it waits for an agent. Requests on one connection keep their order.
    Agent { connection: Option<String> },
}

impl Lane {
    fn of(request: &Request) -> Self {
        match request {
            // This request decides what the replies to later requests contain.
            Request::Capabilities { .. } => Self::Immediate,
            Request::SendInput { connection, .. }
            | Request::Steer { connection, .. }
            | Request::Interrupt { connection }
            | Request::Respond { connection, .. } => {
                Self::Agent { connection: Some(connection.clone()) }
            }
            Request::Start(_)
            | Request::Resume(_)
            | Request::Join(_)
            | Request::Close { .. }
            | Request::Approvals { .. }
            | Request::Resolve { .. } => Self::Agent { connection: None },
            _ => Self::Pool,
        }
    }
}

/// A request in [`Lane::Agent`] that has been given its thread.
struct AgentCall {
    connection: Option<String>,
    answered: OnceLock<()>,
}

struct Server<'a, 'b> {
    service: &'a Service<'b>,
    writer: FrameWriter<'a>,
    /// Wakes the routing thread when the output has failed.
    input_sender: SyncSender<Input>,
    is_stopping: AtomicBool,
}

/// Serves requests until `input` ends or `write` fails. Then stops the runtimes that the service has
/// started, and answers the requests that are still under way.
pub fn serve(service: &Service, input: impl Read + Send + 'static, write: Sink) -> Result<()> {
    let (input_sender, inputs) = mpsc::sync_channel(1);
    let server = Server {
        service,
        writer: FrameWriter::new(write),
        input_sender: input_sender.clone(),
        is_stopping: AtomicBool::new(false),
    };
    // A read cannot be cancelled, so nothing waits for this thread.
    thread::Builder::new().spawn(move || {
        let result = read_lines(input, &input_sender);
        input_sender.send(Input::End(result))
    })?;
    let served = thread::scope(|scope| {
        scope.spawn(|| server.send_notifications());
        let served = server.serve_requests(inputs);
        server.is_stopping.store(true, Ordering::SeqCst);
        service.wake();
        served
    });
    server.writer.finish()?;
    served
}

fn read_lines(input: impl Read, sender: &SyncSender<Input>) -> io::Result<()> {
    let mut input = BufReader::new(text::decoded(input));
    loop {
        let mut line = Vec::new();
        input.by_ref().take(MAX_REQUEST_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        if line.is_empty() {
            return Ok(());
        }
        let is_too_long = line.len() > MAX_REQUEST_BYTES && !line.ends_with(b"\n");
        let message = if is_too_long { Input::LineTooLong } else { Input::Line(line) };
        if sender.send(message).is_err() {
            return Ok(());
        }
        if is_too_long {
            input.skip_until(b'\n')?;
        }
    }
}

impl Server<'_, '_> {
    /// Returns once the input has ended, the service is shut down, and every request is answered.
    fn serve_requests(&self, inputs: Receiver<Input>) -> Result<()> {
        let (pool, queue) = mpsc::sync_channel(POOL_QUEUE);
        let queue = Mutex::new(queue);
        thread::scope(|scope| {
            for _ in 0..POOL_THREADS {
                scope.spawn(|| self.answer_queued(&queue));
            }
            let routed = self.route_requests(&inputs, pool, scope);
            self.service.shut_down()?;
            routed.context("cannot read stdin")
        })
    }

    fn answer_queued(&self, queue: &Mutex<Receiver<Call>>) {
        loop {
            let Ok(call) = lock(queue).recv() else { return };
            self.answer(call);
        }
    }

    fn route_requests<'scope>(
        &'scope self,
        inputs: &Receiver<Input>,
        pool: SyncSender<Call>,
        scope: &'scope Scope<'scope, '_>,
    ) -> io::Result<()> {
        let mut agent_calls = Vec::new();
        for input in inputs {
            if self.writer.has_failed() {
                break;
            }
            let mut header = RequestHeader::default();
            let parsed = match input {
                Input::End(result) => return result,
                Input::Line(line) if line.trim_ascii().is_empty() => continue,
                Input::Line(line) => parse_request(&line, &mut header),
                Input::LineTooLong => {
                    Err(RpcError::new(INVALID_REQUEST, "the request is larger than 4 MiB"))
                }
            };
            let call = match parsed {
                Ok(request) => Call { header, request },
                Err(error) => {
                    self.refuse(header, error);
                    continue;
                }
            };
            match Lane::of(&call.request) {
                Lane::Immediate => self.answer(call),
                Lane::Pool => {
                    // The queue outlives this function, so sending cannot fail.
                    let _ = pool.send(call);
                }
                Lane::Agent { connection } => {
                    self.spawn_agent_call(call, connection, &mut agent_calls, scope);
                }
            }
        }
        Ok(())
    }

    /// Answers a call on a new thread, after the earlier calls on the same connection.
    fn spawn_agent_call<'scope>(
        &'scope self,
        call: Call,
        connection: Option<String>,
        running: &mut Vec<Arc<AgentCall>>,
        scope: &'scope Scope<'scope, '_>,
    ) {
        running.retain(|other| other.answered.get().is_none());
        if running.len() >= MAX_AGENT_CALLS {
            let message = format!("{MAX_AGENT_CALLS} requests wait for agents already");
            self.refuse(call.header, Code::Busy.error(message).into());
            return;
        }
        let mut previous = None;
        if connection.is_some() {
            previous = running.iter().rfind(|other| other.connection == connection).cloned();
        }
        let this_call = Arc::new(AgentCall { connection, answered: OnceLock::new() });
        running.push(this_call.clone());
        scope.spawn(move || {
            if let Some(previous) = previous {
                previous.answered.wait();
            }
            self.answer(call);
            this_call.answered.set(())
        });
    }

    fn answer(&self, call: Call) {
        if self.writer.has_failed() {
            return;
        }
        self.service.execute(call.request, |reply| {
            let result = reply.map_err(|error| Problem::of(&error).into());
            let _ = self.send(&ResponseFrame::new(call.header, result));
        });
    }

    fn refuse(&self, header: RequestHeader, error: RpcError) {
        let _ = self.send(&ResponseFrame::new(header, Err(error)));
    }

    fn send_notifications(&self) {
        let emit = |notification| Ok(self.send(&NotificationFrame::new(notification))?);
        while !self.is_stopping.load(Ordering::SeqCst) {
            let Ok(timeout) = self.service.poll(Instant::now(), emit) else { return };
            self.service.wait(timeout);
        }
    }

    /// Sends a frame. A failure ends the server, so a caller may ignore it.
    fn send(&self, frame: &impl Serialize) -> io::Result<()> {
        let sent = self.writer.send(frame);
        if sent.is_err() {
            // If the channel is full, the routing thread is about to wake anyway.
            let _ = self.input_sender.try_send(Input::End(Ok(())));
        }
        sent
    }
}
