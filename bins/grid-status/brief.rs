//! What a person is told of the station, the most useful first, whatever it is then shown on.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use grid_lifecycle::{HoldCause, Stage};
use grid_model::pr::Pr;
use grid_model::report::Usage;
use grid_model::{BeadId, NOTIONAL_DOLLARS, text, time};
use grid_records::backlog::{self, Look};
use grid_status::{Activity, Row, Status};

use crate::session;

/// So many of the backlog, and of the merged beads, are shown unless all are asked for.
const SHOWN: usize = 10;

pub(crate) struct Brief {
    pub(crate) sections: Vec<Section>,
    /// Sentences about the whole station.
    pub(crate) closing: Vec<String>,
    /// The command to run first.
    pub(crate) next: Option<String>,
}

pub(crate) struct Section {
    pub(crate) topic: Topic,
    pub(crate) count: usize,
    pub(crate) items: Vec<Item>,
    pub(crate) remarks: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    WaitingForYou,
    InReview,
    Running,
    UnderWay,
    Backlog,
    Merged,
    Closed,
    WorktreesKept,
}

#[derive(Default)]
pub(crate) struct Item {
    /// A bead's id. A notice of the station has none.
    pub(crate) name: String,
    pub(crate) state: String,
    pub(crate) title: String,
    /// Where its pull request is.
    pub(crate) url: Option<String>,
    pub(crate) details: Vec<Detail>,
    pub(crate) command: Option<String>,
}

pub(crate) struct Detail {
    pub(crate) text: String,
    pub(crate) is_warning: bool,
}

impl Item {
    pub(crate) fn add(&mut self, text: impl Into<String>) {
        self.details.push(Detail { text: text.into(), is_warning: false });
    }

    pub(crate) fn warn(&mut self, text: impl Into<String>) {
        self.details.push(Detail { text: text.into(), is_warning: true });
    }
}

impl Topic {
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

    pub(crate) fn heading(self) -> &'static str {
        match self {
            Self::WaitingForYou => "Waiting for you",
            Self::InReview => "In review",
            Self::Running => "Running",
            Self::UnderWay => "Under way",
            Self::Backlog => "Backlog",
            Self::Merged => "Merged in the last 24 hours",
            Self::Closed => "Closed",
            Self::WorktreesKept => "Worktrees kept",
        }
    }
}

impl Brief {
    pub(crate) fn of(status: &Status, look: &Look, all: bool) -> Self {
        let mut sections = Vec::new();
        for (topic, items) in items_by_topic(status, look) {
            sections.push(Section { topic, count: items.len(), items, remarks: Vec::new() });
        }
        sections.extend(of_backlog(status, look, all));
        sections.sort_by_key(|section| section.topic);
        if let Some(review) = sections.iter_mut().find(|section| section.topic == Topic::InReview) {
            for rehearsal in &status.overview.rehearsals {
                let order =
                    Vec::from_iter(rehearsal.order.iter().map(|it| with_number(status, &it.bead)));
                review.remarks.push(format!("Merge order: {}", order.join(", ")));
                review.remarks.push(format!("Rehearsed: {}.", rehearsal.verdict()));
            }
        }
        let mut next =
            sections.iter().flat_map(|it| &it.items).find_map(|item| item.command.clone());
        let is_all_done =
            status.rows.is_empty() && look.backlog.as_ref().is_some_and(|it| it.count == 0);
        if status.overview.dispatcher.is_none() && !is_all_done {
            next.get_or_insert("grid-dispatch".into());
        }
        Self { sections, closing: closing(status), next }
    }
}

/// A bead's id, and the number by which the forge knows its pull request.
fn with_number(status: &Status, bead: &BeadId) -> String {
    let row = status.rows.iter().find(|row| row.job.id().is_ok_and(|id| id == *bead));
    match row.and_then(|row| row.job.get::<Pr>().ok()??.number) {
        Some(number) => format!("{bead} (#{number})"),
        None => bead.to_string(),
    }
}

fn is_question(row: &Row) -> bool {
    let awaits_approval =
        row.standing.stage == Stage::Working && row.execution.activity == Activity::NeedsInput;
    awaits_approval || row.standing.cause == Some(HoldCause::Blocked)
}

