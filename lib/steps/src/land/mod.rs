//! From a worktree to a pull request: commit, guard, verify, push and propose.
//!
//! Each part adopts what an earlier run has done, so a landing can be killed anywhere.

mod blame;
mod presenting;
mod propose;
mod readiness;
pub(crate) mod texts;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_git::{Cleared, Judgement, Landing, RemoteBranch, Repo, Rules, Verification};
use grid_lifecycle::{
    Answered, BeadEvent, BeadRecord, BeadState, Body, RoundCause, Step, TalkEvent, apply,
};
use grid_model::report::{Exit, Land, LandOutcome, Pr, PrState, Preview, WithheldKind};
use grid_model::{Code, Job, Problem};
use grid_records::pauses;
use grid_runtime::Attempt;
use grid_station::{Place, Station};
use grid_trajectory::{About, Effect, Entry, Kind, Trajectory};
use serde_json::json;

use self::blame::BaseVerdict;
use self::presenting::Presenter;
use self::propose::{Proposals, Proposer};
use self::texts::Texts;
use crate::beads::withdrawal::ensure_not_withdrawn;
use crate::outcome::{run_step, store_outcome};
use crate::talk::post::post_what_is_owed;
use crate::talk::public_text::PublicText;
use crate::wakeup::wake_dispatcher;
use crate::{merges, notify, stack};

/// How often a landing looks at the remote. Each rewrite and each run of verify takes one more look.
const MOST_PASSES: usize = 10;

#[derive(Clone, Copy)]
pub struct LandOptions<'a> {
    /// Whether to add `preview` to the job, and to commit, verify, push and store nothing.
    pub dry_run: bool,
    /// Whether to stop once the commit has passed the guard and verify.
    pub no_push: bool,
    /// What a person lets through.
    pub allow: &'a [WithheldKind],
}

/// Lands a job, or as much of it as is still to do, and adds `land` and `pr`. Says what else was done on
/// the pull request.
pub fn land(station: &Station, job: &mut Job, options: LandOptions) -> Result<Vec<String>> {
    job.remove_key("preview");
    if options.dry_run {
        return land_and_store(station, job, options);
    }
    job.set(&Land::default());
    let landed = run_step(station, Step::Land, job, |job, record| {
        crate::branch::follow_prefix(station, job, record)?;
        land_and_store(station, job, options)
    });
    let problem = landed.as_ref().err().map(Problem::of);
    // The landing's own outcome says more than a failure to note it here.
    if let Ok(Some(pause)) = pauses::note_landing(station, &job.id()?, problem.as_ref()) {
        notify::announce_pause(station, &pause);
    }
    wake_dispatcher(station);
    landed
}

fn land_and_store(station: &Station, job: &mut Job, options: LandOptions) -> Result<Vec<String>> {
    let place = station.place(&job.bead()?)?;
    place.ensure_named_by(job)?;
    let repo = Repo::open(station, &place.substation)?;
    let mut git = repo.landing(&place, options.dry_run)?;
    // No attempt can start from here on, so this is the one whose work is landed.
    let mut record = grid_records::read(station, &place.bead)?;
    if record.stack.base.is_some() {
        git.use_stack_base();
        if !options.dry_run {
            stack::base::restore(station, &repo, &repo.fetch_branches(Duration::ZERO)?, &record)?;
            record = grid_records::read(station, &place.bead)?;
        }
    }
    place.set_worktree(job, git.worktree())?;
    add_missing_exit(station, job)?;
    readiness::ensure_finished(station, &record, &git, options)?;
    readiness::ensure_verify_is_kept(station, &record, options)?;
    let mut texts =
        Texts::render(station, job, &PublicText::new(station, &place, |words| git.masked(words)))?;
    texts.commit_message = repo.signed_off(&texts.commit_message)?;
    let left_ignored = &left_ignored(&record);

    let mut run = LandingRun {
        station,
        repo: &repo,
        place: &place,
        record: &record,
        job: job.clone(),
        options,
        git,
        texts: &texts,
        rules: Rules { allow: options.allow, message: &texts.commit_message, left_ignored },
        about: About::job(job),
        land: Land::default(),
        pr: record.pr.clone(),
        talk: Vec::new(),
        base_merges: 0,
    };
    if options.dry_run {
        return run.preview(job).map(|()| Vec::new());
    }
    let landed = run.take_steps();
    run.land.left_out = run.git.left_out().unwrap_or_default();
    run.land.refused_tree = run.git.refused_tree();
    run.land.withheld = run.git.withheld();
    job.set(&run.land);
    job.set_or_remove(run.pr.as_ref());
    if let Some(pr @ Pr { number: Some(number), state: PrState::Open, .. }) = &run.pr
        && record.pr.as_ref().is_none_or(|known| known.number != pr.number)
    {
        notify::post(station, "pr", &format!("{}#{number}", place.bead), &run.about, json!(pr));
    }
    let has_pull_request = run.pr.as_ref().is_some_and(|pr| pr.number.is_some());
    let has_presented = !run.talk.is_empty();
    let stored = grid_records::update(station, &place.bead, &run.events());
    landed?;
    let record = take_back(station, stored?)?;
    Ok(if has_pull_request && has_presented {
        tell_forge(station, &repo, &record)
    } else {
        Vec::new()
    })
}

