//! The events that change a record, and what each one does to it.

use grid_model::report::{JobError, Land, LandOutcome, Pr, PrState, Reap, ReapOutcome};
use grid_model::{Bead, BeadId, BranchPrefix, Code};
use jiff::Timestamp;

use crate::checks::Rerun;
use crate::critic::Judgement;
use crate::failure::{Failure, RetryRules, Step};
use crate::record::{AttemptStamp, BeadRecord, Claim, ClaimEnd, EndCause, Gate};
use crate::remedy::Remedy;
use crate::stack::{Stack, StackEvent};
use crate::state::{BeadState, Decisions, SessionView};
use crate::talk::TalkEvent;
use crate::told::Told;

/// Something that happened to a bead. An event names the session, attempt or commit that it is
/// about, and is dropped if the bead has moved on from there.
#[derive(Clone, Debug)]
pub enum BeadEvent {
    /// A claim is about to be written to the ledger.
    Claimed {
        claim: Box<Claim>,
        bead: Bead,
    },
    /// The ledger was read back, and holds this session's claim.
    ClaimConfirmed(BeadId),
    /// A claim that the ledger has, and the record had lost, was found again.
    ClaimFound(Box<Claim>),
    ClaimEnded {
        session: BeadId,
        end: ClaimEnd,
    },
    /// The bead was read from the ledger.
    BeadRead(Bead),
    /// A step was given a job with this bead.
    BeadGiven(Bead),
    /// Its branch, of which nothing is published, has been renamed.
    PrefixChanged(BranchPrefix),
    /// An attempt of this session is about to be started.
    SessionChosen(BeadId),
    /// The session's latest attempt has this number. A start that fails takes its number back.
    LatestAttemptSeen {
        session: BeadId,
        epoch: u32,
        is_by_hand: bool,
    },
    /// All processes of an attempt have been seen to end.
    AttemptAwaited(AttemptStamp),
    /// A landing is about to push this commit.
    PushBegun {
        session: BeadId,
        head: String,
    },
    /// A landing came this far, whether or not it succeeded.
    Landed {
        attempt: AttemptStamp,
        land: Land,
        pr: Option<Pr>,
    },
    Reaped {
        attempt: AttemptStamp,
        reap: Reap,
    },
    /// `pushed_head` is the commit that grid had pushed when the reading began.
    PullRequestRead {
        pushed_head: Option<String>,
        pr: Pr,
    },
    /// The forge is about to be asked to run a check again, or has refused that.
    CheckRerun(Rerun),
    StepFailed {
        attempt: AttemptStamp,
        step: Step,
        error: JobError,
        at: Timestamp,
        rules: RetryRules,
    },
    StepSucceeded {
        attempt: AttemptStamp,
        step: Step,
    },
    /// A person or a new dispatcher lets the failed steps be tried again at once.
    TriesGranted,
    Decided {
        session: BeadId,
        decisions: Decisions,
    },
    /// A person said to try again, which also wipes out the failures.
    Retried {
        session: BeadId,
        decisions: Decisions,
    },
    GateChanged {
        session: BeadId,
        gate: Option<Gate>,
    },
    Published {
        session: BeadId,
        view: SessionView,
    },
    /// A person said that the change is in the base.
    MergedByHand,
    /// git proved that the change up to this landed commit is in the base.
    MergeProven(String),
    Told {
        session: BeadId,
        told: Told,
    },
    /// An attempt has started with this task, and with this news in its prompt.
    AgentBriefed {
        session: BeadId,
        task: Option<String>,
        heard: Vec<Told>,
    },
    /// The files of its last session are about to be deleted.
    SessionPruned(BeadId),
    /// A step ran with `land.verify` set.
    VerifySeen,
    /// A person said to push without it.
    VerifyWaived,
    /// The critic has been run or, unless `is_new`, its earlier verdict is taken as it was.
    Judged {
        judgement: Box<Judgement>,
        is_new: bool,
    },
    Stack(StackEvent),
    Talk(TalkEvent),
}

