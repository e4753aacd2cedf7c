//! A rehearsal, written out for a person.

use grid_model::rehearsal::{Rehearsal, RehearsalOutcome, Tested};
use grid_model::text;
use grid_station::Station;

pub(crate) fn draw(station: &Station, rehearsal: &Rehearsal) -> String {
    let Rehearsal { base, order, .. } = rehearsal;
    let mut lines =
        vec![format!("At {}, {}.", text::head(&rehearsal.base_sha, 12), rehearsal.verdict())];
    if !order.is_empty() {
        lines.push(format!(
            "\nMerge order, which leaves the tree {}",
            text::head(&rehearsal.tree, 12)
        ));
    }
    let has_any_checks = order.iter().any(|rehearsed| rehearsed.has_checks);
    for (index, rehearsed) in order.iter().enumerate() {
        let remark =
            if has_any_checks && !rehearsed.has_checks { "  (no checks have run)" } else { "" };
        lines.push(format!("{:>4}. {}  {}{remark}", index + 1, rehearsed.bead, rehearsed.proposal));
    }
    if !rehearsal.clashes.is_empty() {
        lines.push("\nFound".into());
    }
    for clash in &rehearsal.clashes {
        let remedy = if clash.mended { "; it is restacked, and gets a round" } else { "" };
        lines.push(format!("  {}{remedy}", clash.describe(base)));
    }
    if !rehearsal.left_out.is_empty() {
        lines.push("\nLeft out".into());
    }
    for left_out in &rehearsal.left_out {
        lines.push(format!("  {}: {}", left_out.bead, left_out.reason));
    }
    if !rehearsal.tested.is_empty() {
        lines.push("\nTested, and nothing else".into());
    }
    lines.extend(rehearsal.tested.iter().map(|tested| describe(base, tested)));
    if matches!(rehearsal.outcome, RehearsalOutcome::Red | RehearsalOutcome::BaseRed)
        && let Ok(name) = grid_steps::rehearsal_name(&rehearsal.substation).parse()
    {
        let log = station.log_path(&name, "verify");
        lines.push(format!("The output of the last run is in {}.", log.display()));
    }
    if station.settings.stack.is_on() && rehearsal.clashes.iter().any(|clash| !clash.mended) {
        lines.push("\nNext: grid-stack rehearse --mend".into());
    }
    text::inert(&lines.join("\n")) + "\n"
}

fn describe(base: &str, tested: &Tested) -> String {
    let outcome = match (tested.passed, tested.ran) {
        (true, true) => "passed",
        (true, false) => "passed earlier",
        (false, _) => "failed",
    };
    let beads: Vec<_> = tested.beads.iter().map(ToString::to_string).collect();
    let what = if beads.is_empty() { "alone".into() } else { format!("with {}", beads.join(", ")) };
    format!("  {outcome}: {base} {what}")
}
