//! Keeping each live attempt's heartbeat. It is logged only when the attempt stalls or comes back.

use anyhow::Result;
use grid_model::time;
use grid_records::{Heartbeat, Look, Scan};
use grid_runtime::{Attempt, Liveness, Roster};
use grid_trajectory::{Entry, Kind, Topic};
use serde_json::json;

use super::pass::{Pass, ScanCost};
use crate::notify;

pub(super) fn follow_heartbeats(pass: &mut Pass) -> Result<()> {
    pass.each(Roster(pass.station).open()?, |pass, (session, _)| {
        match Attempt::latest(pass.station, &session)? {
            Some(attempt) if attempt.liveness()? != Liveness::Ended => follow(pass, &attempt),
            _ => Ok(false),
        }
    })
}

fn follow(pass: &mut Pass, attempt: &Attempt) -> Result<bool> {
    pass.tick.has_live_attempt = true;
    let rules = &pass.station.settings.recovery;
    let stored = Heartbeat::stored(&pass.trajectory, attempt)?;
    let mut heartbeat = stored.clone();
    let Look { at: now, scan } = heartbeat.look(attempt, rules)?;
    if let Some(scan) = scan {
        add_cost(&mut pass.tick.scan, scan);
    }

    let id = attempt.id();
    let entry = |kind| {
        let scanned = heartbeat.scan.or(scan).map(|scan| scan.entries);
        let payload = json!({ "last_activity": heartbeat.heard.at, "scanned_entries": scanned });
        Entry::new(kind, format!("{id}:{}", heartbeat.heard.at), &attempt.about(), payload)
    };
    let was_stalled = pass.trajectory.opened(Topic::Stall, &id.to_string())?.is_some();
    let change = match (was_stalled, heartbeat.is_stalled(&now, rules)) {
        (false, Some(true)) => {
            let silence = time::roughly(heartbeat.silence(&now));
            let basis = format!("no output and no change in its worktree for {silence}");
            pass.tick.news.push(format!("{}: stalled: {basis}", attempt.bead()));
            let details = json!({ "reason": basis, "last_activity": heartbeat.heard.at });
            let subject = format!("{id}:{}", heartbeat.heard.at);
            notify::post(pass.station, "stall", &subject, &attempt.about(), details);
            Some(entry(Kind::LivenessLost).inferred(basis).opens(Topic::Stall, id))
        }
        (true, Some(false)) if heartbeat.heard != stored.heard => {
            Some(entry(Kind::LivenessRegained).closes(Topic::Stall, id))
        }
        _ => None,
    };

    let age = now.awake.saturating_sub(stored.looked.awake);
    let is_store_due = heartbeat != stored && age >= rules.heartbeat.0;
    if change.is_none() && scan.is_none() && !is_store_due {
        return Ok(false);
    }
    let cursor = pass.trajectory.cursor()?;
    let mark = Heartbeat::mark_name(attempt.session());
    pass.trajectory.set_mark(&mark, Some(&heartbeat), change.as_slice())?;
    Ok(change.is_some() && pass.trajectory.cursor()? > cursor)
}

fn add_cost(cost: &mut ScanCost, scan: Scan) {
    cost.worktrees += 1;
    cost.entries += u64::from(scan.entries);
    cost.ms += scan.took.as_micros() as f64 / 1e3;
    cost.cut_short += u32::from(!scan.is_complete);
}
