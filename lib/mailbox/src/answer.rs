//! The result of a request.

use grid_model::report::word;
use grid_model::{Code, Problem, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A limit below this could not hold the result's own fields.
const LEAST_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed,
    Cancelled,
    Refused,
    /// It may have taken effect, and is never done again.
    Unknown,
    /// The request has been taken for an operation of another name, which has its own result.
    Accepted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub outcome: Outcome,
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

impl grid_model::Versioned for Answer {
    const VERSION: u64 = 1;
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, more: Map::new() }
    }
}

impl Answer {
    pub fn done() -> Self {
        Outcome::Done.into()
    }

    pub fn refused(code: Code, message: impl Into<String>) -> Self {
        Self::trouble(Outcome::Refused, code, message)
    }

    pub fn cancelled(message: impl Into<String>) -> Self {
        Self::trouble(Outcome::Cancelled, Code::AgentCancelled, message)
    }

    pub fn unknown(message: impl Into<String>) -> Self {
        Self::trouble(Outcome::Unknown, Code::OutcomeUnknown, message)
    }

    pub fn trouble(outcome: Outcome, code: Code, message: impl Into<String>) -> Self {
        Self::from(outcome).with("code", code.name()).with("message", message.into())
    }

    /// Adds a field, unless it is null.
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.more.extend(Some((key.into(), json!(value))).filter(|(_, value)| !value.is_null()));
        self
    }

    pub fn text(&self, key: &str) -> &str {
        self.more.get(key).and_then(Value::as_str).unwrap_or("")
    }

    /// The error that it is, if any.
    pub fn problem(&self) -> Option<Problem> {
        let code = Code::from_name(self.text("code")).unwrap_or(Code::StepFailed);
        let message = Some(self.text("message").into()).filter(|said: &String| !said.is_empty());
        let (message, hint) = (
            message.unwrap_or(word(self.outcome)),
            Some(self.text("hint").into()).filter(|hint: &String| !hint.is_empty()),
        );
        (!matches!(self.outcome, Outcome::Done | Outcome::Accepted)).then_some(Problem {
            code,
            message,
            hint,
        })
    }

    /// Cuts the largest fields until the file is no larger than `limit`. `omitted` gets how many
    /// bytes each has lost.
    pub(crate) fn fitted(mut self, limit: usize) -> Self {
        let size = |value: &Value| value.to_string().len();
        // The file also has the version and a line break.
        while let excess @ 1.. =
            (size(&json!(self)) + r#""v":1,"#.len() + 1).saturating_sub(limit.max(LEAST_BYTES))
        {
            let others = self
                .more
                .iter()
                .filter(|(key, _)| !["operation", "digest", "omitted"].contains(&key.as_str()));
            let Some((key, value)) = others
                .max_by_key(|(_, value)| size(value))
                .map(|(key, value)| (key.clone(), value.clone()))
            else {
                break;
            };
            let lost = match value.as_str().filter(|whole| !whole.is_empty()) {
                Some(whole) => {
                    // Escapes make the text longer in the file than it is.
                    let kept = text::head(
                        whole,
                        whole.len() * size(&value).saturating_sub(excess) / size(&value),
                    );
                    self.more.insert(key.clone(), kept.into());
                    whole.len() - kept.len()
                }
                None => self.more.shift_remove(&key).map_or(0, |gone| size(&gone)),
            };
            let omitted = self.more.entry("omitted").or_insert(json!({}));
            omitted[&key] = (omitted[&key].as_u64().unwrap_or(0) + lost as u64).into();
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn a_result_fits_with_its_framing_and_says_what_it_lost(text in "[a\u{1}é\"]{0,3000}", list in 0usize..600, limit in 1024usize..4000) {
            let dir = tempfile::tempdir().unwrap();
            let answer = Answer::done().with("text", &text).with("list", vec![1; list]).fitted(limit);
            grid_sys::store::write_cache(&dir.path().join("r"), &answer).unwrap();
            prop_assert!(dir.path().join("r").metadata().unwrap().len() as usize <= limit);
            let lost = |key: &str| answer.more.get("omitted").and_then(|all| all[key].as_u64()).unwrap_or(0) as usize;
            prop_assert!(text.starts_with(answer.text("text")) && answer.text("text").len() + lost("text") == text.len());
            prop_assert_eq!(answer.more.contains_key("list"), lost("list") == 0);
        }
    }
}
