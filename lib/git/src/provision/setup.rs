//! What follows a checkout: submodules, copied files, the user's hook and the set-up command.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Code;
use grid_station::Script;
use grid_sys::store;

use crate::call::{fields, path_of};
use crate::files;
use crate::tree::Tree;

const INCLUDE_FILE: &str = ".worktreeinclude";

impl Tree<'_> {
    pub(super) fn needs_setup(&self) -> bool {
        self.has_submodules()
            || self.include_file().is_some()
            || self.may_have_hook()
            || self.repo.station.settings.worktree.setup.is_some()
    }

    /// Finishes provisioning. What differs afterwards, and did not `before`, is nobody's work.
    pub(super) fn run_setup(&mut self, before: BTreeSet<String>) -> Result<()> {
        let (station, bead) = (self.repo.station, &self.place.bead);
        let log = &station.log_path(bead, "setup");
        self.expect_litter(log, before.clone())?;
        if self.has_submodules() {
            // Without `--init`, this leaves out those that the user has not checked out.
            self.git()
                .subcommand("submodule -q update --checkout")
                .or_fail(Code::CheckoutFailed)?;
            self.git()
                .subcommand("submodule -q foreach git submodule -q update --init --recursive")
                .or_fail(Code::CheckoutFailed)?;
        }
        self.copy_included()?;
        if let Some(origin) = self.marker.origin.as_ref().filter(|_| self.may_have_hook()) {
            // The arguments are those of `git worktree add`, by which hooks know a new checkout.
            let arguments = [&"0".repeat(origin.commit.len()), &origin.commit, "1"];
            let ran = self
                .git()
                .subcommand("hook run --ignore-missing post-checkout --")
                .args(arguments)
                .output();
            let output = self.repo.ensure_still_not_bare("the post-checkout hook").and(ran)?;
            // A hook that ends with `grid-reap --all` exits 3 whenever some other worktree holds work.
            if !matches!(output.status.code(), Some(0 | 3)) {
                anyhow::bail!(
                    output
                        .failure(Code::CheckoutFailed)
                        .hint("mend the repository's post-checkout hook")
                );
            }
        }
        if let Some(command) = &station.settings.worktree.setup {
            let timeout = station.settings.worktree.timeout.0;
            Script { setting: "worktree.setup", command, timeout, failure: Code::SetupFailed, log }
                .run(station, &self.place)?;
        } else {
            store::write_private(log, b"")?;
        }
        let provided =
            self.fingerprints(&self.status()?, |entry| !before.contains(&entry.name()))?;
        self.marker.provided.extend(provided);
        (self.marker.ready, self.marker.pending) = (true, None);
        self.save_marker()
    }

    fn has_submodules(&self) -> bool {
        self.repo.config.under("submodule.").next().is_some()
            && self.place.path.join(".gitmodules").exists()
    }

    /// It is read from the root checkout, like the settings.
    fn include_file(&self) -> Option<PathBuf> {
        Some(self.repo.root().join(INCLUDE_FILE)).filter(|path| path.exists())
    }

    fn may_have_hook(&self) -> bool {
        let config = &self.repo.config;
        config.get("core.hookspath").is_some()
            || config.under("hook.").next().is_some()
            || self.repo.common().join("hooks/post-checkout").exists()
    }

    fn copy_included(&mut self) -> Result<()> {
        let Some(patterns) = self.include_file() else { return Ok(()) };
        let (repo, top) = (self.repo, self.place.path.clone());
        // git would not read a file that an editor saved as UTF-16.
        let decoded = tempfile::NamedTempFile::new()?;
        std::fs::write(&decoded, grid_sys::store::read_text(&patterns)?)?;
        let mut named = repo
            .git()
            .subcommand("ls-files -z --others --ignored --exclude-from")
            .arg(decoded.path())
            .path_list()?;
        let is_file = |path: &Path| !path.as_os_str().as_encoded_bytes().ends_with(b"/");
        named.retain(|path| {
            is_file(path) && !repo.root().join(path).starts_with(&repo.substation.worktrees)
        });
        // The `./` keeps a name that starts with a colon from being read as pathspec magic.
        let asked = named.iter().map(|path| Path::new(".").join(path));
        let ignored = repo
            .git()
            .subcommand("check-ignore -z --stdin")
            .stdin_paths(asked)
            .optional_output()?
            .map(|output| output.stdout)
            .unwrap_or_default();
        let mut wanted = Vec::new();
        for path in fields(&ignored).map(|path| path_of(path.strip_prefix(b"./").unwrap_or(path))) {
            let (name, is_there) =
                (path.to_string_lossy().into_owned(), store::exists(&top.join(&path))?);
            // One that an adopted branch has committed is still a copy, unless the base tracks it.
            let in_base = || {
                repo.git()
                    .subcommand("rev-parse -q --verify")
                    .arg(format!("{}:{name}", self.marker.base_sha))
                    .optional_output()
            };
            if !is_there || in_base()?.is_none() {
                self.marker.copies.insert(name);
            }
            wanted.extend(
                Some(path).filter(|path| !is_there && files::has_plain_parents(&top, path)),
            );
        }
        // A copy is on the list before it is on the disk, and has its name only once it is whole.
        self.save_marker()?;
        let partial = top.join(".grid-copy");
        for path in wanted {
            store::remove(&partial)?;
            files::copy(&repo.root().join(&path), &partial)?;
            store::rename(&partial, &top.join(path))?;
        }
        Ok(())
    }
}
