//! What follows a checkout: submodules, copied files, the user's hook and the set-up command.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::Script;
use grid_sys::process::Mark;

use crate::files;
use crate::tree::Tree;

/// The exit status of `grid-reap --all` whenever some worktree holds work. A post-checkout hook
/// that ends with that command has not failed.
const REAP_REFUSED_STATUS: i32 = 3;

impl Tree<'_> {
    pub(super) fn needs_setup(&self) -> Result<bool> {
        Ok(self.has_submodules()
            || self.may_have_post_checkout_hook()
            || self.repo.station.settings.worktree.setup.is_some()
            || self.repo.include_patterns()?.is_some())
    }

    /// Finishes provisioning. A file that differs afterwards is a set-up file, and so nobody's
    /// work, unless its name is in `before`.
    pub(super) fn run_setup(&mut self, before: BTreeSet<String>) -> Result<()> {
        let station = self.repo.station;
        let log = station.log_path(&self.place.bead, "setup");
        let mark = self.begin_command(&log, before.clone(), None)?;
        if self.has_submodules() {
            self.check_out_submodules()?;
        }
        self.copy_included_files()?;
        self.copy_hook_files(&self.missing_hook_files()?)?;
        self.run_post_checkout_hook(&mark)?;
        if let Some(command) = &station.settings.worktree.setup {
            let script = Script {
                setting: "worktree.setup",
                command,
                timeout: station.settings.worktree.timeout.0,
                failure: Code::SetupFailed,
                unfinished: Code::SetupFailed,
                not_found: None,
                log: &log,
            };
            script
                .run(station, &self.place, &mark)
                .map_err(|error| self.without_secrets(&error))?;
        }
        self.record_setup_files(&before)?;
        // A set-up file that came back torn would pass for work.
        self.sync_files_of_command()?;
        self.sync_paths(self.marker.setup_files.keys())?;
        self.marker.ready = true;
        self.forget_command()?;
        self.save_marker()
    }

    fn has_submodules(&self) -> bool {
        self.repo.config.has_any_under("submodule.") && self.place.path.join(".gitmodules").exists()
    }

    fn check_out_submodules(&self) -> Result<()> {
        // Without `--init`, this leaves out the submodules that the user has not checked out.
        self.git().subcommand("submodule -q update --checkout").or_fail(Code::CheckoutFailed)?;
        self.git()
            .subcommand("submodule -q foreach git submodule -q update --init --recursive")
            .or_fail(Code::CheckoutFailed)?;
        Ok(())
    }

    fn may_have_post_checkout_hook(&self) -> bool {
        let config = &self.repo.config;
        config.get("core.hookspath").is_some()
            || config.has_any_under("hook.")
            || self.repo.common_dir().join("hooks/post-checkout").exists()
    }

    fn run_post_checkout_hook(&self, mark: &Mark) -> Result<()> {
        // git itself has run the hook in a worktree that somebody made by hand.
        let Some(checkout) = &self.marker.checkout else { return Ok(()) };
        if !self.may_have_post_checkout_hook() {
            return Ok(());
        }
        // The arguments are those of `git worktree add`, by which hooks know a new checkout.
        let null_commit = "0".repeat(checkout.commit.len());
        let output = self
            .git_with_hooks(mark)?
            .subcommand("hook run --ignore-missing post-checkout --")
            .args([&null_commit, &checkout.commit, "1"])
            .output();
        let output = self.judge_hooks("the post-checkout hook", output)?;
        if !matches!(output.status.code(), Some(0 | REAP_REFUSED_STATUS)) {
            let problem = output.failure(Code::CheckoutFailed);
            bail!(problem.hint("mend the repository's post-checkout hook"));
        }
        Ok(())
    }

    fn record_setup_files(&mut self, before: &BTreeSet<String>) -> Result<()> {
        for entry in self.status()?.entries {
            let name = entry.name();
            if !before.contains(&name)
                && let Some(fingerprint) = files::fingerprint(&self.path_of(&entry))?
            {
                self.marker.setup_files.insert(name, fingerprint);
            }
        }
        Ok(())
    }
}
