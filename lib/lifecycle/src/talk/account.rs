//! The part of a pull request's body that comes from grid's records, and not from the agent's word.

use grid_model::forge_text::code;
use grid_model::report::{Usage, word};
use grid_model::settings::Settings;
use grid_model::text;

use crate::facts::Facts;
use crate::record::BeadRecord;
use crate::spending::spending;

const HOW_TO_INSTRUCT: &str = "To tell or ask the agent something, submit a review with any text, or \
    write a comment that starts with `/grid`.";

pub(super) fn account(record: &BeadRecord, facts: &Facts, settings: &Settings) -> String {
    let critique = record.talk.presentation.as_ref().and_then(|it| it.critique.clone());
    let items = [
        ("Verified", Some(verification(record))),
        ("Stack", place_in_stack(record, facts)),
        ("Rehearsed", rehearsal(record)),
        ("Replaces", replaced(record)),
        ("Rounds", rounds(record)),
        ("Run again", reruns(record)),
        ("Critic", critique),
        ("Agent", agent(facts, settings)),
    ];
    let mut account = String::from("---\n\n**From grid's own records**\n\n");
    for (name, item) in items {
        if let Some(item) = item {
            account += &format!("- **{name}:** {item}\n");
        }
    }
    // Nothing follows the pull request of a bead that has no claim.
    if record.claim.is_some() {
        account += &format!("\n{HOW_TO_INSTRUCT}\n");
    }
    account
}

fn verification(record: &BeadRecord) -> String {
    let Some(verified) = &record.talk.verified else {
        return "nothing was verified, since `land.verify` is not set.".into();
    };
    let passed = format!("{} passed on {}.", code(&verified.command), text::short(&verified.head));
    match record.published_head() {
        Some(head) if head != verified.head => {
            format!("{passed} It was not run on the later commit {}.", text::short(head))
        }
        _ => passed,
    }
}

fn place_in_stack(record: &BeadRecord, facts: &Facts) -> Option<String> {
    let beneath = Vec::from_iter(facts.beneath.unmerged(record).iter().map(|it| it.mention()));
    if beneath.is_empty() {
        return None;
    }
    let when = if beneath.len() == 1 { "first" } else { "in that order" };
    Some(format!(
        "this is built on {}, to be merged {when}. Until then it is a draft on {} and must \
         not be merged. grid then retargets it and marks it ready.",
        beneath.join(", "),
        code(&record.stack_base_branch())
    ))
}

fn rehearsal(record: &BeadRecord) -> Option<String> {
    let note = record.talk.rehearsed.as_ref()?;
    let is_current = record.stack.are_equal(&note.head, record.published_head()?);
    if is_current { Some(note.text.clone()) } else { None }
}

fn replaced(record: &BeadRecord) -> Option<String> {
    let lost = record.stack.lost_proposals.last()?;
    Some(format!("#{}, which {}.", lost.number, lost.reason))
}

fn rounds(record: &BeadRecord) -> Option<String> {
    let mut runs = record.claim.as_ref()?.round_runs.clone();
    runs.dedup_by(|later, earlier| {
        later.number == earlier.number && later.causes == earlier.causes
    });
    if runs.is_empty() {
        return Some("none.".into());
    }
    let mut occasions = Vec::new();
    for run in &runs {
        occasions.push(Vec::from_iter(run.causes.iter().map(|it| it.in_words())).join(" and "));
    }
    Some(format!("{}, for {}.", runs.len(), occasions.join("; for ")))
}

fn reruns(record: &BeadRecord) -> Option<String> {
    let mut told = Vec::new();
    for rerun in record.reruns.iter().filter(|rerun| !rerun.is_refused) {
        told.push(format!(
            "{}, after it failed on {}",
            code(&rerun.check),
            text::short(&rerun.head)
        ));
    }
    if told.is_empty() { None } else { Some(told.join("; ") + ".") }
}

fn agent(facts: &Facts, settings: &Settings) -> Option<String> {
    let latest = facts.attempts.iter().rfind(|it| !it.is_by_hand).or(facts.latest())?;
    let mut words = code(&word(latest.agent));
    if let Some(model) = &latest.model {
        words += &format!(", with the model {}", code(model));
    }
    let spent = spending(&facts.attempts, 0, settings);
    if spent.charged() == Usage::default() {
        Some(format!("{words}. It reported no cost."))
    } else {
        Some(format!("{words}. The bead has used {spent}."))
    }
}
