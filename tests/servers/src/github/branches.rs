//! Reads the branches of the bare repository.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Branches {
    pub git_dir: PathBuf,
}

impl Branches {
    pub fn new(git_dir: &Path) -> Self {
        Self { git_dir: git_dir.into() }
    }

    pub fn default_branch(&self) -> String {
        self.git(&["symbolic-ref", "--short", "HEAD"])
            .unwrap_or_else(|| panic!("{} is no bare repository", self.git_dir.display()))
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.git(&["show-ref", "--verify", "--hash", &format!("refs/heads/{branch}")])
    }

    pub fn is_ancestor(&self, commit: &str, of: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", commit, of]).is_some()
    }

    pub fn merges_cleanly(&self, base: &str, commit: &str) -> bool {
        self.git(&["merge-tree", "--write-tree", &format!("refs/heads/{base}"), commit]).is_some()
    }

    fn git(&self, args: &[&str]) -> Option<String> {
        let output = Command::new("git")
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", &self.git_dir)
            .args(args)
            .output()
            .expect("run git");
        let text = String::from_utf8_lossy(&output.stdout);
        output.status.success().then(|| text.trim_end().into())
    }
}
