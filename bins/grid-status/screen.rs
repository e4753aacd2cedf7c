//! The status as one screen for a person.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use grid_lifecycle::Stage;
use grid_model::report::{Exit, Pr, Usage, Worktree, word};
use grid_model::{text, time};
use grid_status::{Evidence, Note, Row, Status};
use jiff::Timestamp;

/// So many of each section fit on a screen together.
const SHOWN: usize = 6;
const WIDTH: usize = 110;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Running,
    WaitingForYou,
    UnderWay,
    InReview,
    Closed,
    WorktreesKept,
}

impl Section {
    fn of(row: &Row) -> Self {
        match row.standing.stage {
            Stage::Closed => Self::Closed,
            _ if row.standing.next.is_some() => Self::WaitingForYou,
            Stage::Working => Self::Running,
            Stage::Held if row.standing.at.is_none() => Self::WaitingForYou,
            Stage::InReview => Self::InReview,
            _ => Self::UnderWay,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Running => "Running",
            Self::WaitingForYou => "Waiting for you",
            Self::UnderWay => "Under way",
            Self::InReview => "In review",
            Self::Closed => "Closed",
            Self::WorktreesKept => "Worktrees kept",
        }
    }
}

pub(crate) fn draw(status: &Status, all: bool) -> String {
    let overview = &status.overview;
    let sections = sections(status);
    let mut lines = vec![match &overview.dispatcher {
        Some(name) => format!("The dispatcher runs: {name}."),
        None => "No dispatcher runs.".into(),
    }];
    for (section, items) in &sections {
        lines.push(format!("\n{} ({})", section.heading(), items.len()));
        let shown = if all { items.len() } else { SHOWN };
        for item in items.iter().take(shown) {
            lines.extend(item_lines(item));
        }
        if items.len() > shown {
            lines.push(format!("  and {} more; --all shows them", items.len() - shown));
        }
    }
    lines.push(if status.rows.is_empty() { "\nNo session is open.".into() } else { String::new() });

    for rehearsal in &overview.rehearsals {
        let order: Vec<_> = rehearsal.order.iter().map(|it| it.bead.as_str()).collect();
        lines.push(format!("Rehearsed: {}.", rehearsal.verdict()));
        lines.push(format!("Merge order: {}", order.join(" ")));
    }
    let spend = status.rows.iter().fold(Usage::default(), |sum, row| sum + row.spend);
    let today = overview.spent_today;
    if spend != Usage::default() || today != Usage::default() {
        lines.push(format!("These sessions have used {spend}; all agents in 24 hours, {today}."));
    }
    if overview.is_notional {
        lines.push(format!("Note: {}.", grid_model::NOTIONAL_DOLLARS));
    }
    if status.rows.iter().any(|row| row.spend.cost_usd.is_none() && row.spend.tokens() > 0) {
        lines.push("Where an agent states no cost, the caps on tokens bind.".into());
    }
    let mut waiting = sections.get(&Section::WaitingForYou).into_iter().flatten();
    if let Some(command) = waiting.find_map(|item| item.next.as_ref()) {
        lines.push(format!("Next: {command}"));
    } else if overview.dispatcher.is_none() {
        lines.push("Next: grid-dispatch".into());
    }
    text::inert(&lines.join("\n")) + "\n"
}

fn sections(status: &Status) -> BTreeMap<Section, Vec<Note>> {
    let mut sections: BTreeMap<Section, Vec<Note>> = BTreeMap::new();
    let mut add = |section, item| sections.entry(section).or_default().push(item);
    for row in &status.rows {
        add(Section::of(row), Note { text: describe(row), next: row.standing.next.clone() });
    }
    for notice in status.overview.notices() {
        add(Section::WaitingForYou, notice);
    }
    for held in &status.overview.held_worktrees {
        let text = format!("{}  {}  {}", held.bead_id, ByteSize(held.bytes), held.reason);
        add(Section::WorktreesKept, Note { text, next: None });
    }
    sections
}

fn item_lines(item: &Note) -> Vec<String> {
    let mut lines = Vec::new();
    for line in item.text.lines() {
        let indent = if lines.is_empty() { "  " } else { "      " };
        let cut = if line.chars().count() > WIDTH { "…" } else { "" };
        lines.push(format!("{indent}{}{cut}", line.chars().take(WIDTH).collect::<String>()));
    }
    if let Some(command) = &item.next {
        lines.push(format!("      $ {command}"));
    }
    lines
}

fn describe(row: &Row) -> String {
    let bead = row.job.bead().unwrap_or_default();
    let mut cells = vec![bead.text("id").into(), state(row)];
    if row.spend != Usage::default() {
        cells.push(row.spend.to_string());
    }
    cells.push(text::one_line(bead.text("title")));
    let mut lines = vec![cells.join("  ")];
    lines.extend(row.standing.reason.as_deref().map(text::one_line));
    for words in &row.unheeded {
        lines.push(format!("{} wrote: {}", words.author, words.text));
        lines.push(format!("Not acted on: {}.", words.reason));
    }
    if row.standing.stage == Stage::Held
        && let Ok(Some(Exit { output_head: Some(output), .. })) = row.job.get()
    {
        let first_lines = output.lines().filter(|line| !line.trim().is_empty()).take(2);
        lines.extend(first_lines.map(|line| format!("| {line}")));
    }
    lines.join("\n")
}

fn state(row: &Row) -> String {
    let now = Timestamp::now();
    match (row.standing.stage, row.execution.evidence) {
        (_, Evidence::Unverifiable) => "cannot be verified".into(),
        (_, Evidence::Queued) => "queued".into(),
        (Stage::Working, _) if row.execution.stalled => "stalled".into(),
        (Stage::Working, _) => {
            let age = time::since(row.started_at.unwrap_or(now), now);
            format!("{}, begun {} ago", word(row.execution.activity), time::roughly(age))
        }
        (Stage::Closed, _) => "session closed".into(),
        (Stage::InReview, _) => where_to_review(row),
        (stage, _) => match row.standing.at {
            Some(at) => format!("{} in {}", word(stage), time::roughly(time::since(now, at))),
            None => word(stage),
        },
    }
}

fn where_to_review(row: &Row) -> String {
    if let Ok(Some(Pr { url: Some(url), .. })) = row.job.get() {
        url
    } else if let Ok(Some(Worktree { branch, .. })) = row.job.get() {
        branch
    } else {
        row.branch.clone()
    }
}
