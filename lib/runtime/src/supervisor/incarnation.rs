//! One run of the agent's program: starting it, and watching it to the end.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_core::Code;
use grid_core::custody::{Change, Custody};
use grid_core::record::Exit;
use grid_core::settings::AgentKind;
use grid_mailbox::{Answer, Operation, Ticket};
use signal_hook::consts::{SIGINT, SIGQUIT, SIGWINCH};

use super::feed::Feed;
use super::pump::Pumps;
use super::terminal::Terminal;
use super::{Event, Supervisor};
use crate::Halt;
use crate::attempt::{Mode, PROMPT};
use crate::verdict::{self, Cause};

const RETRY: Duration = Duration::from_millis(100);

pub(super) struct Incarnation {
    pub(super) is_resumed: bool,
    custody: Arc<Custody>,
    pumps: Pumps,
    feed: Option<Feed>,
    terminal: Option<Arc<Terminal>>,
}

impl Supervisor {
    pub(super) fn start(&self, may_resume: bool) -> Result<Incarnation> {
        let (plan, prompt) = (&self.attempt.plan, self.attempt.dir.join(PROMPT));
        let resume = plan.resume.as_ref().filter(|_| may_resume);
        let argv = resume.map_or(&plan.argv, |resume| &resume.argv);
        let name = argv.first().map_or("", String::as_str);
        let missing = |why: &dyn std::fmt::Display| {
            Code::AgentMissing
                .error(format!("the agent's program, {name}, {why}"))
                .hint(grid_agents::agent(plan.agent).install_hint())
        };
        let mut command = Command::new(
            self.env.which(name, &plan.worktree).ok_or_else(|| missing(&"was not found"))?,
        );
        command
            .args(argv.iter().skip(1))
            .current_dir(&plan.worktree)
            .env_clear()
            .envs(self.env.iter());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let terminal =
            (plan.mode == Mode::Interactive).then(|| Terminal::open(&mut command)).transpose()?;
        match plan.mode {
            Mode::OneTurn => drop(command.stdin(File::open(&prompt)?)),
            Mode::LongLived => drop(command.stdin(Stdio::piped())),
            Mode::Interactive => {}
        }
        // A named agent's screen reads the prompt from its file.
        let first_input = (plan.mode != Mode::OneTurn && plan.agent == AgentKind::Command)
            .then(|| fs::read_to_string(&prompt))
            .transpose()?;

        self.mark(None)?;
        let (custody, mut child) = Custody::start(command, terminal.is_some())
            .map_err(|error| missing(&format!("cannot be run: {error}")))?;
        let custody = Arc::new(custody);
        if let Err(error) = self.announce(child.id(), resume.is_some()) {
            custody.end(Duration::ZERO)?;
            return Err(error);
        }
        let (reaper, events) = (custody.clone(), self.events.0.clone());
        thread::spawn(move || reaper.reap(|change| drop(events.send(Event::Custody(change)))));

        let reader = grid_agents::agent(plan.agent)
            .reader(resume.map(|resume| resume.earlier).unwrap_or_default());
        let pumps = Pumps::start(self, &mut child, terminal.clone(), reader);
        let feed = Feed::start(self, child.stdin.take(), terminal.clone(), first_input);
        Ok(Incarnation { is_resumed: resume.is_some(), custody, pumps, feed, terminal })
    }

