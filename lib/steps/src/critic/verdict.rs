//! Reading a critic's verdict from what it printed.

use grid_model::critique::{CriticFinding, CriticVerdict, Critique};
use grid_model::text;
use serde::Deserialize;
use serde_json::Value;

const MOST_FINDINGS: usize = 50;
const FINDING_BYTES: usize = 2000;

#[derive(Deserialize)]
struct Answer {
    verdict: CriticVerdict,
    findings: Option<Vec<CriticFinding>>,
}

/// The last JSON object that has a `verdict` counts, whatever is around it.
pub(super) fn read(printed: &str, head: &str) -> Critique {
    let mut last = None;
    let mut rest = printed;
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let mut length = 1;
        if let Some(Ok(value)) = values.next() {
            length = values.byte_offset();
            if value.get("verdict").is_some() {
                last = Some(value);
            }
        }
        rest = &rest[start + length..];
    }
    let answer = match last.map(Answer::deserialize) {
        Some(Ok(answer)) => answer,
        Some(Err(error)) => {
            return Critique::unjudged(head, format!("its verdict cannot be read: {error}"));
        }
        None => return Critique::unjudged(head, "it gave no verdict"),
    };
    let mut findings = answer.findings.unwrap_or_default();
    findings.retain(|finding| !finding.text.trim().is_empty());
    findings.truncate(MOST_FINDINGS);
    for finding in &mut findings {
        finding.text = text::head(&finding.text, FINDING_BYTES).into();
    }
    match answer.verdict {
        CriticVerdict::CouldNotJudge => Critique::unjudged(head, "it said so itself"),
        CriticVerdict::ChangesRequested if findings.is_empty() => {
            Critique::unjudged(head, "it asked for changes, and named none")
        }
        verdict => Critique { verdict, findings, reason: None, head: head.into(), usage: None },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_verdict_counts() {
        use CriticVerdict::{Approved, ChangesRequested, CouldNotJudge};
        for (printed, verdict) in [
            ("I {looked}.\n```json\n{\n\"verdict\": \"approved\"\n}\n```", Approved),
            (
                r#"{"verdict":"approved"} {"verdict":"changes_requested","findings":[{"text":"}"}]}"#,
                ChangesRequested,
            ),
            (r#"{"verdict":"changes_requested","findings":[{"text":" "}]}"#, CouldNotJudge),
            (r#"{"pr":{"reviews":[{"verdict":"approved"}]}}"#, CouldNotJudge),
            (r#"{"verdict":"fine"}"#, CouldNotJudge),
            ("Approved.", CouldNotJudge),
        ] {
            assert_eq!(read(printed, "h").verdict, verdict, "{printed}");
        }
    }
}