/// The record as it is after the event.
pub fn apply(mut record: BeadRecord, event: BeadEvent) -> BeadRecord {
    match event {
        BeadEvent::Claimed { claim, bead } => record = claimed(record, *claim, bead),
        BeadEvent::ClaimConfirmed(session) => record.confirm_claim(&session),
        BeadEvent::ClaimFound(claim) => record.adopt(*claim),
        BeadEvent::ClaimEnded { session, end } => record.end_claim(&session, end),
        BeadEvent::BeadRead(bead) => record.bead = bead,
        BeadEvent::BeadGiven(bead) => record.take_given_bead(bead),
        BeadEvent::PrefixChanged(prefix) => record.prefix = prefix,
        BeadEvent::SessionChosen(session) => record.choose_session(session),
        BeadEvent::LatestAttemptSeen { session, epoch, is_by_hand } => {
            record.follow_latest_attempt(&session, epoch, is_by_hand);
        }
        BeadEvent::AttemptAwaited(attempt) => record.note_awaited(&attempt),
        BeadEvent::PushBegun { session, head } => record.note_offer(&session, head),
        BeadEvent::Landed { attempt, land, pr } => record.note_landing(&attempt, land, pr),
        BeadEvent::Reaped { attempt, reap } => record.note_reap(&attempt, reap),
        BeadEvent::PullRequestRead { pushed_head, pr } => {
            if pushed_head.as_deref() == record.pushed_head() {
                record.note_pull_request(pr);
            }
        }
        BeadEvent::StepFailed { attempt, step, error, at, rules } => {
            // A claim that fails has changed the session twice by the time that it says so.
            if attempt == record.stamp() || step == Step::Claim {
                record.note_failure(step, error, at, rules);
            }
        }
        BeadEvent::StepSucceeded { attempt, step } => {
            if attempt == record.stamp() {
                record.failures.remove(&step);
            }
        }
        BeadEvent::CheckRerun(rerun) => record.note_rerun(rerun),
        BeadEvent::TriesGranted => record.grant_tries(),
        BeadEvent::Decided { session, decisions } => {
            record.store_decisions(&session, decisions);
        }
        BeadEvent::Retried { session, decisions } => {
            if record.store_decisions(&session, decisions) {
                record.forgive_failures();
            }
        }
        BeadEvent::GateChanged { session, gate } => record.note_gate(&session, gate),
        BeadEvent::Published { session, view } => record.note_published(&session, view),
        BeadEvent::Told { session, told } => record.note_told(&session, told),
        BeadEvent::AgentBriefed { session, task, heard } => {
            record.note_briefing(&session, task, &heard);
        }
        BeadEvent::SessionPruned(session) => record.forget_session(&session),
        BeadEvent::VerifySeen => record.needs_verify = true,
        BeadEvent::VerifyWaived => record.needs_verify = false,
        BeadEvent::Stack(event) => record.apply_to_stack(event),
        BeadEvent::Talk(event) => record.talk.apply(event),
        BeadEvent::Judged { judgement, is_new } => record.criticism.note(*judgement, is_new),
        BeadEvent::MergedByHand => record.is_merged_by_hand = true,
        BeadEvent::MergeProven(head) => record.proven_head = Some(head),
    }
    record
}

/// A claim begins the record anew. Only the tries at beginning go on counting, so that a bead that
/// can never start is not claimed without end, and the branch is still built on what it was.
fn claimed(earlier: BeadRecord, claim: Claim, bead: Bead) -> BeadRecord {
    let mut record = BeadRecord::new(earlier.id);
    let Stack { mut layers, base, moves, lost_proposals, .. } = earlier.stack;
    layers.retain(|layer| base.is_some() && layer.head.is_some());
    record.stack = Stack { layers, base, moves, lost_proposals, ..Stack::default() };
    record.prefix = earlier.prefix;
    record.bead = bead;
    record.session = Some(claim.session.clone());
    record.claim = Some(claim);
    record.failures = earlier.failures;
    record.failures.retain(|step, _| Step::BEGINNING.contains(step));
    record
}

impl BeadRecord {
    pub(crate) fn claim_mut(&mut self, session: &BeadId) -> Option<&mut Claim> {
        self.claim.as_mut().filter(|claim| claim.session == *session)
    }