    /// Returns when the last process is gone, with the exit and whether the model ever answered.
    pub(super) fn watch(&mut self, run: Incarnation) -> (Exit, bool) {
        let limits = self.attempt.plan.limits.clone();
        let after = |period| Instant::now().checked_add(period);
        let (mut status, mut cause, mut ended_by, mut cap) = (None, None, None, None);
        self.progress.is_finished = false;
        // When whatever still runs is ended: after the agent's last word, or after its exit.
        let mut grace_ends = None;
        loop {
            let deadline = self.deadline.filter(|_| status.is_none() && cause.is_none());
            let next = deadline.into_iter().chain(grace_ends).min();
            let patience =
                next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let reason = match self.events.1.recv_timeout(patience) {
                Ok(Event::Custody(Change::Emptied)) => break,
                Ok(Event::Custody(Change::Exited(seen))) => {
                    // Those that were to be ended with the agent get no more time.
                    let grace = if cause.is_some() { RETRY } else { limits.orphan_grace };
                    (status, grace_ends) = (Some(seen), after(grace));
                    None
                }
                Ok(Event::Heard) => {
                    let (is_finished, usage) = run.pumps.listen(&self.env);
                    let is_running = status.is_none() && cause.is_none();
                    if is_finished != self.progress.is_finished {
                        self.publish(|progress| progress.is_finished = is_finished);
                        grace_ends = if is_running {
                            after(limits.exit_grace).filter(|_| is_finished)
                        } else {
                            grace_ends
                        };
                    }
                    cap = self.meter(usage).or(cap);
                    // A result that has been paid for is kept.
                    cap.filter(|_| is_running && !is_finished).map(Cause::Capped)
                }
                Ok(Event::Signal(SIGWINCH)) => {
                    run.terminal.iter().for_each(|terminal| terminal.fit());
                    None
                }
                Ok(Event::Signal(SIGINT | SIGQUIT)) => Some(Cause::Stopped),
                Ok(Event::Signal(_)) => Some(Cause::Terminated),
                Ok(Event::Request(ticket, operation)) => {
                    self.serve(&run, ticket, operation, status.is_some())
                }
                Err(_) if next == grace_ends => Some(Cause::Lingered),
                Err(_) => Some(Cause::Deadline),
            };
            if reason.is_some() {
                self.is_stopping |= matches!(reason, Some(Cause::Stopped | Cause::Terminated));
                if reason == Some(Cause::Stopped) {
                    self.attempt.note_halt(&Halt::Stop);
                }
                cause = cause.or(reason.filter(|_| status.is_none()));
                // A process that cannot be ended yet is tried again, and no exit is recorded meanwhile.
                ended_by = ended_by.max(run.custody.end(limits.stop_grace).unwrap_or_default());
                grace_ends = after(RETRY);
            }
        }
        run.terminal.iter().for_each(|terminal| terminal.abandon());
        run.feed.into_iter().for_each(Feed::finish);
        let mut report = run.pumps.finish(&self.env);
        // An agent that was told what is left has stopped itself there.
        let reached =
            self.meter(report.usage).or(cap).filter(|_| report.is_capped && cause.is_none());
        cause = reached.map(Cause::Capped).or(cause);
        if report.cut_short && !report.has_begun && report.failure.is_none() {
            report.failure = crate::log::head(&self.attempt.dir)
                .and_then(|said| grid_agents::failure_at_start(&said));
        }
        let has_begun = report.has_begun;
        (Exit { ended_by, ..verdict::judge(status, cause, report) }, has_begun)
    }

    /// Acts on a request, and says whether it asks for the end.
    fn serve(
        &mut self,
        run: &Incarnation,
        ticket: Ticket,
        operation: Operation,
        has_exited: bool,
    ) -> Option<Cause> {
        let plan = &self.attempt.plan;
        let answer = match (operation, &run.feed, &run.terminal) {
            (Operation::Stop, ..) => {
                self.stops.push(ticket);
                return Some(Cause::Stopped);
            }
            _ if has_exited => super::too_late(),
            (Operation::Send { text }, Some(feed), _) => {
                self.publish(|progress| progress.input_at = Some(jiff::Timestamp::now()));
                feed.push(ticket, text);
                return None;
            }
            (Operation::Send { .. }, None, _) => {
                Answer::refused(Code::SessionOneTurn.name(), "the session's input is closed")
            }
            (Operation::Interrupt, _, None) if plan.agent != AgentKind::Command => {
                Answer::refused(Code::Unsupported.name(), "a headless agent cannot be interrupted")
            }
            (Operation::Interrupt, _, terminal) => super::feed::answer(
                terminal
                    .as_ref()
                    .map_or_else(|| run.custody.interrupt(), |terminal| terminal.interrupt()),
            ),
        };
        let _ = self.mailbox.answer(&ticket, &answer);
        None
    }
}