fn items_by_topic(status: &Status, look: &Look) -> BTreeMap<Topic, Vec<Item>> {
    let overview = &status.overview;
    let rehearsed =
        Vec::from_iter(overview.rehearsals.iter().flat_map(|it| &it.order).map(|it| &it.bead));
    let merge_order = |row: &&Row| {
        let place = rehearsed.iter().position(|bead| row.job.id().ok().as_ref() == Some(*bead));
        (
            place.unwrap_or(usize::MAX),
            row.beneath.len(),
            row.job.bead().unwrap_or_default().priority(),
        )
    };
    let mut rows = Vec::from_iter(&status.rows);
    rows.sort_by_cached_key(merge_order);
    let (questions, others): (Vec<&Row>, Vec<&Row>) =
        rows.into_iter().partition(|row| is_question(row));

    let mut items: BTreeMap<Topic, Vec<Item>> = BTreeMap::new();
    let mut add = |topic, item| items.entry(topic).or_default().push(item);
    for row in questions {
        add(Topic::WaitingForYou, session::item(row, &[]));
    }
    for notice in overview.notices() {
        add(
            Topic::WaitingForYou,
            Item { title: notice.text, command: notice.next, ..Item::default() },
        );
    }
    for row in others {
        add(Topic::of(row), session::item(row, &freed_by(row, status, look)));
    }
    for held in &overview.held_worktrees {
        let state = ByteSize(held.bytes).to_string();
        let name = held.bead_id.clone();
        add(
            Topic::WorktreesKept,
            Item { name, state, title: held.reason.clone(), ..Item::default() },
        );
    }
    items
}

/// The beads that wait for this one's merge, stacked on it or in the backlog.
fn freed_by(row: &Row, status: &Status, look: &Look) -> Vec<String> {
    let Ok(bead) = row.job.id() else { return Vec::new() };
    let stacked = status.rows.iter().filter(|other| other.beneath.last() == Some(&bead));
    let mut freed: Vec<BeadId> = stacked.filter_map(|other| other.job.id().ok()).collect();
    for waiting in look.backlog.iter().filter_map(|it| it.waiting_for.get(&bead)).flatten() {
        if !freed.contains(waiting) {
            freed.push(waiting.clone());
        }
    }
    freed.iter().map(BeadId::to_string).collect()
}

fn of_backlog(status: &Status, look: &Look, all: bool) -> Vec<Section> {
    let mut waiting =
        Section { topic: Topic::Backlog, count: 0, items: Vec::new(), remarks: Vec::new() };
    let mut merged =
        Section { topic: Topic::Merged, count: 0, items: Vec::new(), remarks: Vec::new() };
    if let Some(backlog) = &look.backlog {
        let shown = if all { usize::MAX } else { SHOWN };
        // An earlier look may have beads that have been claimed since.
        let is_claimed = |item: &&backlog::Item| {
            status
                .rows
                .iter()
                .any(|row| !row.is_closed && row.job.id().is_ok_and(|id| id == item.id))
        };
        let (claimed, unclaimed): (Vec<_>, Vec<_>) = backlog.first.iter().partition(is_claimed);
        waiting.count = backlog.count - claimed.len();
        for bead in unclaimed.into_iter().take(shown) {
            let mut item = item_of(bead, format!("P{}", bead.priority));
            item.add(&bead.reason);
            waiting.items.push(item);
        }
        merged.count = backlog.merged.len();
        for bead in backlog.merged.iter().take(shown) {
            let mut item = item_of(bead, String::new());
            if !bead.reason.is_empty() {
                item.warn(&bead.reason);
            }
            merged.items.push(item);
        }
    }
    for section in [&mut waiting, &mut merged] {
        let more = section.count - section.items.len();
        let way =
            if all { "`grid-dispatch --dry-run --json` lists all" } else { "--all shows more" };
        if more > 0 {
            section.remarks.push(format!("and {more} more; {way}"));
        }
    }
    if let Some(failure) = &look.failure {
        waiting.remarks.push(match &look.backlog {
            Some(backlog) => format!("This is as of {}, since {failure}", time::shown(backlog.at)),
            None => format!("It is not known, since {failure}"),
        });
    }
    [waiting, merged].into_iter().filter(|it| it.count > 0 || !it.remarks.is_empty()).collect()
}

fn item_of(bead: &backlog::Item, state: String) -> Item {
    Item { name: bead.id.to_string(), state, title: text::one_line(&bead.title), ..Item::default() }
}

fn closing(status: &Status) -> Vec<String> {
    let overview = &status.overview;
    let mut lines = Vec::new();
    if status.rows.is_empty() {
        lines.push("No bead is under way.".into());
    }
    let spend = status.rows.iter().fold(Usage::default(), |sum, row| sum + row.spend);
    if spend != Usage::default() {
        lines.push(format!("These beads have used {spend}."));
    }
    if overview.spent_today != Usage::default() {
        lines.push(format!("In 24 hours, all agents have used {}.", overview.spent_today));
    }
    if overview.is_notional {
        lines.push(format!("Note: {NOTIONAL_DOLLARS}."));
    }
    if status.rows.iter().any(Row::escapes_spending_caps) {
        lines.push(format!("Note: {}.", grid_model::UNCAPPED_AGENT));
    } else if status.rows.iter().any(|row| row.spend.cost_usd.is_none() && row.spend.tokens() > 0) {
        lines.push("Where an agent states no cost, the caps on tokens bind.".into());
    }
    lines.push(match &overview.dispatcher {
        Some(name) => format!("The dispatcher runs: {name}."),
        None => "No dispatcher runs.".into(),
    });
    lines
}
