//! One run of the critic, as an attempt of a session of its own in a checkout of its own.
//!
//! The session's name follows from the record. So after a kill, the run is found and not paid again.

use anyhow::{Result, bail};
use grid_git::Repo;
use grid_lifecycle::{BeadRecord, PauseCause, spending};
use grid_model::critique::Critique;
use grid_model::report::{Exit, ExitOutcome, Session, Usage, word};
use grid_model::settings::{AgentKind, CommandLine};
use grid_model::{BeadId, Code, Job, derived_name, template};
use grid_records::pauses::Pause;
use grid_records::{Observed, pauses};
use grid_runtime::{Attempt, Closure, Roster, StartRequest};
use grid_station::{Place, Station, own_shell_command};
use jiff::Timestamp;

use super::verdict;

const PROMPT: &str = include_str!("prompt.md");
/// A command's verdict is looked for in this many of its last lines.
const LAST_LINES: usize = 2000;

pub(super) struct CriticRun<'a> {
    /// The station, with the sandbox on if the bead's own code has one.
    station: Station,
    observed: &'a Observed,
    job: &'a Job,
    head: &'a str,
    place: Place,
    session: BeadId,
}

impl<'a> CriticRun<'a> {
    pub(super) fn new(
        station: &Station,
        observed: &'a Observed,
        job: &'a Job,
        head: &'a str,
    ) -> Result<Self> {
        let BeadRecord { id, session, criticism, .. } = &observed.record;
        let substation = &observed.place.substation;
        let mut station = station.clone();
        if station.is_contained(&observed.place) {
            station.settings.sandbox.enabled = Some(true);
            station.overrides.push("sandbox.enabled=true".into());
        }
        let own_session = session.as_ref().map_or("", BeadId::as_str);
        let name = derived_name(&[id.as_str(), own_session, head, &criticism.runs.to_string()], 8);
        let session = format!("{}-c{name}", substation.name).parse()?;
        let place = substation.place(format!("{id}.critic").parse()?);
        Ok(Self { station, observed, job, head, place, session })
    }

    pub(super) fn judge(&self) -> Result<Critique> {
        let attempt = match Attempt::latest(&self.station, &self.session)? {
            Some(attempt) => attempt,
            None => self.start()?,
        };
        let exit = attempt.wait(&self.station)?;
        let critique = if exit.outcome != ExitOutcome::Succeeded {
            Critique::unjudged(self.head, exit.reason.as_deref().unwrap_or("it failed"))
        } else if attempt.agent() == AgentKind::Command {
            verdict::read(&attempt.peek(&self.station, LAST_LINES)?.join("\n"), self.head)
        } else {
            verdict::read(exit.summary.as_deref().unwrap_or(""), self.head)
        };
        Ok(Critique { usage: self.charged(&attempt, &exit), ..critique })
    }

    fn charged(&self, attempt: &Attempt, exit: &Exit) -> Option<Usage> {
        let mut used = exit.usage?;
        if attempt.agent() == AgentKind::Claude {
            let price = self.station.settings.budget.usd_per_mtok.0;
            used.cost_usd = used.cost_usd.or(used.estimated_usd(price));
        }
        Some(used)
    }

    fn start(&self) -> Result<Attempt> {
        let station = &self.station;
        let Observed { record, facts, .. } = self.observed;
        let reset_at = record.claim.as_ref().map_or(0, |it| it.decisions.budget_reset_at_epoch);
        let spent = spending(&facts.attempts, reset_at, &station.settings);
        let mut bead = self.job.bead()?;
        bead.set("id", self.place.bead.as_str());
        let mut command = Vec::new();
        let prompt = match (&station.settings.critic.command, station.settings.critic.agent) {
            (Some(line), _) => {
                command = self.words_of(line)?;
                format!("{}\n", self.job)
            }
            (None, agent) => {
                if spent.reaches_budget(&station.settings) {
                    bail!(Code::BudgetReached.error("the bead's budget is used up"));
                }
                // Work that is under way when a person pauses is taken to its end.
                let binds = |it: &&Pause| it.cause != PauseCause::ByHand && it.holds(agent, None);
                if let Some(pause) = pauses::current(station)?.iter().find(binds) {
                    bail!(pause.problem());
                }
                bead.set("labels", vec![format!("agent:{}", word(agent))]);
                template::render("of the critic", PROMPT, self.job)?
            }
        };
        self.check_out()?;
        let mut own_job = Job::new(&bead);
        own_job.set(&Session::named(self.session.clone()));
        let request = StartRequest {
            command: &command,
            prompt: Some(&prompt),
            spent: spent.charged(),
            waits_for_slot: true,
            ..StartRequest::default()
        };
        grid_runtime::start(station, &mut own_job, request, |_, _, _| Ok(()))
    }

    fn words_of(&self, line: &CommandLine) -> Result<Vec<String>> {
        Ok(match line {
            CommandLine::Words(words) => words.clone(),
            CommandLine::Shell(line) => {
                let own =
                    own_shell_command(line, |word| self.station.own_argument_in_worktree(word))?;
                vec!["/bin/sh".into(), "-c".into(), own]
            }
        })
    }

    fn check_out(&self) -> Result<()> {
        let repo = Repo::open(&self.station, &self.place.substation)?;
        let step = self.place.begin_step(&self.station)?;
        self.place.ensure_vacant()?;
        repo.discard_unused(&self.place, &step)?;
        repo.begin_branch(&self.place, self.head, &step)
    }

    /// Throws the checkout away, with whatever the critic has done in it.
    pub(super) fn clean_up(&self) -> Result<()> {
        let station = &self.station;
        let step = self.place.begin_step(station)?;
        self.place.ensure_vacant()?;
        Repo::open(station, &self.place.substation)?.discard_unused(&self.place, &step)?;
        if Attempt::count(station, &self.session)? > 0 {
            let closure = Closure {
                bead: self.place.bead.clone(),
                at: Timestamp::now(),
                reason: "the critic has ended".into(),
                is_found: false,
            };
            Roster(station).close(&self.session, &closure)?;
        }
        Ok(())
    }
}
