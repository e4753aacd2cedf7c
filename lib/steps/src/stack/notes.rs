//! What pull requests say of ties, stack bases and rehearsals. Only ids, numbers and grid's own words go into it.

use anyhow::Result;
use grid_lifecycle::{BeadEvent, BeadRecord, RehearsalNote, TalkEvent};
use grid_model::forge_text::defused;
use grid_model::rehearsal::Rehearsal;
use grid_model::{BeadId, text};
use grid_station::Station;

/// The comment for both pull requests of a tie.
pub(super) fn for_tie(later: &BeadRecord, earlier: &BeadRecord) -> String {
    let later = later.mention();
    let earlier = earlier.mention();
    format!(
        "{later} and {earlier} do not work together as they are, so they are now tied: {later} is \
         stacked on {earlier}, is reworked to fit it, and is merged after it."
    )
}

/// The comment for a pull request whose stack base somebody has moved to `tip`.
pub(super) fn for_foreign_commits(record: &BeadRecord, tip: &str) -> String {
    format!(
        "What was put on {} up to {} is taken out again, since that branch holds only the work \
         beneath. A change for {} belongs on {}.",
        record.stack_base_branch(),
        text::short(tip),
        record.id,
        record.branch()
    )
}

/// Gives each of the records what the rehearsal found, for the body of its pull request.
pub(super) fn store_rehearsal(
    station: &Station,
    rehearsal: &Rehearsal,
    records: &[BeadRecord],
) -> Result<()> {
    let record_of = |bead: &BeadId| records.iter().find(|record| record.id == *bead);
    let order = Vec::from_iter(rehearsal.order.iter().filter_map(|it| record_of(&it.bead)));
    let mentions = Vec::from_iter(order.iter().map(|record| record.mention()));
    for record in records {
        let Some(head) = record.published_head() else { continue };
        let mut sentences = Vec::new();
        if order.iter().any(|rehearsed| rehearsed.id == record.id) {
            let base_sha = text::short(&rehearsal.base_sha);
            sentences.push(format!("at {base_sha}, {}.", rehearsal.verdict()));
            sentences.push(format!("The merge order is {}.", mentions.join(", ")));
        }
        let clashes = rehearsal.clashes.iter().filter(|clash| clash.bead == record.id);
        sentences.extend(clashes.map(|clash| format!("{}.", clash.describe(&rehearsal.base))));
        if sentences.is_empty() {
            sentences.push("it was left out of the latest rehearsal.".into());
        }
        let text = defused(&text::one_line(&sentences.join(" "))).replace('<', "&lt;");
        let note = TalkEvent::Rehearsed(RehearsalNote { head: head.into(), text });
        grid_records::update(station, &record.id, &[BeadEvent::Talk(note)])?;
    }
    Ok(())
}