    fn confirm_claim(&mut self, session: &BeadId) {
        if let Some(claim) = self.claim_mut(session) {
            claim.is_confirmed = true;
            self.failures.remove(&Step::Claim);
        }
    }

    fn adopt(&mut self, claim: Claim) {
        if self.claim.is_none() {
            // The session's attempts are taken in again, this time for the claim too.
            self.session = Some(claim.session.clone());
            self.epoch = 0;
            self.claim = Some(Claim { is_confirmed: true, ..claim });
            self.claim_end = None;
        }
    }

    fn end_claim(&mut self, session: &BeadId, end: ClaimEnd) {
        let Some(claim) = self.claim.take_if(|claim| claim.session == *session) else { return };
        self.failures.retain(|step, failure| match end.cause {
            // These say why work that came after the merge is still in the worktree.
            EndCause::Merged => {
                *step == Step::Reap || failure.code() == Some(Code::PullRequestEnded)
            }
            EndCause::Released => !claim.has_attempt() && Step::BEGINNING.contains(step),
            EndCause::Closed | EndCause::GivenUp | EndCause::Lost => false,
        });
        let is_given_back = matches!(end.cause, EndCause::Released | EndCause::GivenUp);
        if is_given_back && self.session.as_ref() == Some(session) {
            self.session = None;
            self.epoch = 0;
        }
        self.claim_end = Some(end);
    }

    fn take_given_bead(&mut self, bead: Bead) {
        if bead.has_only_id() {
            return;
        }
        // A job that is older than a person's edit would pass for a script's undoing of it.
        let updated_at = |bead: &Bead| bead.text("updated_at").parse::<Timestamp>().ok();
        let is_outdated = updated_at(&bead).is_some_and(|at| Some(at) < updated_at(&self.bead));
        match &mut self.claim {
            Some(claim) if !is_outdated => claim.edits.note(&self.bead, &bead),
            Some(_) => {}
            None => self.bead = bead,
        }
    }

    fn note_gate(&mut self, session: &BeadId, gate: Option<Gate>) {
        if let Some(claim) = self.claim_mut(session) {
            claim.gate = gate;
        }
    }

    fn note_published(&mut self, session: &BeadId, view: SessionView) {
        if let Some(claim) = self.claim_mut(session) {
            claim.published = Some(view);
        }
    }

    fn forget_session(&mut self, session: &BeadId) {
        if self.claim.is_none() && self.session.take_if(|own| own == session).is_some() {
            self.epoch = 0;
        }
    }

    fn choose_session(&mut self, session: BeadId) {
        if self.session.as_ref() != Some(&session) {
            self.session = Some(session);
            self.epoch = 0;
            self.criticism = Default::default();
            if let Some(presentation) = &mut self.talk.presentation {
                presentation.description.epoch = 0;
            }
        }
    }

    /// A new attempt outdates all that the steps have stored, but its pull request is the same one.
    fn follow_latest_attempt(&mut self, session: &BeadId, epoch: u32, is_by_hand: bool) {
        if self.session.as_ref() != Some(session) || epoch == self.epoch {
            return;
        }
        self.epoch = epoch;
        self.land = None;
        self.reap = None;
        self.failures.clear();
        let open = self.pr.take().filter(|pr| pr.number.is_some() && pr.state == PrState::Open);
        self.pr = open.map(|pr| Pr { report: None, ..pr });

        let Some(claim) = self.claim_mut(session) else { return };
        if epoch == claim.decisions.epoch {
            return;
        }
        let is_withdrawn = epoch < claim.decisions.epoch;
        let state_before = claim.state_before_attempt.replace(claim.state().clone());
        claim.awaited_epoch = claim.awaited_epoch.min(epoch);
        claim.decisions.epoch = epoch;
        claim.round_runs.retain(|run| run.epoch <= epoch);
        if let (Some(round), false) = (&claim.decisions.round, is_withdrawn || is_by_hand) {
            claim.round_runs.push(round.run_by(epoch, claim.decisions.rounds));
        }
        if is_withdrawn {
            claim.state_before_attempt = None;
            claim.decisions.state = state_before.filter(BeadState::is_restart).unwrap_or_default();
        } else if !(is_by_hand && *claim.state() == BeadState::InReview) {
            // A command that someone runs on work in review leaves it in review.
            claim.decisions.state = BeadState::UnderWay;
        }
    }