/// Whoever has taken a bead in review hands it back by landing.
fn take_back(station: &Station, record: BeadRecord) -> Result<BeadRecord> {
    if let Some(claim) = &record.claim
        && *claim.state() == BeadState::InReview
        && let Some(latest) = Attempt::latest(station, &claim.session)?
    {
        latest.lift_halt()?;
    }
    Ok(record)
}

/// A job that was named by its id alone has no exit, and the texts need the agent's summary.
fn add_missing_exit(station: &Station, job: &mut Job) -> Result<()> {
    if job.get::<Exit>()?.is_none()
        && let Ok(attempt) = grid_records::attempt_of(station, job)
    {
        grid_records::set_attempt(job, &attempt)?;
    }
    Ok(())
}

/// The work has landed whatever comes of this, and `grid-pr --update` does what is left.
fn tell_forge(station: &Station, repo: &Repo, record: &BeadRecord) -> Vec<String> {
    let post = || match grid_forge::choose(station, &repo.urls()?)? {
        Some(forge) => post_what_is_owed(station, repo, &*forge, &record.id),
        None => Ok(Vec::new()),
    };
    post().unwrap_or_else(|error| {
        let _ = store_outcome(station, record, Step::UpdatePullRequest, Some(Problem::of(&error)));
        vec![format!("its pull request is behind, until `grid-pr --update` works: {error:#}")]
    })
}

fn left_ignored(record: &BeadRecord) -> Vec<String> {
    let mut names = Vec::new();
    for answered in record.claim.iter().flat_map(|claim| &claim.decisions.answered) {
        if let Answered::Withheld { kind: WithheldKind::IgnoredSource, name } = answered {
            names.push(name.clone());
        }
    }
    names
}

/// One landing, with what it has come to so far.
struct LandingRun<'a> {
    station: &'a Station,
    repo: &'a Repo<'a>,
    place: &'a Place,
    record: &'a BeadRecord,
    job: Job,
    options: LandOptions<'a>,
    git: Landing<'a>,
    texts: &'a Texts,
    rules: Rules<'a>,
    about: About,
    land: Land,
    pr: Option<Pr>,
    talk: Vec<TalkEvent>,
    /// How often a failed verify has led to merging the base.
    base_merges: u32,
}

