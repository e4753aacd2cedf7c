//! Telling a person where each bead has come to rest, and summing that up at the end.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_cli::Tool;
use grid_lifecycle::{Action, BeadRecord, Claim, Next, Step, next_when_ready};
use grid_model::{BeadId, Code, Job, Problem, time};
use grid_records::Observed;
use jiff::Timestamp;

use crate::context::{Context, Until};
use crate::outcome::{Ending, Outcome, error_of};
use crate::plan::Need;

/// The beads that this run has taken somewhere.
#[derive(Default)]
pub(crate) struct Summary(BTreeMap<BeadId, Reported>);

enum Reported {
    /// Its job has been printed. Its record says how it stands.
    AtRest,
    /// It waits for a restart. If the run ends first, this job is printed then.
    Restarting(Job),
    /// It failed in a way that its record does not have.
    Unrecorded(Problem),
}

impl Summary {
    /// Says where a worker has left its bead.
    pub(crate) fn report(&mut self, context: &Context, need: &Need, mut job: Job) -> Result<()> {
        let station = context.station();
        let bead = job.id()?;
        let observed = grid_records::observe(&station, &bead)?;
        let record = &observed.record;
        let next = match record.failure_to_begin() {
            Some(_) if record.claim.is_none() => {
                next_when_ready(Some(record), &station.settings, Timestamp::now())
            }
            _ => observed.next(&station),
        };
        // The plan tells of a pause, once for all beads.
        if next.retry.is_some()
            && error_of(&observed, &next).is_some_and(|error| error.code == Code::Paused.name())
        {
            return Ok(());
        }
        if context.until == Until::Interrupted && next.retry.is_some() && record.pause().is_some() {
            self.include(&bead);
            return Ok(());
        }
        let wait = time::roughly(time::since(Timestamp::now(), next.at.unwrap_or_default()));
        // A claimed bead has nobody else to come back to it.
        let persists = record.claim.is_some() && context.until == Until::Interrupted;
        if next.retry.is_some() && context.until != Until::Once && (persists || !next.is_hopeless())
        {
            context.say_of(&bead, &format!("{}; trying again in {wait}", next.reason));
        } else if let (Action::Start { .. }, None) = (&next.action, next.retry) {
            let when =
                if next.at.is_some() { format!("; it restarts in {wait}") } else { String::new() };
            context.say_of(&bead, &format!("{}{when}", next.reason));
            self.0.insert(bead, Reported::Restarting(job));
        } else if is_news(need, record, &next)
            && let Some(outcome) = Outcome::of(&station, &observed)
        {
            context.say_of(&bead, &outcome.words);
            print_job(context, &observed, &mut job)?;
            self.0.insert(bead, Reported::AtRest);
        }
        Ok(())
    }

    pub(crate) fn include(&mut self, bead: &BeadId) {
        self.0.entry(bead.clone()).or_insert(Reported::AtRest);
    }

    pub(crate) fn report_problem(
        &mut self,
        context: &Context,
        bead: &BeadId,
        mut job: Job,
        problem: Problem,
    ) {
        context.say_of(bead, &Outcome::of_problem(&problem).words);
        job.fail("grid-dispatch", problem.clone());
        print(context, &job);
        self.0.insert(bead.clone(), Reported::Unrecorded(problem));
    }

    /// Prints the summary, and counts it in the exit status. Each bead is read again, since a person
    /// may have taken it further meanwhile.
    pub(crate) fn conclude(&mut self, context: &Context) {
        let mut outcomes = BTreeMap::new();
        for (bead, reported) in std::mem::take(&mut self.0) {
            let outcome = current_outcome(context, &bead, reported)
                .unwrap_or_else(|error| Some(Outcome::of_problem(&Problem::of(&error))));
            if let Some(outcome) = outcome {
                outcomes.insert(bead, outcome);
            }
        }
        let tool = context.tool;
        if outcomes.is_empty() {
            return tool.say("no bead has ended in this run; `grid-status` shows what waits");
        }
        tool.say(&counts(&outcomes));
        for (bead, outcome) in &outcomes {
            tool.say(&format!("  {bead}: {}", outcome.words));
            if let Some(hint) = &outcome.hint {
                tool.say(&format!("    hint: {hint}"));
            }
            if let Some(severity) = outcome.severity {
                tool.count(severity);
            }
        }
    }
}

/// A worker that only brought the ledger or a branch up to date has nothing to tell.
fn is_news(need: &Need, after: &BeadRecord, next: &Next) -> bool {
    // These say for themselves what they have done.
    let is_upkeep = matches!(need.next.action, Action::Restack | Action::UpdatePullRequest);
    if is_upkeep && after.is_in_review() && next.retry.is_none() {
        return false;
    }
    let has_only_published = need.next.action.step() == Some(Step::Session)
        && need.state.as_ref() == after.claim.as_ref().map(Claim::state);
    !has_only_published || need.next.retry.is_some() || next.retry.is_some()
}

fn current_outcome(
    context: &Context,
    bead: &BeadId,
    reported: Reported,
) -> Result<Option<Outcome>> {
    let station = context.station();
    let observed = grid_records::observe(&station, bead)?;
    let outcome = Outcome::of(&station, &observed);
    match (reported, &outcome) {
        (Reported::Unrecorded(problem), _) => return Ok(Some(Outcome::of_problem(&problem))),
        (Reported::Restarting(mut job), Some(Outcome { ending: Ending::Failed, .. })) => {
            print_job(context, &observed, &mut job)?;
        }
        _ => {}
    }
    Ok(outcome)
}

fn counts(outcomes: &BTreeMap<BeadId, Outcome>) -> String {
    let mut parts = Vec::new();
    for (ending, words) in [
        (Ending::Merged, "merged"),
        (Ending::Landed, "landed"),
        (Ending::Unchanged, "with no change"),
        (Ending::Failed, "failed"),
        (Ending::EndedByPerson, "ended by a person"),
    ] {
        let count = outcomes.values().filter(|outcome| outcome.ending == ending).count();
        if count > 0 || !matches!(ending, Ending::Merged | Ending::EndedByPerson) {
            parts.push(format!("{count} {words}"));
        }
    }
    parts.join(", ")
}

fn print_job(context: &Context, observed: &Observed, job: &mut Job) -> Result<()> {
    let next = observed.next(&context.station());
    observed.refresh_with_outcome(job)?;
    if let Some(error) = error_of(observed, &next) {
        job.set(error);
    }
    job.set_key("standing", &observed.standing(&next));
    job.set_key("next", &next.command_for(&observed.record.id));
    print(context, job);
    Ok(())
}

fn print(context: &Context, job: &Job) {
    // The beads under way matter more than a reader that has gone.
    if context.prints_jobs {
        let _ = context.tool.print(job);
    }
}

/// Says what goes on after the dispatcher has been interrupted.
pub(crate) fn say_what_goes_on(tool: &Tool, working: &[&str], unfinished: &[&str]) {
    if !working.is_empty() {
        tool.say(&format!("agents go on for: {}", working.join(" ")));
        tool.say("  to find them: grid-spawn list");
        tool.say(&format!("  to stop them: grid-spawn stop {}", working.join(" ")));
    }
    if !unfinished.is_empty() {
        tool.say(&format!("the next grid-dispatch carries on with: {}", unfinished.join(" ")));
    }
}
