//! The one guard before the one push. It judges every commit that the push would make public.
//!
//! 1. Commits that are not the bead's are taken out (`commits`, `copied_commits`).
//! 2. The files of the others are searched (`content`, `paths`, `stashes`, `missing`). What is found
//!    is refused and named. Once it is only in earlier commits, those are squashed into one.
//! 3. Secrets, and words that a forge would obey, are taken out of the commits' messages.

mod commits;
mod content;
mod copied_commits;
mod missing;
mod paths;
mod stashes;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_model::report::{Preview, WithheldKind};
use grid_model::{Code, Problem, forge_text, text};

pub(super) use self::commits::has_made_commit;
use super::landing::Landing;
use super::remote_branch::RemoteBranch;
use crate::message::with_trailer;
use crate::objects::{Commit, path_in};
use crate::repo::tree_revision;

/// What a landing tells the guard.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// What a person lets through, as it is now.
    pub allow: &'a [WithheldKind],
    /// The message of grid's own commits, whose lines the user's template has chosen.
    pub message: &'a str,
    /// The ignored source files that the agent has left as they are, in a round that named them.
    pub left_ignored: &'a [String],
}

/// A commit that the guard has let through. Nothing else can be pushed.
pub struct Cleared<'a>(pub(super) &'a RemoteBranch);

pub enum Judgement<'a> {
    Cleared(Cleared<'a>),
    /// The branch has this new head, which is to be judged in its turn.
    Rewritten(String),
}

/// Something in the commits that must not become public.
struct Finding {
    kind: WithheldKind,
    path: PathBuf,
    /// The content that is at fault. Without one, it is the path itself.
    blob: Option<String>,
    reason: String,
}

/// The `blob` of a finding whose fault is that a file is gone.
const DELETED: &str = "";

impl Finding {
    fn name(&self) -> String {
        self.path.to_string_lossy().into()
    }

    fn allowance(&self) -> (WithheldKind, String, String) {
        (self.kind, self.name(), self.blob.clone().unwrap_or_default())
    }
}

