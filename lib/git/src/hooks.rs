//! Running the repository's hooks in a worktree, with verify's environment.
//!
//! git needs credentials to sign and to push, and hands its environment to each hook. A hook often
//! runs tests, which the agent has written. So git is given hooks of grid's own, each of which
//! changes the environment and then becomes the real hook, in a sandbox if the worktree has one.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::Purpose;
use grid_sys::process::{Mark, TOKEN_VARIABLE};
use grid_sys::{Env, Output, shell, store};

use crate::call::Git;
use crate::commands::Commits;
use crate::files;
use crate::stale_locks::GitLocks;
use crate::tree::Tree;

/// The hooks that a checkout, a commit, a merge or a push can run.
const HOOKS: &str = "post-checkout pre-commit prepare-commit-msg commit-msg post-commit \
    pre-merge-commit post-merge pre-push reference-transaction post-index-change";

const STAND_IN: &str = r#"#!/bin/sh
set -- "$GRID_HOOKS/${0##*/}" "$@"
[ -x "$1" ] || exit 0
(eval "$GRID_HOOK_ENV"; exec "$@") && exit
status=$?
echo "grid: a hook exited with $status" >&2
exit $status
"#;

/// The status with which a shell reports a command that got SIGKILL.
const KILLED_STATUS: i32 = 137;

/// The status of the hook that made a git command fail, if one did. git itself does not tell.
pub(crate) fn status_of_failed_hook(stderr: &str) -> Option<i32> {
    stderr.rsplit_once("grid: a hook exited with ")?.1.lines().next()?.parse().ok()
}

/// A hook that was killed, or whose sandbox was, has given no answer.
fn ensure_no_hook_was_killed(output: &Output) -> Result<()> {
    let was_killed = status_of_failed_hook(&output.stderr) == Some(KILLED_STATUS)
        || output.stderr.contains("died of signal 9");
    if was_killed && !output.status.success() {
        bail!(Code::Killed.error("a hook was killed").hint("run the step again"));
    }
    Ok(())
}

