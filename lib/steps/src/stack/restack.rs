//! Bringing a branch and its pull request up to date with the beads beneath it.
//!
//! A restack builds the stack base anew, merges that into the branch, verifies a tree that is new,
//! and pushes. With nothing left beneath, it then retargets the pull request and deletes the stack
//! base. Each part does nothing if it has been done, so a restack can be killed anywhere.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_forge::{Forge, Found, Target};
use grid_git::{FetchedBase, Merged, Repo, TrialOutcome};
use grid_lifecycle::{
    BeadEvent, BeadRecord, Beneath, MergeOrder, RestackCause, SetbackKind, StackEvent, Step,
    TalkEvent, Verified,
};
use grid_model::report::PrState;
use grid_model::{BeadId, Code, Job, text};
use grid_station::{Place, Station};
use grid_sys::Lock;
use grid_trajectory::{About, Effect, Trajectory};
use serde_json::json;

use super::{base, fresh_branch, notes, store, trial};
use crate::beads::withdrawal::ensure_not_withdrawn;
use crate::outcome::run_step;
use crate::talk::public_text::PublicText;
use crate::wakeup::wake_dispatcher;

/// The claimed beads that are stacked or behind, each after those that it is stacked on.
pub fn stacked_beads(station: &Station) -> Result<Vec<BeadId>> {
    let mut records = Vec::new();
    for active in grid_records::active(station)? {
        records.push(active.record?);
    }
    records.retain(|record| {
        let stack = &record.stack;
        record.claim.is_some() && (stack.is_stacked() || stack.is_behind || stack.needs_proposal)
    });
    let order = MergeOrder::of(records.iter().collect());
    Ok(order.records().iter().map(|record| record.id.clone()).collect())
}

/// Restacks the job's bead if that is due, and adds `next`. Says what was done, if anything was.
pub fn restack(station: &Station, job: &mut Job) -> Result<Option<String>> {
    let done = run_step(station, Step::Restack, job, |job, _| restack_if_due(station, job))?;
    let observed = grid_records::observe(station, &job.id()?)?;
    observed.refresh(job)?;
    job.set_key("next", &observed.next(station).command_for(&observed.record.id));
    if done.is_some() {
        wake_dispatcher(station);
    }
    Ok(done)
}

fn restack_if_due(station: &Station, job: &mut Job) -> Result<Option<String>> {
    let place = station.place(&job.bead()?)?;
    let step = place.begin_step(station)?;
    let record = grid_records::read(station, &place.bead)?;
    let beneath = grid_records::beneath(station, &record)?;
    let Some(cause) = beneath.due_restack(&record) else { return Ok(None) };
    place.ensure_vacant()?;
    ensure_not_withdrawn(station, &record.id)?;

    let repo = &Repo::open(station, &place.substation)?;
    let forge = grid_forge::choose(station, &repo.urls()?)?;
    let mut open = None;
    if let Some(forge) = &forge {
        open = forge.find(&record.branch())?.into_iter().find(|it| it.pr.state == PrState::Open);
    }
    let base = repo.fetch_branches(Duration::ZERO)?;
    let has_ended = forge.is_some() && open.is_none();
    let needs_open_one = !matches!(cause, RestackCause::Detached(_) | RestackCause::LostProposal);
    if has_ended && needs_open_one {
        return read_the_end(station, job, &record);
    }
    let Some(head) = base.tip_of(&record.branch()).map(String::from) else {
        return read_the_end(station, job, &record);
    };
    let about = About::job(job);
    let mut run =
        Restack { station, repo, forge, open, place, step, base, beneath, record, head, about };
    let done = match &cause {
        RestackCause::Detached(from) => fresh_branch::move_change(&run, from)?,
        RestackCause::LostProposal => run.propose_again()?,
        _ => match run.undo_foreign_commits()? {
            Some(remark) => format!("{}. {remark}", run.follow(&cause)?),
            None => run.follow(&cause)?,
        },
    };
    Ok(Some(done))
}

