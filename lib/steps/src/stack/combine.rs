//! Offering a rehearsed whole as one pull request.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_forge::{Forge, Proposal};
use grid_git::{FetchedBase, Merged, OwnChange, Repo};
use grid_lifecycle::{BeadRecord, Combined, StackEvent};
use grid_model::pr::{Pr, PrState};
use grid_model::rehearsal::Rehearsal;
use grid_model::{BeadId, Code, derived_name, text};
use grid_station::Station;
use serde::Serialize;

use super::store;
use crate::beads::withdrawal::ensure_not_withdrawn;

/// A branch with the changes of several beads.
#[derive(Serialize)]
pub struct Combination {
    pub substation: String,
    pub branch: String,
    pub head: String,
    pub tree: String,
    pub beads: Vec<BeadId>,
    /// Absent where there is no forge.
    pub pr: Option<Pr>,
}

/// Pushes and proposes what a rehearsal has found to be good, or adopts what an earlier run has made.
pub fn combine(station: &Station, rehearsal: &Rehearsal) -> Result<Combination> {
    if !rehearsal.is_clean() || rehearsal.order.is_empty() {
        let why = rehearsal.clashes.first().map(|clash| clash.describe(&rehearsal.base));
        let message = format!("nothing is combined, since {}", why.unwrap_or(rehearsal.verdict()));
        bail!(Code::RehearsalFailed.error(message).hint("`grid-stack rehearse` says more"));
    }
    let mut records = Vec::new();
    let mut parts = vec![rehearsal.tree.as_str()];
    for rehearsed in &rehearsal.order {
        ensure_not_withdrawn(station, &rehearsed.bead)?;
        records.push(grid_records::read(station, &rehearsed.bead)?);
        parts.push(&rehearsed.head);
    }
    let branch =
        format!("{}combined/{}", station.settings.worktree.branch_prefix, derived_name(&parts, 12));
    let repo = Repo::open(station, &station.substation(&rehearsal.substation)?)?;
    let base = repo.fetch_branches(Duration::MAX)?;
    let head = match base.tip_of(&branch) {
        Some(tip) => tip.to_owned(),
        None => {
            let head = merge_all(&repo, &base, rehearsal, &records)?;
            repo.push_merges(&[(&branch, &head)])?;
            head
        }
    };
    let forge = grid_forge::choose(station, &repo.urls()?)?;
    if let Some(forge) = &forge {
        close_earlier_ones(&**forge, &records, &branch)?;
    }
    for rehearsed in &rehearsal.order {
        repo.keep_commits(&[(&rehearsed.bead, &head)])?;
        let combined =
            Combined { branch: branch.clone(), commit: head.clone(), head: rehearsed.head.clone() };
        store(station, &rehearsed.bead, [StackEvent::Combined(Some(combined))])?;
    }
    let mut pr = None;
    if let Some(forge) = &forge {
        pr = Some(propose(station, &**forge, &branch, rehearsal, &records)?);
    }
    let beads = records.into_iter().map(|record| record.id).collect();
    let substation = rehearsal.substation.clone();
    let tree = rehearsal.tree.clone();
    Ok(Combination { substation, branch, head, tree, beads, pr })
}

/// One merge commit for each bead, in the rehearsal's order.
fn merge_all(
    repo: &Repo,
    base: &FetchedBase,
    rehearsal: &Rehearsal,
    records: &[BeadRecord],
) -> Result<String> {
    let mut commit = base.tip.clone();
    let mut tree = base.tree.clone();
    for (rehearsed, record) in rehearsal.order.iter().zip(records) {
        let change = OwnChange { head: &rehearsed.head, stack_base: record.stack.base.as_deref() };
        let Merged::Tree(merged) = repo.apply_change(&tree, base, change)? else { break };
        let message = format!("Merge {}\n\nBead: {}\n", record.branch(), record.id);
        commit = repo.commit_as_user(&merged, &[&commit, &rehearsed.head], &message)?;
        tree = merged;
    }
    if tree != rehearsal.tree {
        let message = "nothing is combined, since a branch has moved during the rehearsal";
        bail!(Code::RehearsalFailed.error(message).hint("run it again"));
    }
    Ok(commit)
}

/// A record follows one combined pull request, so the merge of an earlier one would go unseen.
fn close_earlier_ones(forge: &dyn Forge, records: &[BeadRecord], branch: &str) -> Result<()> {
    let combined = records.iter().filter_map(|record| record.stack.combined.as_ref());
    let mut earlier: Vec<&str> = combined.map(|combined| combined.branch.as_str()).collect();
    earlier.retain(|earlier| *earlier != branch);
    earlier.sort_unstable();
    earlier.dedup();
    for earlier in earlier {
        for found in forge.find(earlier)? {
            if let (PrState::Open, Some(number)) = (found.pr.state, found.pr.number) {
                // A forge command may lack these. The earlier one then stays open.
                let _ = forge.comment_once(number, &format!("`{branch}` replaces this."));
                let _ = forge.close(number);
            }
        }
    }
    Ok(())
}

fn propose(
    station: &Station,
    forge: &dyn Forge,
    branch: &str,
    rehearsal: &Rehearsal,
    records: &[BeadRecord],
) -> Result<Pr> {
    if let Some(open) = forge.find(branch)?.into_iter().find(|it| it.pr.state == PrState::Open) {
        return Ok(open.pr);
    }
    let mut body =
        String::from("Merging this closes these beads, and their own pull requests:\n\n");
    for record in records {
        body += &format!("1. {}\n", record.mention());
    }
    body += &format!("\nAt {}, {}.\n", text::head(&rehearsal.base_sha, 12), rehearsal.verdict());
    body.extend(records.iter().map(|record| crate::land::texts::closing_line(&record.bead)));
    let settings = &station.settings.land;
    forge.open(&Proposal {
        branch,
        base: &rehearsal.base,
        title: &format!("Merge {} together", text::counted(records.len(), "bead")),
        body: &body,
        draft: settings.draft,
        labels: &settings.labels,
    })
}