impl Tree<'_> {
    /// Runs a git command that is to run the repository's hooks. What they write counts as generated.
    /// `hook` is what an error calls them.
    pub(crate) fn with_hooks(
        &mut self,
        hook: &str,
        commits: Commits,
        run: impl FnOnce(Git) -> Result<Output>,
    ) -> Result<Output> {
        if !self.has_hooks()? {
            return run(self.git());
        }
        let log = self.repo.station.log_path(&self.place.bead, "hooks");
        let outcome = self.run_command(&log, commits, |tree, mark| run(tree.git_with_hooks(mark)?));
        self.judge_hooks(hook, outcome)
    }

    /// Takes in the outcome of a git command that has run hooks. It is an error if the hooks have
    /// damaged the repository, or if their failure says nothing about the work.
    pub(crate) fn judge_hooks(&self, hook: &str, outcome: Result<Output>) -> Result<Output> {
        self.repo.ensure_still_not_bare(hook)?;
        let output = outcome.map_err(|error| self.without_secrets(&error))?;
        ensure_no_hook_was_killed(&output)?;
        if !output.status.success() && self.repo.station.is_contained(&self.place) {
            let held =
                self.repo.station.ensure_sandbox_held(&output.failure(Code::GitFailed).message);
            held.map_err(|error| self.without_secrets(&error))?;
        }
        Ok(output)
    }

    /// Whether git could find any hook to run here.
    pub(crate) fn has_hooks(&self) -> Result<bool> {
        let folder = self.hooks_folder()?;
        Ok(self.repo.config.has_any_under("hook.")
            || HOOKS.split_whitespace().any(|name| folder.join(name).exists()))
    }

    /// A git command whose hooks get verify's environment, and this mark.
    pub(crate) fn git_with_hooks(&self, mark: &Mark) -> Result<Git> {
        let station = self.repo.station;
        let mut wanted = station.command_env(&self.place);
        wanted.set(TOKEN_VARIABLE, &mark.token);
        // An upload needs credentials, so the push does that itself.
        wanted.set("GIT_LFS_SKIP_PUSH", "1");
        let mut git = self.own_git().abridged(&self.git_dir);
        let mut sandbox = String::new();
        if station.is_contained(&self.place) {
            git = self.repo.guarded_in(&self.place, git);
            let plan = station.sandbox_plan(&self.place, Purpose::Hook);
            sandbox = station.sandbox_words(&plan).map(|word| shell::quoted(&word)).join(" ");
        }
        let mut git = with_change_of_env(git, &station.env.for_tools(), &wanted, &sandbox)
            .env("GRID_HOOKS", self.hooks_folder()?)
            .with_config(&format!("core.hooksPath={}", self.stand_ins()?.display()));
        for name in self.repo.config.subsections("hook", "command") {
            let key = format!("hook.{name}.command");
            let command = self.repo.config.get(&key).unwrap_or_default();
            // git adds `"$@"` to the command, and so does the shell that runs it here.
            let script = shell::quoted(&format!(r#"{command} "$@""#));
            let run = STAND_IN.split_once("exit 0\n").unwrap_or_default().1;
            git = git.with_config(&format!("{key}=set -- /bin/sh -c {script} sh \"$@\"\n{run}#"));
        }
        Ok(git)
    }

    /// A git command with the user's own settings for hooks.
    fn own_git(&self) -> Git {
        self.pinned(Git::at(
            self.repo.station,
            &self.place.path,
            GitLocks::of(self.repo.repository()),
        ))
    }

    fn hooks_folder(&self) -> Result<PathBuf> {
        let config = &self.repo.config;
        if config.get("core.hookspath").is_none() && !config.is_on("extensions.worktreeconfig") {
            return Ok(self.repo.common_dir().join("hooks"));
        }
        Ok(self.place.path.join(self.own_git().subcommand("rev-parse --git-path hooks").text()?))
    }

    /// The folder of grid's own hooks, which is made on first use.
    fn stand_ins(&self) -> Result<PathBuf> {
        let folder = self.repo.state_dir().join("hooks");
        let script = folder.join("stand-in");
        let is_whole = || {
            fs::read(&script).is_ok_and(|text| text == STAND_IN.as_bytes())
                && HOOKS.split_whitespace().all(|name| folder.join(name).exists())
        };
        if !is_whole() {
            let _lock = self.repo.lock()?;
            if !is_whole() {
                files::delete(&folder)?;
                store::write_bytes(&script, STAND_IN.as_bytes())?;
                fs::set_permissions(&script, Permissions::from_mode(0o700))?;
                for name in HOOKS.split_whitespace() {
                    symlink("stand-in", folder.join(name))?;
                }
            }
        }
        Ok(folder)
    }

    /// The files of the root checkout's hooks, if those are in a folder that git does not track and
    /// that the worktree lacks, as husky's are. git would skip such hooks without a word.
    pub(crate) fn missing_hook_files(&self) -> Result<Vec<PathBuf>> {
        let Some(folder) = self.repo.config.hooks_folder_in_checkout() else {
            return Ok(Vec::new());
        };
        if self.place.path.join(folder).exists() || !self.repo.root().join(folder).is_dir() {
            return Ok(Vec::new());
        }
        let untracked =
            self.repo.git().arg("--literal-pathspecs").subcommand("ls-files -z --others --");
        untracked.arg(folder).path_list()
    }

    pub(crate) fn copy_hook_files(&self, files: &[PathBuf]) -> Result<()> {
        for file in files.iter().filter(|file| files::has_plain_parents(&self.place.path, file)) {
            files::copy(&self.repo.root().join(file), &self.place.path.join(file))?;
        }
        // A hook that came back empty after a power cut would let everything pass.
        self.sync_paths(files)
    }

    /// Brings back the hooks that set-up would have copied, as after an agent's `git clean`.
    pub(crate) fn restore_hooks(&mut self) -> Result<()> {
        let files = self.missing_hook_files()?;
        if files.is_empty() {
            return Ok(());
        }
        for file in &files {
            if let Some(fingerprint) = files::fingerprint(&self.repo.root().join(file))? {
                self.marker.setup_files.insert(file.to_string_lossy().into(), fingerprint);
            }
        }
        self.save_marker()?;
        self.copy_hook_files(&files)
    }
}

/// Sets `GRID_HOOK_ENV` to the shell commands that turn the environment `given` into `wanted`. The
/// commands hold only names, and the values travel in variables of their own. They also put the
/// words in `sandbox`, if there are any, before the hook's.
fn with_change_of_env(mut git: Git, given: &Env, wanted: &Env, sandbox: &str) -> Git {
    let mut exports = String::new();
    if !sandbox.is_empty() {
        // git runs these two in the midst of its own work, while it holds its locks.
        exports += "case $1 in */reference-transaction|*/post-index-change) exit 0; esac; ";
        exports += &format!(r#"set -- {sandbox} "$@"; "#);
    }
    let mut unset = "GRID_HOOKS GRID_HOOK_ENV GIT_CONFIG_COUNT".to_owned();
    if wanted.get("GIT_CONFIG_PARAMETERS").is_none() {
        unset += " GIT_CONFIG_PARAMETERS";
    }
    for name in given.iter().filter_map(|(name, _)| shell_name(name)) {
        if wanted.get(name).is_none() && name != "PWD" {
            unset += &format!(" {name}");
        }
    }
    for (name, value) in wanted.iter() {
        if let Some(name) = shell_name(name)
            && (given.get(name) != Some(value) || name == "GIT_CONFIG_PARAMETERS")
        {
            git = git.env(&format!("GRID_WANTED_{name}"), value);
            exports += &format!("export {name}=\"$GRID_WANTED_{name}\"; ");
            unset += &format!(" GRID_WANTED_{name}");
        }
    }
    // bash has a few variables that cannot be unset.
    git.env("GRID_HOOK_ENV", format!("{exports}command unset {unset} 2>/dev/null || :"))
}

/// The name of a variable, if a shell can name it.
fn shell_name(name: &OsStr) -> Option<&str> {
    let name = name.to_str()?;
    let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_valid { Some(name) } else { None }
}
