//! The status as one screen for a person.

use bytesize::ByteSize;
use grid_control::Stage;
use grid_control::status::{Evidence, Row, Status};
use grid_model::report::{Exit, Pr, Usage, Worktree, word};
use grid_model::{text, time};
use jiff::Timestamp;

/// So many of each section fit on a screen together.
const SHOWN: usize = 6;
const WIDTH: usize = 110;

pub(crate) fn draw(status: &Status, all: bool) -> String {
    let overview = &status.overview;
    let mut sections =
        ["Running", "Waiting for you", "Under way", "In review", "Closed", "Worktrees kept"]
            .map(|name| (name, Vec::new()));
    for row in &status.rows {
        let at = match (row.standing.stage, &row.standing.next) {
            (Stage::Closed, _) => 4,
            (Stage::Working, None) => 0,
            (_, Some(_)) => 1,
            (Stage::Held, _) if row.standing.at.is_none() => 1,
            (Stage::InReview, _) => 3,
            _ => 2,
        };
        sections[at].1.push((describe(row), row.standing.next.clone()));
    }
    sections[1].1.extend(overview.notices());
    for held in &overview.held_worktrees {
        sections[5]
            .1
            .push((format!("{}  {}  {}", held.bead_id, ByteSize(held.bytes), held.reason), None));
    }
    let dispatcher = overview.dispatcher.as_ref();
    let mut lines = vec![
        dispatcher
            .map_or("No dispatcher runs.".into(), |who| format!("The dispatcher runs: {who}.")),
    ];
    for (name, items) in sections.iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("\n{name} ({})", items.len()));
        let shown = if all { items.len() } else { SHOWN };
        for (about, next) in items.iter().take(shown) {
            lines.extend(
                about
                    .lines()
                    .enumerate()
                    .map(|(at, line)| fit(if at == 0 { "  " } else { "      " }, line)),
            );
            lines.extend(next.as_ref().map(|next| format!("      $ {next}")));
        }
        lines.extend(
            (items.len() > shown)
                .then(|| format!("  and {} more; --all shows them", items.len() - shown)),
        );
    }
    let spend = status.rows.iter().fold(Usage::default(), |sum, row| sum + row.spend);
    lines.push(if status.rows.is_empty() { "\nNo session is open.".into() } else { String::new() });
    if (spend, overview.spent_today) != Default::default() {
        lines.push(format!(
            "These sessions have used {spend}; all agents today, {}.",
            overview.spent_today
        ));
    }
    if status.rows.iter().any(|row| row.spend.cost_usd.is_none() && row.spend.tokens() > 0) {
        lines.push("Where an agent states no cost, the caps on tokens bind.".into());
    }
    let next = sections[1].1.iter().find_map(|(_, next)| next.clone());
    let idle = dispatcher.is_none().then(|| "grid-dispatch".into());
    lines.extend(next.or(idle).map(|next| format!("Next: {next}")));
    text::inert(&lines.join("\n")) + "\n"
}

fn fit(indent: &str, line: &str) -> String {
    let cut = if line.chars().count() > WIDTH { "…" } else { "" };
    format!("{indent}{}{cut}", line.chars().take(WIDTH).collect::<String>())
}

fn describe(row: &Row) -> String {
    let (bead, now, standing) =
        (row.job.bead().unwrap_or_default(), Timestamp::now(), &row.standing);
    let state = match (standing.stage, row.execution.evidence) {
        (_, Evidence::Unverifiable) => "cannot be verified".into(),
        (_, Evidence::Queued) => "queued".into(),
        (Stage::Working, _) if row.execution.stalled => "stalled".into(),
        (Stage::Working, _) => {
            let age =
                row.started_at.map(|at| time::roughly(time::since(at, now))).unwrap_or_default();
            format!("{}, begun {age} ago", word(row.execution.activity))
        }
        (Stage::Closed, _) => "session closed".into(),
        (Stage::InReview, _) => {
            match row.job.get::<Pr>().ok().flatten().and_then(|pr| pr.url) {
                Some(url) => url,
                None => row.job.get::<Worktree>().ok().flatten().map_or(
                    format!("{}{}", grid_model::BRANCH_PREFIX, bead.text("id")),
                    |worktree| worktree.branch,
                ),
            }
        }
        (stage, _) => {
            let wait = standing.at.map(|at| format!(" in {}", time::roughly(time::since(now, at))));
            format!("{}{}", word(stage), wait.unwrap_or_default())
        }
    };
    let spend = (row.spend != Usage::default()).then(|| row.spend.to_string());
    let cells = [
        Some(bead.text("id").into()),
        Some(state),
        spend,
        Some(text::one_line(bead.text("title"))),
    ];
    let mut lines = vec![cells.into_iter().flatten().collect::<Vec<String>>().join("  ")];
    lines.extend(standing.reason.as_deref().map(text::one_line));
    let head = row
        .job
        .get::<Exit>()
        .ok()
        .flatten()
        .and_then(|exit| exit.output_head)
        .filter(|_| standing.stage == Stage::Held);
    lines.extend(
        head.iter()
            .flat_map(|head| head.lines().filter(|line| !line.trim().is_empty()).take(2))
            .map(|line| format!("| {line}")),
    );
    lines.join("\n")
}