impl Landing<'_> {
    /// Judges what a push of the remote's `head` would publish. Fails if that must not go out.
    pub fn guard<'r>(&mut self, remote: &'r RemoteBranch, rules: Rules) -> Result<Judgement<'r>> {
        if remote.is_pushed {
            return Ok(Judgement::Cleared(Cleared(remote)));
        }
        let commits = self.unpublished_commits(remote)?;
        let mut rewritten = self.without_foreign_commits(&commits, remote, rules)?;
        if rewritten.is_none() {
            rewritten = self.without_withheld_files(&commits, remote, rules)?;
        }
        if rewritten.is_none() {
            rewritten = self.with_harmless_messages(&commits, rules)?;
        }
        let Some(head) = rewritten else { return Ok(Judgement::Cleared(Cleared(remote))) };
        self.move_branch(&head)?;
        Ok(Judgement::Rewritten(head))
    }

    /// The commits and files that a push would publish, if nothing held it back.
    pub fn preview(&self, remote: &RemoteBranch) -> Result<Preview> {
        let mut preview = Preview::default();
        for commit in self.unpublished_commits(remote)? {
            preview.commits.push(self.masked(&commit.message));
            preview.files.extend(commit.changes.iter().map(|it| it.path.to_string_lossy().into()));
        }
        preview.files.sort();
        preview.files.dedup();
        Ok(preview)
    }

    /// Parents come before their children. A merge changes the files in which it differs from all of
    /// its parents.
    fn unpublished_commits(&self, remote: &RemoteBranch) -> Result<Vec<Commit>> {
        let options = ["-c", "--topo-order", "--reverse", &remote.head, "--not"];
        let arguments = options.into_iter().chain(remote.published());
        self.tree.repo.commits(&arguments.map(String::from).collect::<Vec<_>>())
    }

    fn without_withheld_files(
        &mut self,
        commits: &[Commit],
        remote: &RemoteBranch,
        rules: Rules,
    ) -> Result<Option<String>> {
        let mut findings = self.findings(commits, remote)?;
        findings.retain(|finding| !self.tree.marker.allowed.contains(&finding.allowance()));
        if findings.is_empty() {
            return Ok(None);
        }
        let in_head = |finding: &Finding| path_in(&remote.head, &finding.path);
        let head_ids = self.tree.repo.object_ids(findings.iter().map(in_head))?;
        let mut refused = Vec::new();
        let mut is_squash_due = false;
        for finding in findings {
            let is_in_head = match head_ids.get(&in_head(&finding)) {
                Some(id) => finding.blob.as_ref().is_none_or(|blob| blob == id),
                None => {
                    matches!(finding.kind, WithheldKind::Protected | WithheldKind::IgnoredSource)
                        || finding.blob.as_deref() == Some(DELETED)
                }
            };
            let is_allowed = rules.allow.contains(&finding.kind);
            let was_reported = self.tree.marker.reported.contains(&(finding.kind, finding.name()));
            if is_allowed && is_in_head {
                // A person's word holds for as long as the file stays as it is.
                self.tree.marker.allowed.insert(finding.allowance());
            } else if finding.kind == WithheldKind::IgnoredSource
                && (was_reported || rules.left_ignored.contains(&finding.name()))
            {
                self.withhold(finding.kind, finding.name(), &finding.reason);
            } else if !is_in_head && (was_reported || is_allowed) {
                is_squash_due = true;
                let reason = format!("{} in earlier commits, which are squashed", finding.reason);
                self.withhold(finding.kind, finding.name(), &reason);
            } else {
                refused.push(finding);
            }
        }
        if !rules.allow.is_empty() {
            self.save_marker()?;
        }
        if !refused.is_empty() {
            bail!(self.refuse(&refused)?);
        }
        if !is_squash_due {
            return Ok(None);
        }
        Ok(Some(self.squash(commits, &tree_revision(&remote.head), None, rules.message)?))
    }

    fn findings(&mut self, commits: &[Commit], remote: &RemoteBranch) -> Result<Vec<Finding>> {
        let content = self.read_content(commits, remote)?;
        let mut findings = self.local_files(commits, &content.ignore_rules, remote)?;
        // What is in a dependency folder needs no word of its own.
        let withheld: HashSet<PathBuf> = findings.iter().map(|it| it.path.clone()).collect();
        for finding in content.findings {
            if !finding.path.ancestors().skip(1).any(|folder| withheld.contains(folder)) {
                findings.push(finding);
            }
        }
        findings.extend(self.copies(commits));
        findings.extend(self.protected_paths(commits, remote)?);
        findings.extend(self.changes_from_stashes(commits, remote)?);
        findings.extend(self.ignored_sources()?);
        Ok(findings)
    }

    /// Notes the findings as reported, and gives the error for those that are to be mended first.
    fn refuse(&mut self, findings: &[Finding]) -> Result<Problem> {
        use WithheldKind::{Copy, Protected, Stash};
        for finding in findings {
            self.withhold(finding.kind, finding.name(), &finding.reason);
            self.tree.marker.reported.insert((finding.kind, finding.name()));
        }
        self.save_marker()?;
        let has = |kind| findings.iter().any(|finding| finding.kind == kind);
        let (code, remedy) = if has(Stash) {
            (Code::ForeignWork, "take those changes out of the files")
        } else if has(Copy) {
            (Code::CopyCommitted, "commit its removal")
        } else if findings.iter().all(|finding| finding.kind == Protected) {
            (Code::ProtectedPath, "read the change, and undo it if it is wrong")
        } else {
            (Code::Withheld, "mend the files")
        };
        let mut sentences: Vec<String> =
            findings.iter().map(|it| format!("{} {}", it.name(), it.reason)).collect();
        sentences.dedup();
        let place = &self.tree.place;
        let mut hint = format!("{remedy} in {}, then land again", place.path.display());
        if !has(Copy) {
            let kinds = WithheldKind::list(findings.iter().map(|finding| finding.kind));
            hint += &format!(
                "; or publish it as it is with `grid-land {} --allow {kinds}`",
                place.bead
            );
        }
        Ok(code.error(format!("nothing was pushed: {}", text::some_of(&sentences))).hint(hint))
    }

    fn with_harmless_messages(&self, commits: &[Commit], rules: Rules) -> Result<Option<String>> {
        let own_lines: HashSet<&str> = rules.message.lines().map(str::trim_end).collect();
        let is_signed_off = |commit: &Commit| commit.message.contains("Signed-off-by: ");
        let mut sign_off = None;
        let signs_off = self.tree.repo.station.settings.land.signoff;
        if signs_off || commits.iter().any(is_signed_off) {
            sign_off = Some(format!("Signed-off-by: {}", self.tree.repo.identity()?));
        }
        self.reworded(commits, |message| {
            let masked = self.masked(message);
            let defused = forge_text::defused(&masked);
            let mut harmless = String::new();
            for (line, defused) in masked.split_inclusive('\n').zip(defused.split_inclusive('\n')) {
                let is_users = own_lines.contains(line.trim_end())
                    || sign_off.as_deref() == Some(line.trim_end());
                harmless += if is_users { line } else { defused };
            }
            match &sign_off {
                Some(line) if signs_off => with_trailer(&harmless, line),
                _ => harmless,
            }
        })
    }
}