    fn note_awaited(&mut self, attempt: &AttemptStamp) {
        if *attempt == self.stamp()
            && let Some(session) = &attempt.session
            && let Some(claim) = self.claim_mut(session)
        {
            claim.awaited_epoch = attempt.epoch;
        }
    }

    fn note_offer(&mut self, session: &BeadId, head: String) {
        if let Some(claim) = self.claim_mut(session) {
            claim.offered_head = Some(head);
        }
    }

    fn note_landing(&mut self, attempt: &AttemptStamp, land: Land, pr: Option<Pr>) {
        if *attempt != self.stamp() {
            return;
        }
        let is_new_commit = self.land.as_ref().is_some_and(|earlier| earlier.head != land.head);
        if land.outcome == LandOutcome::Landed {
            self.stack.needs_proposal = false;
        }
        self.land = Some(land);
        self.pr = pr;
        self.forget_reap();
        if is_new_commit || self.is_landing_done() {
            self.failures.remove(&Step::Land);
        }
        if self.is_landing_done() {
            self.failures.remove(&Step::Critic);
            self.failures.remove(&Step::Script);
        }
    }

    fn note_pull_request(&mut self, mut pr: Pr) {
        if let Some(report) = &mut pr.report {
            self.follow_base(report);
        }
        if pr.state == PrState::Merged && !self.is_pull_request_merged() {
            // Someone may have made the worktree again during the review.
            self.forget_reap();
        }
        self.pr = Some(pr);
        self.failures.remove(&Step::ReadPullRequest);
    }

    fn note_reap(&mut self, attempt: &AttemptStamp, reap: Reap) {
        let was_removed = self.reap.as_ref().is_some_and(|it| it.outcome == ReapOutcome::Removed);
        let is_news = !(was_removed && reap.outcome == ReapOutcome::Absent);
        if *attempt == self.stamp() && self.claim.is_some() && is_news {
            self.reap = Some(reap);
        }
    }

    fn forget_reap(&mut self) {
        self.reap = None;
        self.failures.remove(&Step::Reap);
    }

    fn note_failure(&mut self, step: Step, error: JobError, at: Timestamp, rules: RetryRules) {
        // The attempt's own files say how the agent ended.
        if Remedy::for_error(&error) == Remedy::Nothing || error.is_of_the_exit() {
            return;
        }
        let is_followed = match step {
            Step::Claim => true,
            Step::Land => self.session.is_some(),
            // What a person tries on work in review must not stand in the way of a later round.
            Step::AddWorktree | Step::Start => {
                self.claim.as_ref().is_some_and(|claim| *claim.state() != BeadState::InReview)
            }
            _ => self.claim.is_some(),
        };
        // A forge that stays down is polled all night, and that must write nothing.
        let is_repeated_poll = step == Step::ReadPullRequest
            && self.failure(step).is_some_and(|earlier| earlier.error.code == error.code);
        if is_followed && !is_repeated_poll {
            let failure =
                Failure::after(self.failures.get(&step), error, self.session.clone(), at, rules);
            self.failures.insert(step, failure);
        }
    }

    /// A person who retries a bead that waits for its verify has said to go on without.
    fn forgive_failures(&mut self) {
        if self.failure(Step::Land).and_then(Failure::code) == Some(Code::VerifyMissing) {
            self.needs_verify = false;
        }
        self.failures.clear();
    }

    fn grant_tries(&mut self) {
        if self.claim.is_none() {
            self.failures.retain(|step, _| !Step::BEGINNING.contains(step));
        }
        self.failures.remove(&Step::Claim);
        for failure in self.failures.values_mut() {
            failure.reset_tries();
        }
    }

    /// Says whether the decisions were stored. Those about an earlier attempt are not.
    fn store_decisions(&mut self, session: &BeadId, decisions: Decisions) -> bool {
        match self.claim_mut(session) {
            Some(claim) if claim.decisions.epoch == decisions.epoch => {
                claim.decisions = decisions;
                true
            }
            _ => false,
        }
    }
}
