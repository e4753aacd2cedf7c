//! One session, as an item of the brief.

use grid_lifecycle::{HoldCause, Stage};
use grid_model::pr::{CheckState, Report, Verdict};
use grid_model::report::{Exit, Pr, Usage, word};
use grid_model::{text, time};
use grid_status::{Evidence, Row};
use jiff::Timestamp;

use crate::brief::Item;

const MOST_FLAGS: usize = 2;

/// `freed` are the beads that wait for its merge.
pub(crate) fn item(row: &Row, freed: &[String]) -> Item {
    let bead = row.job.bead().unwrap_or_default();
    let mut item = Item {
        name: bead.text("id").into(),
        state: state(row),
        title: bead.text("title").into(),
        command: row.standing.next.clone(),
        ..Item::default()
    };
    if row.standing.cause == Some(HoldCause::Blocked) {
        item.command = Some(format!("grid tell {} 'your answer'", item.name));
    }
    let pr = row.job.get::<Pr>().ok().flatten();
    if row.standing.stage == Stage::InReview {
        add_review(&mut item, row, pr.as_ref(), freed);
    }
    item.url = pr.and_then(|pr| pr.url);
    if let Some(reason) = &row.standing.reason {
        item.add(reason);
    }
    for words in &row.unheeded {
        item.add(format!("{} wrote: {}", words.author, words.text));
        item.add(format!("Not acted on: {}.", words.reason));
    }
    if row.standing.stage == Stage::Held
        && row.standing.cause != Some(HoldCause::Blocked)
        && let Ok(Some(Exit { output_head: Some(output), .. })) = row.job.get()
    {
        for line in output.lines().filter(|line| !line.trim().is_empty()).take(2) {
            item.add(format!("| {line}"));
        }
    }
    item
}

fn add_review(item: &mut Item, row: &Row, pr: Option<&Pr>, freed: &[String]) {
    let report = pr.and_then(|pr| pr.report.as_ref());
    let mut facts = Vec::new();
    if pr.is_some_and(|pr| pr.number.is_some()) {
        facts.push(report.map_or("checks not read yet".into(), checks));
    }
    for review in report.iter().flat_map(|report| &report.reviews) {
        let did =
            if review.verdict == Verdict::Approved { "approved" } else { "changes asked for" };
        facts.push(format!("{did} by {}", review.comment.author));
    }
    if !freed.is_empty() {
        facts.push(format!("its merge frees {}", text::some_of(freed)));
    }
    if let Some(usd) = row.spend.cost_usd {
        facts.push(format!("${usd:.2}"));
    }
    if report.is_some_and(|report| report.checks.iter().any(|check| check.is_red())) {
        item.warn(facts.join("; "));
    } else if !facts.is_empty() {
        item.add(facts.join("; "));
    }
    for flag in row.flags.iter().take(MOST_FLAGS) {
        item.warn(flag.replace("**", ""));
    }
    if row.flags.len() > MOST_FLAGS {
        item.warn(format!("Its body has {} more.", row.flags.len() - MOST_FLAGS));
    }
}

fn checks(report: &Report) -> String {
    let named = |state| -> Vec<String> {
        report.checks.iter().filter(|it| it.state == state).map(|it| it.name.clone()).collect()
    };
    let [failed, pending, passed] =
        [CheckState::Failed, CheckState::Pending, CheckState::Passed].map(named);
    if !failed.is_empty() {
        format!("failed: {}", text::some_of(&failed))
    } else if !pending.is_empty() {
        format!("{} pending", text::counted(pending.len(), "check"))
    } else if passed.is_empty() {
        "no checks".into()
    } else {
        format!("{} passed", text::counted(passed.len(), "check"))
    }
}

fn state(row: &Row) -> String {
    let now = Timestamp::now();
    let state = match (row.standing.stage, row.execution.evidence) {
        (_, Evidence::Unverifiable) => "cannot be verified".into(),
        (_, Evidence::Queued) => "queued".into(),
        (Stage::Working, _) if row.execution.stalled => "stalled".into(),
        (Stage::Working, _) => {
            let age = time::since(row.started_at.unwrap_or(now), now);
            format!("{}, begun {} ago", word(row.execution.activity), time::roughly(age))
        }
        (Stage::Closed, _) => "session closed".into(),
        (Stage::InReview, _) => {
            let number = row.job.get::<Pr>().ok().flatten().and_then(|pr| pr.number);
            return number.map_or(row.branch.clone(), |number| format!("#{number}"));
        }
        (stage, _) => match row.standing.at {
            Some(at) => format!("{} in {}", word(stage), time::roughly(time::since(now, at))),
            None => word(stage),
        },
    };
    match row.spend {
        Usage { cost_usd: Some(usd), .. } => format!("{state}, ${usd:.2}"),
        _ => state,
    }
}
