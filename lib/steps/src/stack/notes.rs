//! What a stacked bead's pull request says of its stack. Only ids, numbers and grid's own words go
//! into it.

use anyhow::Result;
use grid_lifecycle::BeadRecord;
use grid_station::Station;

/// A bead's id, with the number of its pull request if it has one.
pub(super) fn mention(record: &BeadRecord) -> String {
    match record.pr.as_ref().and_then(|pr| pr.number) {
        Some(number) => format!("{} (#{number})", record.id),
        None => record.id.to_string(),
    }
}

/// The paragraphs that are added to the body of a new pull request.
pub(crate) fn for_body(station: &Station, record: &BeadRecord) -> Result<String> {
    let mut notes = String::new();
    if let Some(lost) = record.stack.lost_proposals.last() {
        notes += &format!("\nThis replaces #{}, which {}.\n", lost.number, lost.reason);
    }
    let mut beneath = Vec::new();
    for layer in &record.stack.layers {
        beneath.push(mention(&grid_records::read(station, &layer.bead)?));
    }
    if !beneath.is_empty() {
        notes += &format!(
            "\nThis is built on {}. Until that work is merged, this is a draft on `{}` and must not \
             be merged. grid then retargets it and marks it ready.\n",
            beneath.join(", "),
            record.stack_base_branch()
        );
    }
    Ok(notes)
}

/// The comment for both pull requests of a tie.
pub(super) fn for_tie(later: &BeadRecord, earlier: &BeadRecord) -> String {
    let later = mention(later);
    let earlier = mention(earlier);
    format!(
        "{later} and {earlier} do not work together as they are, so they are now tied: {later} is \
         stacked on {earlier}, is reworked to fit it, and is merged after it."
    )
}
