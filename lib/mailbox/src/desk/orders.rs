//! Seeded orders of submit, cancel, answer and crash, on real files, judged from the agent's side.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

use super::{Act, Guard, Input, MailboxServer, Terms};
use crate::{Answer, Call, Decision, Mailbox, Operation, OperationId, Outcome};

impl MailboxServer {
    pub(super) fn guards(&self, guard: Guard) -> bool {
        self.off != Some(guard)
    }
}

struct World {
    mailbox: Mailbox,
    desk: MailboxServer,
    epoch: u32,
    serial: u64,
    /// What the agent works on, and the question that it has open.
    working: Option<OperationId>,
    question: Option<u64>,
    /// How often it was given each prompt, and those that it has finished.
    given: HashMap<OperationId, u32>,
    finished: HashSet<OperationId>,
    /// Each approval that was ever listed, with the agent's own id for it, and those that people allowed.
    listed: Vec<(String, u64, u64)>,
    allowed: HashSet<u64>,
    results: HashMap<OperationId, Answer>,
}

fn prompt_id(n: u32) -> OperationId {
    format!("p{n}").parse().unwrap()
}

fn desk(mailbox: &Mailbox, epoch: u32, input: Input, off: Option<Guard>) -> MailboxServer {
    let (limits, rules) = Default::default();
    let terms = Terms {
        token: epoch.to_string(),
        input,
        takes_ctrl_c: false,
        may_fork: false,
        keeps_prompts: false,
        limits,
        rules,
    };
    let mut desk = MailboxServer { off, ..MailboxServer::new(mailbox.clone(), terms).unwrap() };
    desk.recover();
    desk.agent_is_ready();
    desk
}

macro_rules! ensure {
    ($holds:expr, $fault:literal) => {
        if !$holds {
            return Err($fault);
        }
    };
}

impl World {
    fn post(&mut self, epoch: u32, id: Option<OperationId>, body: Operation) {
        self.serial += 1;
        self.mailbox
            .post(&epoch.to_string(), format!("r{:04}", self.serial).parse().unwrap(), id, body)
            .unwrap();
    }

    fn end_turn(&mut self, answer: Answer) {
        let Some(id) = self.working.take() else { return };
        self.finished.insert(id);
        self.question = None;
        self.desk.turn_ended(answer);
    }

    fn step(&mut self, random: &mut TestRng) -> Result<(), &'static str> {
        let (id, epoch) = (prompt_id(random.random_range(0..8)), self.epoch);
        match random.random_range(0..14) {
            0..3 => self.post(epoch, Some(id.clone()), Operation::Submit { text: id.to_string() }),
            3 => self.post(epoch - 1, None, Operation::Submit { text: "stale".into() }),
            4 => self.post(epoch, None, Operation::Cancel { target: id, agent_session: None }),
            5..8 => self.desk.take_requests(),
            8 if self.working.is_some() => self.desk.turn_began(),
            9 => self.end_turn(Answer::done()),
            10 | 11 if self.working.is_some() => {
                // It asks about the same call again, so the approval has the same id.
                self.question.into_iter().for_each(|old| self.desk.agent_withdraws(json!(old)));
                self.serial += 1;
                self.question = Some(self.serial);
                self.desk.agent_asks(json!(self.serial), Call::default());
                let listed = self.mailbox.approvals().unwrap().pop().unwrap();
                self.listed.push((listed.id, listed.generation, self.serial));
            }
            12 if !self.listed.is_empty() => {
                let (approval, generation, own) =
                    self.listed[random.random_range(0..self.listed.len())].clone();
                self.allowed.insert(own);
                self.post(
                    epoch,
                    None,
                    Operation::Answer {
                        approval,
                        generation,
                        decision: Decision::Allow,
                        reason: None,
                    },
                );
            }
            13 => {
                (self.epoch, self.working, self.question) = (epoch + 1, None, None);
                self.desk = desk(&self.mailbox, self.epoch, self.desk.terms.input, self.desk.off);
            }
            _ => {}
        }
        self.act()
    }

    fn act(&mut self) -> Result<(), &'static str> {
        for act in self.desk.acts(Instant::now()) {
            match act {
                Act::Prompt(id, text) => {
                    ensure!(text.ends_with(id.as_str()), "a stale request ran");
                    ensure!(self.working.replace(id.clone()).is_none(), "two prompts ran at once");
                    ensure!(
                        !self.finished.contains(&id) && !self.results.contains_key(&id),
                        "a prompt ran after its end"
                    );
                    let times = self.given.entry(id).or_default();
                    *times += 1;
                    ensure!(
                        *times == 1 || self.desk.terms.input == Input::Turns,
                        "an effect was done twice"
                    );
                }
                Act::EndTurn => self.end_turn(Answer::cancelled("interrupted")),
                Act::Reply { request, .. } => {
                    let own = request.as_u64().unwrap();
                    ensure!(
                        self.question.take() == Some(own) && self.allowed.contains(&own),
                        "a call ran that nobody allowed"
                    );
                }
                other => panic!("{other:?}"),
            }
        }
        for id in (0..8).map(prompt_id) {
            let Some(result) = self.mailbox.result(&id).unwrap() else { continue };
            ensure!(self.working.as_ref() != Some(&id), "a result came while the work went on");
            ensure!(
                result.outcome != Outcome::Done || self.finished.contains(&id),
                "unfinished work was called done"
            );
            ensure!(
                *self.results.entry(id).or_insert(result.clone()) == result,
                "a result changed"
            );
        }
        Ok(())
    }
}

fn run(seed: u8, off: Option<Guard>) -> Result<(), &'static str> {
    let dir = tempfile::tempdir().unwrap();
    let (mailbox, mut random) =
        (Mailbox::of(dir.path()), TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
    let mut world = World {
        desk: desk(&mailbox, 1, [Input::Turns, Input::Lines][usize::from(seed % 2)], off),
        mailbox,
        epoch: 1,
        serial: 0,
        working: None,
        question: None,
        given: HashMap::new(),
        finished: HashSet::new(),
        listed: Vec::new(),
        allowed: HashSet::new(),
        results: HashMap::new(),
    };
    (0..80).try_for_each(|_| world.step(&mut random))?;
    world.desk.take_requests();
    for _ in 0..30 {
        world.act()?;
        world.end_turn(Answer::done());
    }
    let is_answered =
        |name: &String| world.mailbox.result(&name.parse().unwrap()).unwrap().is_some();
    let asked = (1..=world.serial).filter(|n| world.listed.iter().all(|(.., own)| own != n));
    ensure!(
        asked.map(|n| format!("r{n:04}")).all(|name| is_answered(&name)),
        "a request got no result"
    );
    ensure!(
        world.mailbox.all_open().unwrap().is_empty()
            && world.mailbox.approvals().unwrap().is_empty(),
        "something stayed open"
    );
    Ok(())
}

#[test]
fn every_order_holds() {
    (0..40).for_each(|seed| assert_eq!(run(seed, None), Ok(()), "seed {seed}"));
}

#[test]
fn each_guard_is_needed() {
    for (guard, fault) in [
        (Guard::Token, "a stale request ran"),
        (Guard::Repeat, "a prompt ran after its end"),
        (Guard::Drain, "a result came while the work went on"),
        (Guard::Generation, "a call ran that nobody allowed"),
        (Guard::Effect, "an effect was done twice"),
    ] {
        assert!((0..100).any(|seed| run(seed, Some(guard)) == Err(fault)), "{guard:?}");
    }
}