/// The pull request has ended since it was last read. What became of it decides.
fn read_the_end(station: &Station, job: &mut Job, record: &BeadRecord) -> Result<Option<String>> {
    if let Some(problem) = crate::pr::read_prs(station, &mut [job]).remove(0) {
        bail!(problem);
    }
    if grid_records::read(station, &record.id)? == *record {
        let branch = record.branch();
        let hint = format!("`grid-worktree add {} | grid-land` proposes it again", record.id);
        bail!(Code::RemoteFailed.error(format!("{branch} or its pull request is gone")).hint(hint));
    }
    Ok(None)
}

/// One restack of one bead, under the bead's step lock.
pub(super) struct Restack<'a> {
    pub(super) station: &'a Station,
    pub(super) repo: &'a Repo<'a>,
    pub(super) forge: Option<Box<dyn Forge + 'a>>,
    /// The bead's open pull request.
    pub(super) open: Option<Found>,
    pub(super) place: Place,
    pub(super) step: Lock,
    pub(super) base: FetchedBase,
    pub(super) beneath: Beneath,
    pub(super) record: BeadRecord,
    /// Where the remote has the bead's branch.
    pub(super) head: String,
    about: About,
}

impl Restack<'_> {
    fn store(&mut self, events: impl IntoIterator<Item = StackEvent>) -> Result<()> {
        self.record = store(self.station, &self.record.id, events)?;
        Ok(())
    }

    fn follow(&mut self, cause: &RestackCause) -> Result<String> {
        let earlier = self.record.stack.base.as_deref();
        let new_base = base::build(self.repo, &self.base, &self.beneath, &self.record, earlier)?;
        let merged = self.merge_and_verify(&new_base, cause)?;
        self.announce_ties()?;
        let layers = self.beneath.current_layers(&self.record);
        let is_on_others = !layers.is_empty();
        let mut events = Vec::new();
        if self.record.stack.is_stacked() {
            events.push(StackEvent::BaseBuilt { base: new_base.clone(), layers, is_behind: true });
        }
        let tree = match merged {
            Ok(tree) => tree,
            Err(setback) => return self.set_back(&new_base, events, setback),
        };

        let id = self.record.id.clone();
        let mut new_head = self.head.clone();
        if !self.repo.is_ancestor(&new_base, &self.head)? {
            let message = format!("Merge the work that {id} is built on\n");
            new_head = self.repo.commit_as_user(&tree, &[&self.head, &new_base], &message)?;
            if *cause == RestackCause::Turn {
                let from = self.head.clone();
                let to = new_head.clone();
                events.push(StackEvent::EqualHeadMade { from, to });
            }
        }
        self.repo.keep_commits(&[(&id, &new_head)])?;
        self.store(events)?;
        self.note_verified(&tree, &new_head)?;
        self.push(if is_on_others { Some(&new_base) } else { None }, &new_head)?;
        if is_on_others {
            self.target_stack_base()?;
            self.store([StackEvent::Restacked { head: new_head }])?;
            return Ok(format!("restacked, as {cause}"));
        }
        if self.record.stack.is_stacked() {
            let draft = self.station.settings.land.draft;
            self.retarget(Target { base: &self.base.base.branch, draft })?;
            base::delete_if_present(self.repo, &self.base, &self.record)?;
        }
        self.store([StackEvent::Restacked { head: new_head }, StackEvent::Unstacked])?;
        Ok(format!("restacked on {}, where it can now be merged", self.base.base.branch))
    }

    /// A tree that has changed has just passed. One that has not is as good as the commit before.
    fn note_verified(&self, tree: &str, new_head: &str) -> Result<()> {
        let Some(command) = &self.station.settings.land.verify else { return Ok(()) };
        let is_unchanged = self.base.tree_of(&self.record.branch()) == Some(tree);
        let command = match &self.record.talk.verified {
            Some(before) if is_unchanged && before.head == self.head => before.command.clone(),
            _ if is_unchanged => return Ok(()),
            _ => {
                let secrets = self.repo.secrets_at(&self.place)?;
                PublicText::new(self.station, &self.place, |it| secrets.masked(it)).masked(command)
            }
        };
        let verified = TalkEvent::Verified(Verified { command, head: new_head.into() });
        grid_records::update(self.station, &self.record.id, &[BeadEvent::Talk(verified)]).map(drop)
    }

    /// The branch's tree with the new base merged in, or what its agent has to mend.
    fn merge_and_verify(
        &self,
        new_base: &str,
        cause: &RestackCause,
    ) -> Result<Result<String, SetbackKind>> {
        let tree = match self.repo.merge(&self.head, new_base)? {
            Merged::Tree(tree) => tree,
            Merged::Conflict(paths) => return Ok(Err(SetbackKind::Conflict { paths })),
        };
        // A rehearsal may have found fault with the very tree that the branch has.
        let is_unchanged = self.base.tree_of(&self.record.branch()) == Some(&tree);
        if is_unchanged && *cause != RestackCause::Behind {
            return Ok(Ok(tree));
        }
        let id = &self.record.id;
        if self.station.settings.land.verify.is_none() {
            if self.record.needs_verify && !is_unchanged {
                let message = format!("{id} was begun under a land.verify, and there now is none");
                bail!(Code::VerifyMissing.error(message).hint("bring the setting back"));
            }
            return Ok(Ok(tree));
        }
        let mut beads = self.beneath.unmerged(&self.record);
        beads.push(&self.record);
        let name = format!("{id}.restack");
        let place = trial::place_for(self.station, &self.place.substation, &name, &beads)?;
        if self.repo.verify_tree(&place, &self.base, &tree)? != TrialOutcome::Failed {
            return Ok(Ok(tree));
        }
        // The round quotes the bead's own log.
        let log = self.station.log_path(&place.bead, "verify");
        grid_sys::store::rename(&log, &self.station.log_path(id, "verify"))?;
        let base_tree = self.repo.tree_of(new_base)?;
        if self.repo.verify_tree(&place, &self.base, &base_tree)? == TrialOutcome::Failed {
            let message = format!("the work beneath {id} fails land.verify by itself");
            bail!(
                Code::BaseFails.error(message).hint(format!("the output is in {}", log.display()))
            );
        }
        Ok(Err(SetbackKind::VerifyFailed))
    }

    /// Publishes the new base alone, for the agent to merge in a round.
    fn set_back(
        &mut self,
        new_base: &str,
        events: Vec<StackEvent>,
        kind: SetbackKind,
    ) -> Result<String> {
        let mut base_branch = self.base.base.branch.clone();
        if self.record.stack.is_stacked() {
            base_branch = self.record.stack_base_branch();
            self.repo.keep_commits(&[(&self.record.id, new_base)])?;
            self.store(events)?;
            self.push(Some(new_base), &self.head)?;
            self.target_stack_base()?;
        }
        let trouble = match &kind {
            SetbackKind::Conflict { paths } => format!("conflicts in {}", text::some_of(paths)),
            SetbackKind::VerifyFailed => "fails land.verify".into(),
        };
        let done = format!("it needs a round, since with {base_branch} it {trouble}");
        self.store([StackEvent::SetBack { head: self.head.clone(), base_branch, kind }])?;
        Ok(done)
    }

    /// Moves the bead's branch, and its stack base's if one is given.
    fn push(&self, stack_base: Option<&str>, head: &str) -> Result<()> {
        let branch = self.record.branch();
        let base_branch = self.record.stack_base_branch();
        let mut branches = Vec::new();
        if let Some(commit) = stack_base
            && self.base.tip_of(&base_branch) != stack_base
        {
            branches.push((base_branch.as_str(), commit));
        }
        if head != self.head {
            branches.push((branch.as_str(), head));
        }
        if branches.is_empty() {
            return Ok(());
        }
        let trajectory = Trajectory::of(self.station);
        let basis = "its step was cut short, and is being done again";
        trajectory.acknowledge(
            "restack",
            &self.about,
            grid_trajectory::EffectOutcome::Unknown,
            basis,
        );
        let detail = json!({ "branch": branch, "head": head, "stack_base": stack_base });
        let push = || self.repo.push_merges(&branches);
        trajectory.effect(&Effect::new("restack", &self.about), detail, push, |()| json!({}))?;
        if head != self.head {
            self.repo.note_restack(&self.place, &self.head, head)?;
        }
        Ok(())
    }

    fn target_stack_base(&self) -> Result<()> {
        let branch = self.record.stack_base_branch();
        if self.open.as_ref().is_some_and(|open| open.base != branch) {
            self.retarget(Target { base: &branch, draft: true })?;
        }
        Ok(())
    }

    fn retarget(&self, target: Target) -> Result<()> {
        match (&self.forge, self.open.as_ref().and_then(|open| open.pr.number)) {
            (Some(forge), Some(number)) => forge.retarget(number, target),
            _ => Ok(()),
        }
    }

    /// Tells both pull requests of each tie that no stack base holds yet.
    fn announce_ties(&self) -> Result<()> {
        let Some(forge) = &self.forge else { return Ok(()) };
        for layer in self.record.stack.layers.iter().filter(|it| it.is_tie && it.head.is_none()) {
            let Some(earlier) = self.beneath.get(&layer.bead) else { continue };
            let comment = notes::for_tie(&self.record, earlier);
            for number in [&self.record, earlier].iter().filter_map(|it| it.pr.as_ref()?.number) {
                forge.comment_once(number, &comment)?;
            }
        }
        Ok(())
    }

    /// Takes out of the stack base what somebody has put there, as by merging the draft into it. The
    /// branch takes that in at once, or a later merge would take its own change out too. Says so, if
    /// there was anything.
    fn undo_foreign_commits(&mut self) -> Result<Option<String>> {
        let id = self.record.id.clone();
        let (Some(own), Some(tip)) =
            (&self.record.stack.base, self.base.tip_of(&self.record.stack_base_branch()))
        else {
            return Ok(None);
        };
        if self.repo.is_ancestor(tip, own)? {
            return Ok(None);
        }
        let remark = notes::for_foreign_commits(&self.record, tip);
        if let Some(forge) = &self.forge
            && let Some(number) = self.open.as_ref().and_then(|open| open.pr.number)
        {
            forge.comment_once(number, &remark)?;
        }
        let start = self.repo.merge_base(&self.head, own)?.unwrap_or(own.clone());
        let is_behind = self.record.stack.is_behind || start != *own;
        let message = format!("Take out what was merged into the stack base of {id}\n");
        let base = self.repo.commit_as_user(&self.repo.tree_of(&start)?, &[tip, own], &message)?;
        let tree = self.repo.tree_of(&self.head)?;
        let message = format!("Keep the change of {id}\n");
        let head = self.repo.commit_as_user(&tree, &[&self.head, &base], &message)?;
        self.repo.keep_commits(&[(&id, &head)])?;
        self.push(Some(&base), &head)?;
        let from = std::mem::replace(&mut self.head, head.clone());
        let layers = self.record.stack.layers.clone();
        self.store([
            StackEvent::EqualHeadMade { from, to: head.clone() },
            StackEvent::Restacked { head },
            StackEvent::BaseBuilt { base, layers, is_behind },
        ])?;
        Ok(Some(remark))
    }

    /// Gives the bead its worktree back, from which a landing opens a new pull request.
    fn propose_again(&mut self) -> Result<String> {
        base::restore(self.station, self.repo, &self.base, &self.record)?;
        self.undo_foreign_commits()?;
        grid_git::add(self.station, &self.place, &self.step)?;
        fresh_branch::store_unproposed(self.station, &self.record.id, StackEvent::ReadyToPropose)?;
        Ok(match self.record.stack.lost_proposals.last() {
            Some(lost) => format!("it is proposed again, since #{} {}", lost.number, lost.reason),
            None => "it is proposed again".into(),
        })
    }
}
