//! Keeping git outside a sandbox from running anything that was written inside.
//!
//! There are two ways in. A command in the user's own configuration may run a file of the worktree,
//! so it runs in a sandbox. A repository within the worktree has a configuration of its own, so git
//! never enters one.

use std::fs;
use std::path::Path;

use anyhow::Result;
use grid_station::Repository;
use grid_sys::{random_hex, shell};

use crate::call::Git;
use crate::config::Config;
use crate::index::IndexFlags;

/// These read no code from the worktree, and need a login or a key that the sandbox lacks.
const TRUSTED_FILTERS: [&str; 2] = ["git-lfs", "git-crypt"];

/// Each section, a key in it whose value is a command, and the letters that git replaces there
/// after a `%`.
const COMMANDS: [(&str, &str, &str); 4] = [
    ("filter", "clean", "f"),
    ("filter", "smudge", "f"),
    ("filter", "process", ""),
    ("merge", "driver", "OABLPSXY"),
];

const WORDS_VARIABLE: &str = "GRID_FILTER_SANDBOX";

/// A git command that enters no submodule, and runs each filter after `sandbox_words`.
pub(crate) fn guarded(git: Git, config: &Config, sandbox_words: &[String]) -> Git {
    let mut settings =
        ["core.fsmonitor=false", "submodule.recurse=false", "diff.ignoreSubmodules=dirty"]
            .map(String::from)
            .to_vec();
    for (section, name, letters) in COMMANDS {
        for driver in config.subsections(section, name) {
            let key = format!("{section}.{driver}.{name}");
            let command = config.get(&key).unwrap_or_default();
            if !command.is_empty() && !is_trusted(command) {
                settings.push(format!("{key}={}", in_sandbox(command, letters)));
            }
        }
    }
    let words: Vec<String> = sandbox_words.iter().map(|word| shell::quoted(word)).collect();
    let mut git = git.env(WORDS_VARIABLE, words.join(" "));
    for setting in settings {
        git = git.with_config(&setting);
    }
    git
}

fn is_trusted(command: &str) -> bool {
    let program = command.split(' ').next().unwrap_or("").trim_matches(['"', '\'']);
    let is_plain = !command.contains([';', '&', '|', '`', '$', '\n']);
    let is_installed = !program.contains('/') || program.starts_with('/');
    is_plain
        && is_installed
        && TRUSTED_FILTERS.iter().any(|name| Path::new(program).ends_with(name))
}

/// git puts a file's name into the command, so that name travels as an argument and never as code.
fn in_sandbox(command: &str, letters: &str) -> String {
    let mut script = command.to_owned();
    let mut arguments = String::new();
    for (index, letter) in letters.chars().enumerate() {
        script = script.replace(&format!("%{letter}"), &format!("\"${}\"", index + 1));
        arguments += &format!(" %{letter}");
    }
    let script = shell::quoted(&script);
    format!(r#"set -- /bin/sh -c {script} sh{arguments}; eval "exec ${WORDS_VARIABLE}"' "$@"'"#)
}

/// Whether a repository within a worktree is a submodule that git outside has checked out.
pub(crate) fn is_genuine(inner_git_dir: &Path, git_dir: &Path) -> bool {
    inner_git_dir.canonicalize().is_ok_and(|dir| dir.starts_with(git_dir.join("modules")))
}

/// Renames the `.git` of each other repository that the index names, at any depth. Any `git status`
/// would enter such a one, a person's too.
pub(crate) fn disarm_repositories(
    git: &Git,
    top: &Path,
    git_dir: &Path,
    hash_bytes: usize,
) -> Result<()> {
    let on_index = git.clone().env("GIT_DIR", git_dir).env("GIT_WORK_TREE", git_dir);
    for gitlink in IndexFlags::read(on_index, &git_dir.join("index"), hash_bytes)?.gitlinks {
        let folder = top.join(&gitlink);
        let dot_git = folder.join(".git");
        // git itself follows no link on the way to a submodule.
        let is_plain = crate::files::has_plain_parents(top, &gitlink.join(".git"));
        if !is_plain || dot_git.symlink_metadata().is_err() {
            continue;
        }
        match Repository::git_dir_of(&folder) {
            Ok(Some(inner)) if is_genuine(&inner, git_dir) => {
                disarm_repositories(git, &folder, &inner.canonicalize()?, hash_bytes)?;
            }
            _ => fs::rename(
                dot_git,
                folder.join(format!(".git-from-sandbox-{}", &random_hex()?[..4])),
            )?,
        }
    }
    Ok(())
}
