//! What a bead's branch has had in common with the remote's, and who put it there.
//!
//! The note outlives the worktree, which is reaped between rounds.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use grid_model::{Code, Problem, text};
use grid_station::Place;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use crate::{Base, Repo};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Shared {
    /// The latest commit that both were seen to hold.
    head: Option<String>,
    /// What landings have pushed, as revisions for `git rev-list`. All else is other people's.
    pushes: Vec<Vec<String>>,
}

impl grid_model::Versioned for Shared {
    const VERSION: u64 = 1;
}

impl Repo<'_> {
    fn shared_path(&self, place: &Place) -> PathBuf {
        self.state().join(format!("shared/{}.json", place.bead))
    }

    fn shared(&self, place: &Place) -> Result<Shared> {
        Ok(store::read(&self.shared_path(place))?.unwrap_or_default())
    }

    fn change_shared(&self, place: &Place, change: impl FnOnce(&mut Shared)) -> Result<()> {
        let before = self.shared(place)?;
        let mut after = before.clone();
        change(&mut after);
        if after == before { Ok(()) } else { store::write(&self.shared_path(place), &after) }
    }

    /// Notes that the branch holds this commit both here and on the remote.
    pub(crate) fn record_shared_head(&self, place: &Place, head: &str) -> Result<()> {
        self.change_shared(place, |shared| shared.head = Some(head.into()))
    }

    /// Notes that a landing has moved the remote's branch from one commit to another.
    pub(crate) fn record_push(&self, place: &Place, from: Option<&str>, to: &str) -> Result<()> {
        self.change_shared(place, |shared| {
            shared.head = Some(to.into());
            let from = from.map(|from| format!("^{from}"));
            shared.pushes.push([to.to_owned()].into_iter().chain(from).collect());
        })
    }

    /// The commit that was last shared, if someone has since forced it off the remote's branch and
    /// `ours` is still built on it.
    pub(crate) fn forced_off(
        &self,
        place: &Place,
        base: &Base,
        ours: &str,
        theirs: &str,
    ) -> Result<Option<String>> {
        let Some(shared) = self.shared(place)?.head.filter(|head| head != theirs) else {
            return Ok(None);
        };
        let beyond = |tip: &str| {
            self.commits(&[tip.into(), format!("^{theirs}"), format!("^{}", base.tracking_ref())])
        };
        let dropped = beyond(&shared)?;
        if dropped.is_empty() || self.is_ancestor(ours, theirs)? {
            return Ok(None);
        }
        let is_mended = self.is_ancestor(theirs, ours)? && beyond(ours)?.is_disjoint(&dropped);
        Ok((!is_mended).then_some(shared))
    }

    /// Whether `ours` has all that other people changed in the commits which only `theirs` has.
    pub(crate) fn keeps_others_work(
        &self,
        place: &Place,
        base: &Base,
        ours: &str,
        theirs: &str,
    ) -> Result<bool> {
        let not_base = format!("^{}", base.tracking_ref());
        let mut others = self.commits(&[
            "--cherry-pick".into(),
            "--right-only".into(),
            format!("{ours}...{theirs}"),
            not_base.clone(),
        ])?;
        for mut push in self.shared(place)?.pushes {
            push.push(not_base.clone());
            others = &others - &self.commits(&push)?;
        }
        for commit in others {
            if !self.has_change_of(ours, &commit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A commit that git has forgotten is in no branch, and counts for nothing.
    fn commits(&self, revisions: &[String]) -> Result<HashSet<String>> {
        let list = self.git().subcommand("rev-list --ignore-missing").args(revisions).arg("--");
        Ok(list.lines()?.into_iter().collect())
    }
}

pub(crate) fn branch_rewritten(
    Place { branch, path, .. }: &Place,
    base: &Base,
    shared: &str,
) -> Problem {
    let (remote, shared) = (&base.remote, text::head(shared, 12));
    Code::BranchRewritten
        .error(format!(
            "someone forced {shared} off {branch}, and the worktree has work on top of it"
        ))
        .hint(format!(
            "commit that work in {}, and run `git rebase --onto {remote}/{branch} {shared}` there",
            path.display()
        ))
}