impl LandingRun<'_> {
    fn take_steps(&mut self) -> Result<()> {
        let record = self.record;
        let committed = self.git.commit(self.rules.message)?;
        self.land.committed = committed.is_new;
        let mut head = committed.head;
        self.land.head = Some(head.clone());
        let proposer = Proposer::new(self.station, self.repo, record, &self.about)?;
        for _ in 0..MOST_PASSES {
            let remote = self.compare_with_remote(&mut head)?;
            self.acknowledge_push(&remote);
            let proposals = proposer.look(&head)?;
            let current = proposals.current(&head);
            proposer.acknowledge(current.is_some());
            // What was known of an earlier commit is not true of this one.
            self.pr = current.map(|found| found.pr.clone()).or(proposals.ended.clone());
            // A pull request that has been merged or turned down at this very commit is not made again.
            if current.is_some() && proposals.open().is_none() {
                self.land.outcome = LandOutcome::Landed;
                return Ok(());
            }
            if !remote.has_change && !remote.takes_back {
                self.git.ensure_no_work_on_side_branch(&head)?;
                self.land.outcome = LandOutcome::NoChange;
                return Ok(());
            }
            self.ensure_pushable(&proposals, &remote)?;
            match self.git.guard(&remote, self.rules)? {
                Judgement::Rewritten(rewritten) => head = rewritten,
                Judgement::Cleared(cleared) => match self.verify_on_todays_base(&head, &remote)? {
                    // Verifying takes long enough for people to act on the branch, or on the base.
                    Some(to_look_at) => head = to_look_at,
                    None if self.options.no_push => return self.stop_before_push(&head, &remote),
                    None => {
                        let work = ensure_not_withdrawn(self.station, &record.id)?;
                        readiness::ensure_agent_has_heard_all(self.station, work, self.options)?;
                        merges::prepare_for_push(self.station, self.repo, record, &head)?;
                        let talk = self.presentation(&head, &remote)?;
                        self.push(&head, &cleared)?;
                        self.talk = talk;
                        return self.propose(&proposer, &proposals, &remote);
                    }
                },
            }
        }
        bail!(Code::StepFailed.error("the remote keeps changing under the landing"))
    }

    fn stop_before_push(&mut self, head: &str, remote: &RemoteBranch) -> Result<()> {
        let earlier = self.record.land.as_ref().filter(|land| land.head.as_deref() == Some(head));
        if self.land.pushed && earlier.is_some_and(|land| land.outcome == LandOutcome::Landed) {
            self.land.outcome = LandOutcome::Landed;
        } else {
            self.land.outcome = LandOutcome::Ready;
            self.land.forked_from = self.repo.merge_base(head, &remote.base_tip)?;
        }
        Ok(())
    }

    fn presentation(&self, head: &str, remote: &RemoteBranch) -> Result<Vec<TalkEvent>> {
        let Self { station, repo, place, record, .. } = *self;
        let public = PublicText::new(station, place, |words| self.git.masked(words));
        Presenter { station, repo, place, record, job: &self.job, public }
            .present(&remote.base_tip, head)
    }

    /// What the landing has come to, for the record.
    fn events(&self) -> Vec<BeadEvent> {
        let (land, pr) = (self.land.clone(), self.pr.clone());
        let mut events = vec![BeadEvent::Landed { attempt: self.record.stamp(), land, pr }];
        events.extend(self.talk.iter().cloned().map(BeadEvent::Talk));
        events
    }

    /// The body that a pull request would get now.
    fn body(&self) -> Result<Option<Body>> {
        let record = self.events().into_iter().fold(self.record.clone(), apply);
        let observed = grid_records::observe_record(self.station, record)?;
        Ok(Body::of(&observed.record, &observed.facts, &self.station.settings))
    }

    /// Takes the same way up to the guard, with commits that nothing refers to.
    fn preview(&mut self, job: &mut Job) -> Result<()> {
        let mut head = self.git.commit(self.rules.message)?.head;
        let mut preview = Preview::default();
        let mut judged = Ok(());
        for _ in 0..MOST_PASSES {
            let remote = self.compare_with_remote(&mut head)?;
            if !remote.has_change && !remote.takes_back {
                preview = Preview::default();
                break;
            }
            preview = self.git.preview(&remote)?;
            if let Some(TalkEvent::Presented { presentation, .. }) =
                self.presentation(&head, &remote)?.first()
            {
                preview.body.clone_from(&presentation.text);
            }
            match self
                .git
                .ensure_pushable(&remote)
                .and_then(|()| self.git.guard(&remote, self.rules))
            {
                Ok(Judgement::Rewritten(rewritten)) => head = rewritten,
                Ok(Judgement::Cleared(_)) => break,
                Err(error) => {
                    judged = Err(error);
                    break;
                }
            }
        }
        preview.title.clone_from(&self.texts.title);
        preview.left_out = self.git.left_out()?;
        preview.withheld = self.git.withheld();
        job.set_key("preview", &preview);
        judged
    }

    /// Fetches, and joins the head to the remote's branch if the agent has rewritten history.
    fn compare_with_remote(&mut self, head: &mut String) -> Result<RemoteBranch> {
        self.land.head = Some(head.clone());
        let mut remote = self.git.remote_branch(head)?;
        let round = self.record.claim.as_ref().and_then(|claim| claim.decisions.round.as_ref());
        let is_for_check = round.is_some_and(|it| it.evidence.contains_key(&RoundCause::Check));
        if let Some(rejoined) = self.git.rejoin(&remote, is_for_check)? {
            *head = rejoined;
            self.land.head = Some(head.clone());
            remote = self.git.remote_branch(head)?;
        }
        self.land.pushed = remote.is_pushed;
        Ok(remote)
    }

    /// Settles what a killed landing left open in the trajectory.
    fn acknowledge_push(&self, remote: &RemoteBranch) {
        let basis = "the remote was asked for the branch";
        Trajectory::of(self.station).acknowledge(
            "push",
            &self.about,
            remote.is_pushed.into(),
            basis,
        );
    }

    fn propose(
        &mut self,
        proposer: &Proposer,
        proposals: &Proposals,
        remote: &RemoteBranch,
    ) -> Result<()> {
        if let Some(open) = proposals.open() {
            self.pr = proposer.adopt(open)?;
        } else if remote.has_change
            && proposer.has_forge()
            && let Some(body) = self.body()?
        {
            self.pr =
                proposer.open(&self.texts.title, &body.merged_into(""), &remote.base.branch)?;
            self.talk.push(TalkEvent::BodyShown(body.digest()));
        }
        self.land.outcome =
            if remote.has_change { LandOutcome::Landed } else { LandOutcome::NoChange };
        Ok(())
    }

    fn ensure_pushable(&mut self, proposals: &Proposals, remote: &RemoteBranch) -> Result<()> {
        if let Some(ended) = &proposals.ended {
            self.pr = Some(ended.clone());
            let message = format!("the latest work is not landed, since {}", ended.ending());
            return Err(Code::PullRequestEnded.error(message).hint("its worktree is kept").into());
        }
        self.git.ensure_pushable(remote)
    }

    /// Gives the head to take another look at, unless this one is known to pass. A failure on a base
    /// that has moved on says nothing yet, so today's is merged in first.
    fn verify_on_todays_base(
        &mut self,
        head: &str,
        remote: &RemoteBranch,
    ) -> Result<Option<String>> {
        let Self { station, repo, record, .. } = *self;
        let shared_for = station.settings.budget.pause.0;
        if let Some(failure) = blame::earlier_red_base(record, head) {
            // Whoever has granted new tries may just have mended something.
            let age = if failure.tries == 0 { Duration::ZERO } else { shared_for };
            self.land.verify_log = self.git.verify_log();
            if let BaseVerdict::Red(problem) = blame::judge_base(station, repo, record, age)? {
                bail!(problem);
            }
            if let Some(merged) = self.take_in_base(remote)? {
                return Ok(Some(merged));
            }
        }
        let problem = match self.verify(head) {
            Ok(Verification::Passed) => return Ok(Some(head.into())),
            Ok(_) => return Ok(None),
            Err(error) if Problem::of(&error).code == Code::VerifyFailed => Problem::of(&error),
            Err(error) => return Err(error),
        };
        if !blame::looks_at_base(record) {
            bail!(blame::blamed(problem, BaseVerdict::NotToBlame));
        }
        if self.base_merges == 0
            && let Some(merged) = self.take_in_base(remote)?
        {
            self.base_merges += 1;
            return Ok(Some(merged));
        }
        let verdict = blame::judge_base(station, repo, record, shared_for)?;
        // The base may have been mended while verify ran.
        if matches!(verdict, BaseVerdict::NotToBlame) && self.base_merges < 2 {
            let remote = self.git.remote_branch(head)?;
            if let Some(merged) = self.take_in_base(&remote)? {
                self.base_merges += 1;
                return Ok(Some(merged));
            }
        }
        bail!(blame::blamed(problem, verdict))
    }

    /// Merges today's base into the branch. A stacked bead gets it through its stack base.
    fn take_in_base(&mut self, remote: &RemoteBranch) -> Result<Option<String>> {
        stack::base::follow_base(self.station, self.repo, &self.record.id)?;
        self.git.take_in_base(remote)
    }

    fn verify(&mut self, head: &str) -> Result<Verification> {
        self.land.verify_log = self.git.verify_log();
        let began = Instant::now();
        let verification = self.git.verify(head);
        let failure = match verification.as_ref().map_err(Problem::of) {
            Ok(Verification::Passed) => None,
            Err(problem) if problem.code == Code::VerifyFailed => Some(problem.message),
            // The command was not run, or its answer is unknown.
            _ => return verification,
        };
        let payload = json!({
            "outcome": if failure.is_some() { "failed" } else { "passed" },
            "reason": failure,
            "head": head,
            "duration_ms": began.elapsed().as_millis() as u64,
        });
        let verdict = Entry::unique(Kind::Verdict, &self.about, payload);
        Trajectory::of(self.station).append_best_effort([verdict]);
        verification
    }

    fn push(&mut self, head: &str, cleared: &Cleared) -> Result<()> {
        if !self.land.pushed {
            let effect = Effect::new("push", &self.about);
            let detail = json!({ "branch": self.git.worktree().branch, "head": head });
            let push = || self.git.push(cleared);
            Trajectory::of(self.station).effect(&effect, detail, push, |()| json!({}))?;
            self.land.pushed = true;
        }
        Ok(())
    }
}
