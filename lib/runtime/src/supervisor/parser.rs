//! Giving an agent's lines to the reader of its events, and to its protocol.

use grid_agents::{AgentCommand, AgentEvent, OutputReader, Protocol, ProtocolSetup};

use super::event::SupervisorEvent;
use super::output::Destinations;
use super::stream_log::StreamLog;
use crate::attempt::plan::Resume;
use crate::redact::Redactor;

/// Parses an agent's events. The thread at stdout feeds it, and the supervisor asks it.
pub(super) struct OutputParser {
    pub(super) reader: Box<dyn OutputReader>,
    protocol: Option<Box<dyn Protocol>>,
    /// Present if the log has the protocol's records in the place of stdout.
    recorder: Option<Recorder>,
    /// The records that the journal is still to get.
    records: Vec<String>,
}

struct Recorder {
    log: StreamLog,
    /// A secret that came in fragments is whole only in a record.
    redactor: Redactor,
}

impl OutputParser {
    pub(super) fn new(to: &Destinations, resume: Option<&Resume>, log: &StreamLog) -> Self {
        let plan = to.plan;
        let agent = grid_agents::agent(plan.output_format());
        let setup = ProtocolSetup {
            command: &plan.argv,
            dir: &plan.worktree,
            model: plan.model.as_deref(),
            resume: resume.map(|resume| resume.conversation.as_str()),
            earlier: resume.map(|resume| resume.used).unwrap_or_default(),
        };
        let recorder = || Recorder { log: log.clone(), redactor: Redactor::new(to.env.secrets()) };
        Self {
            reader: agent.reader(setup.earlier),
            protocol: if plan.speaks_protocol() { agent.protocol(&setup) } else { None },
            recorder: if plan.has_only_protocol() { Some(recorder()) } else { None },
            records: Vec::new(),
        }
    }

    /// Takes a line, and returns the messages of a protocol that it holds. `keep` gets what is logged of it.
    pub(super) fn parse(&mut self, line: &str, mut keep: impl FnMut(&str)) -> Vec<SupervisorEvent> {
        if self.recorder.is_none() {
            keep(line);
            self.reader.line(line);
        }
        let Some(protocol) = &mut self.protocol else { return Vec::new() };
        let events = protocol.line(line, &*self.reader);
        let events = self.take_records_out(events);
        for record in self.records.drain(..) {
            keep(&record);
        }
        let with_failure = |event| SupervisorEvent::Agent {
            event: Box::new(event),
            failure: self.reader.report().failure,
        };
        events.into_iter().map(with_failure).collect()
    }

    /// What the agent's protocol makes of a command of grid's.
    pub(super) fn encode(&mut self, command: AgentCommand) -> Vec<AgentEvent> {
        let Some(protocol) = &mut self.protocol else { return Vec::new() };
        let events = protocol.send(command);
        self.take_records_out(events)
    }

    fn take_records_out(&mut self, mut events: Vec<AgentEvent>) -> Vec<AgentEvent> {
        let Some(Recorder { log, redactor }) = &mut self.recorder else { return events };
        for event in &mut events {
            match event {
                AgentEvent::Record(record) => {
                    let record = redactor.whole(record);
                    log.write(format!("{record}\n").as_bytes());
                    self.reader.line(&record);
                    self.records.push(record);
                }
                AgentEvent::TurnEnded { text: Some(text), .. } => *text = redactor.whole(text),
                _ => {}
            }
        }
        events.retain(|event| !matches!(event, AgentEvent::Record(_)));
        events
    }
}
