//! The worktree that the steps of a landing work on.

use anyhow::Result;
use grid_model::report::{Withheld, WithheldKind, Worktree};
use grid_station::Place;
use grid_sys::Lock;
use grid_sys::secrets::Secrets;
use jiff::Timestamp;

use crate::files::{self, FileTime};
use crate::private;
use crate::repo::Repo;
use crate::status::{Status, names_of};
use crate::tree::Tree;

/// A worktree that is being landed. No other step can touch the worktree while this value lives.
pub struct Landing<'a> {
    pub(super) tree: Tree<'a>,
    /// A dry run makes objects that nothing refers to, and changes nothing else.
    pub(super) is_dry_run: bool,
    /// The status as the landing began.
    pub(super) status: Status,
    pub(super) secrets: Secrets,
    /// What has been held back so far.
    pub(super) withheld: Vec<Withheld>,
    /// The branch that the work is proposed to in the place of the base, if it is stacked.
    pub(super) stack_base: Option<String>,
    /// The tree of the commit that was last tried, unless it was made.
    pub(super) refused_tree: Option<String>,
    _step_lock: Lock,
}

impl<'a> Repo<'a> {
    /// Locks the bead's worktree, which must be fully provisioned and have no agent running in it.
    pub fn landing(&'a self, place: &Place, is_dry_run: bool) -> Result<Landing<'a>> {
        let step_lock = place.begin_step(self.station)?;
        let mut tree = self.ready_tree(place)?;
        place.ensure_vacant()?;
        if !is_dry_run {
            tree.mend()?;
            tree.settle_command()?;
            self.take_over_from_sandbox(place, &tree.git_dir)?;
            tree.restore_hooks()?;
        }
        let status = if is_dry_run {
            tree.status()?
        } else {
            self.refreshing_status(&place.path, &tree.git_dir)?
        };
        let secrets = tree.secrets()?;
        Ok(Landing {
            tree,
            is_dry_run,
            status,
            secrets,
            withheld: Vec::new(),
            stack_base: None,
            refused_tree: None,
            _step_lock: step_lock,
        })
    }
}

impl Landing<'_> {
    /// The worktree as a job describes it.
    pub fn worktree(&self) -> Worktree {
        self.tree.record()
    }

    /// Has the work compared with the bead's stack base, and proposed to that.
    pub fn use_stack_base(&mut self) {
        self.stack_base = Some(self.tree.place.stack_base_branch());
    }

    /// The text with a mask in the place of each secret.
    pub fn masked(&self, text: &str) -> String {
        self.secrets.masked(text)
    }

    /// Whether somebody has changed a file or made a commit since then. Checking out is no change.
    pub fn has_changed_since(&self, time: Timestamp) -> Result<bool> {
        let tree = &self.tree;
        let written_at = tree.marker.checkout.as_ref().map(|checkout| checkout.written_at);
        let since = written_at.max(Some(time.into()));
        let reflogs = ["logs/HEAD", "reftable/tables.list"].map(|name| tree.git_dir.join(name));
        let work = tree.classify(&self.status)?.work;
        let since_home = since.max(private::came_home_at(&tree.git_dir));
        Ok(reflogs.iter().any(|reflog| FileTime::of(reflog) > since_home)
            || work.iter().any(|entry| files::last_change(&tree.path_of(entry)) > since))
    }

    /// The files that verify or a hook changed, and that are therefore not committed.
    pub fn left_out(&self) -> Result<Vec<String>> {
        let marker = &self.tree.marker;
        if marker.generated_files.is_empty() && marker.pending_command.is_none() {
            return Ok(Vec::new());
        }
        let status = self.tree.status()?;
        Ok(names_of(&self.tree.classify(&status)?.generated))
    }

    /// The tree that a hook has refused to have committed.
    pub fn refused_tree(&self) -> Option<String> {
        self.refused_tree.clone()
    }

    /// All else that has been held back.
    pub fn withheld(&self) -> Vec<Withheld> {
        let mut all = self.withheld.clone();
        all.sort();
        all.dedup_by(|one, other| one.kind == other.kind && one.name == other.name);
        all
    }

    pub(super) fn withhold(&mut self, kind: WithheldKind, name: String, reason: &str) {
        self.withheld.push(Withheld { kind, name, reason: reason.into() });
    }

    pub(super) fn save_marker(&self) -> Result<()> {
        if self.is_dry_run { Ok(()) } else { self.tree.save_marker() }
    }
}
