//! A check that has failed is run once more before anyone is blamed.

use grid_model::pr::{Check, CheckState, Report};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::record::BeadRecord;

/// How long a forge may go on showing the failed run of a check that it was asked to run again.
const RERUN_LAG: SignedDuration = SignedDuration::from_mins(10);

/// A check that the forge was asked to run again. It is stored before the forge is asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rerun {
    pub check: String,
    pub head: String,
    /// The link of the run that failed.
    pub url: Option<String>,
    pub at: Timestamp,
    pub is_refused: bool,
}

impl BeadRecord {
    fn rerun_of(&self, check: &Check, head: &str) -> Option<&Rerun> {
        self.reruns.iter().find(|rerun| rerun.check == check.name && rerun.head == head)
    }

    fn may_be_rerun(&self, check: &Check, head: &str) -> bool {
        let is_its_own = check.is_red() && !check.is_red_on_base_too();
        is_its_own && check.rerun.is_some() && self.rerun_of(check, head).is_none()
    }

    /// The failed checks that are to be run again now. A forge does that only for a whole run that
    /// has ended.
    pub fn checks_to_rerun(&self) -> Vec<&Check> {
        let report = self.pr.as_ref().and_then(|pr| pr.report.as_ref());
        let (Some(report), true) = (report, self.is_in_review()) else { return Vec::new() };
        let has_run_ended = |check: &Check| {
            let mut same_run = report.checks.iter().filter(|other| other.rerun == check.rerun);
            same_run.all(|other| other.state != CheckState::Pending)
        };
        let is_due =
            |check: &&Check| self.may_be_rerun(check, &report.head) && has_run_ended(check);
        report.checks.iter().filter(is_due).collect()
    }

    /// Whether a red check is yet to be run again, or the forge is yet to show that.
    pub(crate) fn awaits_rerun(&self, check: &Check, report: &Report, now: Timestamp) -> bool {
        match self.rerun_of(check, &report.head) {
            Some(rerun) => {
                let is_recent = now.duration_since(rerun.at).abs() < RERUN_LAG;
                !rerun.is_refused && rerun.url == check.url && is_recent
            }
            None => self.is_in_review() && self.may_be_rerun(check, &report.head),
        }
    }

    pub(crate) fn note_rerun(&mut self, rerun: Rerun) {
        self.reruns.retain(|other| other.check != rerun.check || other.head != rerun.head);
        self.reruns.push(rerun);
    }

    /// A base is red until its check has passed. The branch then has to take that base in.
    pub(crate) fn follow_base(&mut self, report: &mut Report) {
        let Some(before) = self.pr.as_ref().and_then(|pr| pr.report.as_ref()) else { return };
        for earlier in before.checks.iter().filter(|check| check.is_red_on_base_too()) {
            let same = report.checks.iter_mut().find(|it| it.name == earlier.name && it.is_red());
            match same {
                Some(check) if check.on_base == Some(CheckState::Passed) => {
                    self.stack.is_behind = true;
                }
                Some(check) => check.on_base = Some(CheckState::Failed),
                None => {}
            }
        }
    }
}
