//! Seeded orders of submit, cancel, answer and crash, on real files, judged from the agent's side.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

use super::state::{Action, InputKind, MailboxServer, SafetyCheck, ServerConfig};
use crate::answer::{Answer, Outcome};
use crate::files::{Mailbox, OPERATIONS};
use crate::operation::Approval;
use crate::request::{Call, Decision, Operation, OperationId};

const PROMPTS: u32 = 8;

/// A broken rule, in words.
type Verdict = Result<(), &'static str>;

/// A server, with the clients and the agent around it.
struct Simulation {
    mailbox: Mailbox,
    server: MailboxServer,
    /// The attempt's number, which is also its token.
    epoch: u32,
    /// Numbers the requests and the agent's questions alike.
    serial: u64,
    /// The prompt that the agent works on.
    working: Option<OperationId>,
    /// The agent's own id for the question that it has open.
    question: Option<u64>,
    times_given: HashMap<OperationId, u32>,
    finished: HashSet<OperationId>,
    /// Each approval that was ever listed, with the agent's own id for it.
    listed: Vec<(Approval, u64)>,
    /// The agent's ids for the calls that a person allowed.
    allowed: HashSet<u64>,
    results: HashMap<OperationId, Answer>,
}

fn prompt_id(number: u32) -> OperationId {
    format!("p{number}").parse().unwrap()
}

fn request_name(serial: u64) -> OperationId {
    format!("r{serial:04}").parse().unwrap()
}

fn start_server(
    mailbox: &Mailbox,
    epoch: u32,
    input: InputKind,
    disabled_check: Option<SafetyCheck>,
) -> MailboxServer {
    let config = ServerConfig {
        token: epoch.to_string(),
        input,
        takes_ctrl_c: false,
        may_fork: false,
        keeps_permission_prompts: false,
        allows_unruled_calls: false,
        limits: Default::default(),
        rules: Default::default(),
    };
    let mut server = MailboxServer::new(mailbox.clone(), config).unwrap();
    server.disabled_check = disabled_check;
    server.recover();
    server.agent_is_ready();
    server
}

