//! Making the own changes of several beads to the base, one after another and with no checkout.

use anyhow::{Context, Result, bail};
use grid_git::{FetchedBase, Merged, OwnChange, Repo};
use grid_lifecycle::BeadRecord;
use grid_model::{Code, text};

pub(super) fn own_change(record: &BeadRecord) -> Result<OwnChange<'_>> {
    let head = record.published_head().with_context(|| format!("{} has not landed", record.id))?;
    Ok(OwnChange { head, stack_base: record.stack.base.as_deref() })
}

/// The base's tree with the changes of these beads, or the first conflict among them.
pub(super) fn fold(repo: &Repo, base: &FetchedBase, beads: &[&BeadRecord]) -> Result<Merged> {
    let mut tree = base.tree.clone();
    for record in beads {
        match repo.apply_change(&tree, base, own_change(record)?)? {
            Merged::Tree(merged) => tree = merged,
            conflict @ Merged::Conflict(_) => return Ok(conflict),
        }
    }
    Ok(Merged::Tree(tree))
}

/// The tree of a stack base for these beads, which must not conflict.
pub(super) fn fold_cleanly(
    repo: &Repo,
    base: &FetchedBase,
    beads: &[&BeadRecord],
) -> Result<String> {
    match fold(repo, base, beads)? {
        Merged::Tree(tree) => Ok(tree),
        Merged::Conflict(paths) => {
            let ids: Vec<_> = beads.iter().map(|record| record.id.to_string()).collect();
            let message = format!(
                "the work beneath it, of {} and {}, conflicts in {}",
                text::some_of(&ids),
                base.base.branch,
                text::some_of(&paths)
            );
            let hint = "`grid-stack rehearse --mend` sends one of them back to its agent";
            bail!(Code::StackConflict.error(message).hint(hint))
        }
    }
}

/// Fails unless the base holds the change of each of these beads that is merged. A base that is
/// older than a merge would take that change out of the branches above, with no conflict to show it.
pub(super) fn ensure_base_holds(
    repo: &Repo,
    base: &FetchedBase,
    beads: &[&BeadRecord],
) -> Result<()> {
    for record in beads.iter().filter(|record| record.is_merged()) {
        let is_proven = record.is_merged_by_hand || record.proven_head.is_some();
        if !is_proven && !repo.holds_merged(base, own_change(record)?.head)? {
            let bead = &record.id;
            let branch = &base.base.branch;
            let message = format!("{bead} is said to be merged, but {branch} lacks its change");
            let hint =
                format!("if it is there in another form, run `grid-beadw close {bead} --merged`");
            bail!(Code::MergeUnproven.error(message).hint(hint));
        }
    }
    Ok(())
}
