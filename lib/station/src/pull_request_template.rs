//! Finding a repository's template for pull requests, where GitHub, Gitea and Forgejo look for it.

use std::path::Path;

use anyhow::Result;
use grid_sys::store;

use crate::{Repository, Station};

const FOLDERS: [&str; 5] = [".github", ".gitea", ".forgejo", "", "docs"];
const NAMES: [&str; 2] = ["pull_request_template.md", "pull_request_template.txt"];

impl Station {
    /// It comes from the root checkout, since an agent could edit its worktree's copy.
    pub fn pull_request_template(&self, repository: &Repository) -> Result<Option<String>> {
        for folder in FOLDERS {
            for name in store::names(&repository.root.join(folder)).unwrap_or_default() {
                if NAMES.contains(&name.to_lowercase().as_str())
                    && let Some(text) =
                        self.read_own_file(repository, &Path::new(folder).join(name))?
                {
                    return Ok(Some(
                        without_front_matter(&text.replace("\r\n", "\n")).trim().into(),
                    ));
                }
            }
        }
        Ok(None)
    }
}

/// Gitea's templates may begin with settings between two lines of dashes.
fn without_front_matter(text: &str) -> &str {
    let after = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    after.map_or(text, |(_, rest)| rest)
}