fn ensure(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

impl Simulation {
    fn post(&mut self, epoch: u32, id: Option<OperationId>, body: Operation) {
        self.serial += 1;
        self.mailbox.post(&epoch.to_string(), request_name(self.serial), id, body).unwrap();
    }

    fn end_turn(&mut self, answer: Answer) {
        let Some(id) = self.working.take() else { return };
        self.finished.insert(id);
        self.question = None;
        self.server.turn_ended(answer);
    }

    fn step(&mut self, random: &mut TestRng) -> Verdict {
        let id = prompt_id(random.random_range(0..PROMPTS));
        let epoch = self.epoch;
        match random.random_range(0..14) {
            0..3 => self.post(epoch, Some(id.clone()), Operation::Submit { text: id.to_string() }),
            3 => self.post(epoch - 1, None, Operation::Submit { text: "stale".into() }),
            4 => self.post(epoch, None, Operation::Cancel { target: id, agent_session: None }),
            5..8 => self.server.take_requests(),
            8 if self.working.is_some() => self.server.turn_began(),
            9 => self.end_turn(Answer::done()),
            10 | 11 if self.working.is_some() => self.ask_again(),
            12 if !self.listed.is_empty() => self.allow(random.random_range(0..self.listed.len())),
            13 => self.crash(),
            _ => {}
        }
        self.act()
    }

    /// The agent asks about the same call each time, so the approval has the same id.
    fn ask_again(&mut self) {
        if let Some(old) = self.question {
            self.server.agent_withdraws(json!(old));
        }
        self.serial += 1;
        self.question = Some(self.serial);
        self.server.agent_asks(json!(self.serial), Call::default());
        let approval = self.mailbox.approvals().unwrap().pop().unwrap();
        self.listed.push((approval, self.serial));
    }

    fn allow(&mut self, index: usize) {
        let (Approval { id, generation, .. }, question) = self.listed[index].clone();
        self.allowed.insert(question);
        let answer =
            Operation::Answer { approval: id, generation, decision: Decision::Allow, reason: None };
        self.post(self.epoch, None, answer);
    }

    fn crash(&mut self) {
        self.epoch += 1;
        self.working = None;
        self.question = None;
        let old = &self.server;
        self.server = start_server(&self.mailbox, self.epoch, old.config.input, old.disabled_check);
    }

    fn act(&mut self) -> Verdict {
        for action in self.server.actions(Instant::now()) {
            match action {
                Action::Prompt(id, text) => self.take_prompt(id, &text)?,
                Action::EndTurn => self.end_turn(Answer::cancelled("interrupted")),
                Action::Reply { request, .. } => {
                    let question = request.as_u64().unwrap();
                    let is_allowed =
                        self.question.take() == Some(question) && self.allowed.contains(&question);
                    ensure(is_allowed, "a call ran that nobody allowed")?;
                }
                other => panic!("{other:?}"),
            }
        }
        self.check_results()
    }

    fn take_prompt(&mut self, id: OperationId, text: &str) -> Verdict {
        ensure(text.ends_with(id.as_str()), "a stale request ran")?;
        ensure(self.working.replace(id.clone()).is_none(), "two prompts ran at once")?;
        let has_ended = self.finished.contains(&id) || self.results.contains_key(&id);
        ensure(!has_ended, "a prompt ran after its end")?;
        let times = self.times_given.entry(id).or_default();
        *times += 1;
        let may_repeat = self.server.config.input == InputKind::Turns;
        ensure(*times == 1 || may_repeat, "an effect was done twice")
    }

    fn check_results(&mut self) -> Verdict {
        for id in (0..PROMPTS).map(prompt_id) {
            let Some(result) = self.mailbox.result(&id).unwrap() else { continue };
            ensure(self.working.as_ref() != Some(&id), "a result came while the work went on")?;
            let is_truthful = result.outcome != Outcome::Done || self.finished.contains(&id);
            ensure(is_truthful, "unfinished work was called done")?;
            let first_seen = self.results.entry(id).or_insert(result.clone());
            ensure(*first_seen == result, "a result changed")?;
        }
        Ok(())
    }

    fn check_all_is_answered(&self) -> Verdict {
        for serial in 1..=self.serial {
            let is_question = self.listed.iter().any(|(_, question)| *question == serial);
            let has_result = self.mailbox.result(&request_name(serial)).unwrap().is_some();
            ensure(is_question || has_result, "a request got no result")?;
        }
        let is_empty = self.mailbox.all_open().unwrap().is_empty()
            && self.mailbox.approvals().unwrap().is_empty();
        ensure(is_empty, "something stayed open")
    }
}

fn run(seed: u8, disabled_check: Option<SafetyCheck>) -> Verdict {
    let dir = tempfile::tempdir().unwrap();
    let mailbox = Mailbox::of(dir.path());
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let input = [InputKind::Turns, InputKind::Lines][usize::from(seed % 2)];
    let mut simulation = Simulation {
        server: start_server(&mailbox, 1, input, disabled_check),
        mailbox,
        epoch: 1,
        serial: 0,
        working: None,
        question: None,
        times_given: HashMap::new(),
        finished: HashSet::new(),
        listed: Vec::new(),
        allowed: HashSet::new(),
        results: HashMap::new(),
    };
    for _ in 0..80 {
        simulation.step(&mut random)?;
    }
    simulation.server.take_requests();
    for _ in 0..30 {
        simulation.act()?;
        simulation.end_turn(Answer::done());
    }
    simulation.check_all_is_answered()
}

#[test]
fn every_order_holds() {
    for seed in 0..40 {
        assert_eq!(run(seed, None), Ok(()), "seed {seed}");
    }
}

#[test]
fn each_check_is_needed() {
    for (check, fault) in [
        (SafetyCheck::Token, "a stale request ran"),
        (SafetyCheck::Repeat, "a prompt ran after its end"),
        (SafetyCheck::Drain, "a result came while the work went on"),
        (SafetyCheck::Generation, "a call ran that nobody allowed"),
        (SafetyCheck::Effect, "an effect was done twice"),
    ] {
        assert!((0..100).any(|seed| run(seed, Some(check)) == Err(fault)), "{check:?}");
    }
}

#[test]
fn a_result_stays_readable_when_its_owner_was_killed_before_it_removed_the_operation() {
    let dir = tempfile::tempdir().unwrap();
    let mailbox = Mailbox::of(dir.path());
    let id = prompt_id(0);
    let mut server = start_server(&mailbox, 1, InputKind::Turns, None);
    server.queue_first_prompt(id.clone(), "work".into()).unwrap();
    let operation = std::fs::read(mailbox.path(OPERATIONS, &id)).unwrap();
    server.settle(&id, Answer::done());
    let result = mailbox.result(&id).unwrap();
    std::fs::write(mailbox.path(OPERATIONS, &id), operation).unwrap();

    start_server(&mailbox, 2, InputKind::Turns, None);
    assert_eq!(mailbox.result(&id).unwrap(), result);
    assert!(mailbox.all_open().unwrap().is_empty());
}
