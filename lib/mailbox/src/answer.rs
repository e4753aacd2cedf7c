//! The result of a request.

use std::collections::BTreeMap;

use grid_model::report::{FailureClass, Usage, word};
use grid_model::{Code, Problem, Versioned, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::{ChildTask, OperationSummary};
use crate::request::{Decision, Operation, OperationId, OperationKind};

/// A limit below this could not hold the fields that are never cut.
const LEAST_BYTES: usize = 1024;
/// What a result's file has besides the result: the version and a line break.
const FRAMING_BYTES: usize = r#""v":1,"#.len() + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed,
    Cancelled,
    Refused,
    /// The operation may have taken effect, and is never done again.
    Unknown,
    /// The request has been taken for an operation of another name, which has its own result.
    Accepted,
}

/// The result of a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub outcome: Outcome,
    /// The error, as `message` and `hint` explain it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The commit that holds a child's work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// The closing message of a turn or a child.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<FailureClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The operation that a cancel or a wait was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<OperationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_outcome: Option<Outcome>,
    /// Whether the target of a cancel had not come yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_advance: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// Why a tool call is denied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildTask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<OperationKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<OperationId>,
    /// The journal's cursor just before the operation was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
    /// A hash that is the same for requests with equal bodies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// How many bytes each field that was cut has lost.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub omitted: BTreeMap<String, usize>,
}

impl Versioned for Answer {
    const VERSION: u64 = 1;
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            code: None,
            message: None,
            hint: None,
            head: None,
            text: None,
            class: None,
            usage: None,
            target: None,
            target_outcome: None,
            in_advance: false,
            approval: None,
            decision: None,
            reason: None,
            child: None,
            op: None,
            operation: None,
            after: None,
            digest: None,
            omitted: BTreeMap::new(),
        }
    }
}

impl Answer {
    pub fn done() -> Self {
        Outcome::Done.into()
    }

    pub fn failed(code: Code, message: impl Into<String>) -> Self {
        Self::of_problem(Outcome::Failed, code.error(message.into()))
    }

    pub fn refused(code: Code, message: impl Into<String>) -> Self {
        Self::of_problem(Outcome::Refused, code.error(message.into()))
    }

    pub fn cancelled(message: impl Into<String>) -> Self {
        Self::of_problem(Outcome::Cancelled, Code::AgentCancelled.error(message.into()))
    }

    /// The result of the work that is open when its session is stopped.
    pub fn stopped() -> Self {
        Self::cancelled("the session was stopped")
    }

    pub fn unknown(message: impl Into<String>) -> Self {
        Self::of_problem(Outcome::Unknown, Code::OutcomeUnknown.error(message.into()))
    }

    pub fn of_problem(outcome: Outcome, problem: Problem) -> Self {
        Self {
            code: Some(problem.code.name().into()),
            message: Some(problem.message),
            hint: problem.hint,
            ..outcome.into()
        }
    }

    /// The result of a cancel or a wait, whose target has ended with `outcome`.
    pub(crate) fn of_target(target: &OperationId, outcome: Outcome) -> Self {
        let answer = match outcome {
            Outcome::Unknown => Self::unknown(format!("what became of {target} is not known")),
            _ => Self::done(),
        };
        Self { target: Some(target.clone()), target_outcome: Some(outcome), ..answer }
    }

    /// The error that this result reports, if any.
    pub fn problem(&self) -> Option<Problem> {
        if matches!(self.outcome, Outcome::Done | Outcome::Accepted) {
            return None;
        }
        let unless_empty = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let code = self.code.as_deref().and_then(Code::from_name).unwrap_or(Code::StepFailed);
        let mut problem = code.error(unless_empty(&self.message).unwrap_or(word(self.outcome)));
        problem.hint = unless_empty(&self.hint);
        Some(problem)
    }

    /// Whether this is the result of a request with that body. An operation that was cancelled
    /// before it arrived has no digest, and its result stands for any body.
    pub fn is_of(&self, body: &Operation) -> bool {
        match &self.digest {
            Some(digest) => *digest == body.digest(),
            None => self.outcome == Outcome::Cancelled,
        }
    }

    /// The result as people and scripts are shown it.
    pub fn without_digest(&self) -> Self {
        Self { digest: None, ..self.clone() }
    }

    /// Cuts the largest fields until the result's file is no larger than `limit`.
    pub(crate) fn fitted(mut self, limit: usize) -> Self {
        let room = limit.max(LEAST_BYTES) - FRAMING_BYTES;
        while let excess @ 1.. = json_size(&self).saturating_sub(room) {
            let Some((field, lost)) = self.cut_largest_field(excess) else { break };
            *self.omitted.entry(field.into()).or_default() += lost;
        }
        self
    }

    /// Shortens a text, or removes `child`. Returns the field's name and how many bytes it lost.
    fn cut_largest_field(&mut self, excess: usize) -> Option<(&'static str, usize)> {
        let child_size = self.child.as_ref().map_or(0, json_size);
        let texts = [
            ("message", &mut self.message),
            ("hint", &mut self.hint),
            ("text", &mut self.text),
            ("reason", &mut self.reason),
        ];
        let largest = texts
            .into_iter()
            .filter_map(|(name, text)| Some((name, text.as_mut()?)))
            .max_by_key(|(_, text)| json_size(text));
        match largest {
            Some((name, text)) if !text.is_empty() && json_size(text) > child_size => {
                // Escapes make the text longer in the file than it is.
                let size = json_size(text);
                let kept = text::head(text, text.len() * size.saturating_sub(excess) / size).len();
                Some((name, text.split_off(kept).len()))
            }
            _ => self.child.take().map(|_| ("child", child_size)),
        }
    }
}

fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// An operation's result, or else its state.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum OperationReport {
    Ended(Box<Answer>),
    Open(Box<OperationSummary>),
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn child(folders: usize) -> ChildTask {
        ChildTask {
            label: "a".into(),
            bead: "app-t1".parse().unwrap(),
            session: "app-s1".parse().unwrap(),
            branch: "grid/app-t1".into(),
            worktree: "/w".into(),
            start: "abc".into(),
            context: None,
            left_out: vec!["x".into(); folders],
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 64, ..Default::default()
        })]

        #[test]
        fn a_result_fits_with_its_framing_and_says_what_it_lost(
            text in "[a\u{1}é\"]{0,3000}",
            folders in 0usize..300,
            limit in 1024usize..4000,
        ) {
            let dir = tempfile::tempdir().unwrap();
            let path = dir.path().join("result");
            let whole = Answer { text: Some(text.clone()), child: Some(child(folders)), ..Answer::done() };
            let answer = whole.fitted(limit);
            grid_sys::store::write_cache(&path, &answer).unwrap();
            prop_assert!(path.metadata().unwrap().len() as usize <= limit);

            let lost = |field: &str| answer.omitted.get(field).copied().unwrap_or(0);
            let kept = answer.text.as_deref().unwrap();
            prop_assert!(text.starts_with(kept) && kept.len() + lost("text") == text.len());
            prop_assert_eq!(answer.child.is_some(), lost("child") == 0);
        }
    }
}
