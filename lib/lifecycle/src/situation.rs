//! All that a decision may rest on.

use grid_model::Code;
use grid_model::report::PrState;
use grid_model::settings::Settings;
use jiff::Timestamp;

use crate::facts::Facts;
use crate::failure::{Failure, Step};
use crate::record::BeadRecord;

#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub(crate) record: &'a BeadRecord,
    pub(crate) facts: &'a Facts,
    pub(crate) settings: &'a Settings,
    pub(crate) now: Timestamp,
}

impl<'a> Situation<'a> {
    /// The failure that keeps the agent's work from landing, and that trying again would not mend.
    pub(crate) fn lasting_landing_failure(&self) -> Option<&'a Failure> {
        let is_reopened = self.record.pr.as_ref().is_some_and(|pr| pr.state == PrState::Open);
        for step in [Step::Land, Step::Critic, Step::Script] {
            let Some(failure) = self.record.failure(step) else { continue };
            let is_outdated = is_reopened && failure.code() == Some(Code::PullRequestEnded);
            if !failure.may_pass() && !is_outdated {
                return Some(failure);
            }
        }
        None
    }
}
