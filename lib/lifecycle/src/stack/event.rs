//! The events that change a bead's place in a stack.

use grid_model::BeadId;
use grid_model::report::{Land, LandOutcome};
use jiff::Timestamp;

use super::state::{Combined, Layer, LostProposal, Setback, SetbackKind};
use crate::failure::Step;
use crate::findings::evidence_of_move;
use crate::record::BeadRecord;
use crate::round::{Round, RoundCause};
use crate::state::BeadState;

#[derive(Clone, Debug)]
pub enum StackEvent {
    /// The bead has been claimed while these prerequisites are in review.
    ClaimedOn(Vec<BeadId>),
    /// A rehearsal found that the bead has to be built on this one.
    Tied(BeadId),
    /// A rehearsal found that the bead does not go with the base as that is now.
    FellBehind,
    /// This stack base holds these layers, and is about to be pushed.
    BaseBuilt {
        base: String,
        layers: Vec<Layer>,
        is_behind: bool,
    },
    /// A restack is about to push `to`, which only takes in merges that `from` lacks.
    EqualHeadMade {
        from: String,
        to: String,
    },
    /// The branch is at this commit, which holds its base.
    Restacked {
        head: String,
    },
    SetBack {
        head: String,
        base_branch: String,
        kind: SetbackKind,
    },
    /// The pull request targets the real base, and the stack base's branch is deleted.
    Unstacked,
    ProposalLost(LostProposal),
    /// The bead has a worktree, and its change is to be landed once more.
    ReadyToPropose,
    /// The bead has a worktree on a fresh branch. With `unapplied`, that branch lacks the change,
    /// which is the one between those two commits.
    Moved {
        base: Option<String>,
        layers: Vec<Layer>,
        unapplied: Option<(String, String)>,
        at: Timestamp,
    },
    Combined(Option<Combined>),
    MergedOtherwise(Vec<String>),
}

impl BeadRecord {
    pub(crate) fn apply_to_stack(&mut self, event: StackEvent) {
        let stack = &mut self.stack;
        match event {
            StackEvent::ClaimedOn(beads) => {
                for bead in beads {
                    self.add_layer(Layer::dependency(bead));
                }
            }
            StackEvent::Tied(bead) => {
                self.add_layer(Layer { is_tie: true, ..Layer::dependency(bead) });
            }
            StackEvent::FellBehind => stack.is_behind = true,
            StackEvent::BaseBuilt { base, layers, is_behind } => {
                stack.base = Some(base);
                stack.layers = layers;
                stack.is_behind = is_behind;
            }
            StackEvent::EqualHeadMade { from, to } => {
                if !stack.equal_heads.contains(&from) {
                    stack.equal_heads = vec![from];
                }
                stack.equal_heads.push(to);
            }
            StackEvent::Restacked { head } => self.note_restack(head),
            StackEvent::SetBack { head, base_branch, kind } => {
                let number = stack.setback.as_ref().map_or(1, |earlier| earlier.number + 1);
                stack.setback = Some(Setback { number, head, base_branch, kind });
                stack.is_behind = true;
                self.forget_report();
            }
            StackEvent::Unstacked => {
                stack.base = None;
                stack.layers.retain(|layer| layer.head.is_none());
            }
            StackEvent::ProposalLost(lost) => {
                if !stack.has_lost(Some(lost.number)) {
                    stack.lost_proposals.push(lost);
                    stack.needs_proposal = true;
                }
            }
            StackEvent::ReadyToPropose => self.forget_proposal(),
            StackEvent::Moved { base, layers, unapplied, at } => {
                self.note_move(base, layers);
                if let Some((from, to)) = unapplied {
                    self.ask_to_redo(&from, &to, at);
                }
            }
            StackEvent::Combined(combined) => stack.combined = combined,
            StackEvent::MergedOtherwise(paths) => stack.merged_otherwise = paths,
        }
    }

    fn add_layer(&mut self, layer: Layer) {
        if self.stack.layers.iter().all(|known| known.bead != layer.bead) {
            self.stack.layers.push(layer);
        }
    }

    /// The new head counts as a landing, from which the next decision takes it.
    fn note_restack(&mut self, head: String) {
        self.stack.is_behind = false;
        if self.pushed_head() != Some(&head) {
            let outcome = LandOutcome::Landed;
            self.land = Some(Land { outcome, head: Some(head), pushed: true, ..Land::default() });
        }
        self.forget_report();
    }

    fn forget_report(&mut self) {
        if let Some(pr) = &mut self.pr {
            pr.report = None;
        }
    }

    /// Leaves the bead as it was before its work first landed.
    fn forget_proposal(&mut self) {
        self.stack.needs_proposal = false;
        self.land = None;
        self.talk.shown = None;
        self.pr = None;
        self.reap = None;
        self.failures.retain(|step, _| *step == Step::Session);
        if let Some(claim) = &mut self.claim {
            claim.offered_head = None;
            claim.decisions.state = BeadState::UnderWay;
            claim.decisions.proposed_head = None;
            claim.decisions.forge_lags_until = None;
        }
    }

    fn note_move(&mut self, base: Option<String>, layers: Vec<Layer>) {
        self.forget_proposal();
        self.stack.moves += 1;
        self.stack.base = base;
        self.stack.layers = layers;
        self.stack.is_behind = false;
        self.stack.equal_heads.clear();
        self.stack.combined = None;
    }

    fn ask_to_redo(&mut self, from: &str, to: &str, at: Timestamp) {
        let Some(claim) = &mut self.claim else { return };
        let decisions = &mut claim.decisions;
        let evidence = [(RoundCause::Stack, evidence_of_move(from, to))].into();
        decisions.round =
            Some(Round { evidence, after_epoch: decisions.epoch, ..Round::default() });
        decisions.rounds += 1;
        let reason = "its change conflicts without the work that it was built on".into();
        decisions.state = BeadState::Restart { at, reason };
    }
}
