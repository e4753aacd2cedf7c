//! Asking the forge which commits of a branch it has merged, where git alone cannot prove that.

use anyhow::Result;
use grid_git::Repo;
use grid_model::report::PrState;
use grid_station::Station;

/// Gives a function from a branch to the heads of its pull requests that were merged into the base.
/// A forge that cannot be asked proves no merge.
pub(crate) fn merged_heads(station: &Station) -> impl Fn(&Repo, &str) -> Vec<String> + Sync {
    move |repo, branch| ask(station, repo, branch).unwrap_or_default()
}

fn ask(station: &Station, repo: &Repo, branch: &str) -> Result<Vec<String>> {
    let Some(forge) = grid_forge::choose(station, &repo.urls()?)? else { return Ok(Vec::new()) };
    let mut proposed = forge.find(branch)?;
    let base = repo.base()?;
    proposed.retain(|found| found.pr.state == PrState::Merged && found.base == base.branch);
    Ok(proposed.into_iter().map(|found| found.head).collect())
}
